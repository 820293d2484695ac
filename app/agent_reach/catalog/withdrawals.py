"""Capabilities and agents that are gone from the config, while their owner's last good files are still served.

What has only moved or been renamed is not gone: its old name is served until the new one can be.
Their names are kept in a hidden file among those files, so that they are stored with them and go when they do.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from agent_reach.catalog.agents import AGENT
from agent_reach.catalog.compiler import Catalog
from agent_reach.catalog.layout import owner_of
from agent_reach.catalog.loader import Loaded
from agent_reach.catalog.snapshot import Snapshot
from agent_reach.config.folder import YAML_SUFFIXES, Folder
from agent_reach.jsonio import dumps, loads


def _record(owner: str | None) -> str:
    """Hidden files are never read from a folder, so no author can write this one."""
    return f"capabilities/{owner}/.withdrawn" if owner else "capabilities/.withdrawn"


def _recorded(files: Mapping[str, bytes], owner: str | None) -> set[str]:
    return set(loads(files.get(_record(owner), b"[]")))


def _stem(file: str) -> str:
    return file.rpartition(".")[0]


def _definitions(loaded: Loaded[Any]) -> dict[str, Any]:
    """Each capability or agent in a file, as it is written."""
    source, section = loaded.source, loaded.source.document.file.partition("/")[0]
    if section == "agents":
        return {AGENT + source.name: source.written}
    listed = (source.written or {}).get("capabilities") if section == "capabilities" else None
    return {f"{source.name}__{key}": each for key, each in listed.items()} if isinstance(listed, dict) else {}


def withdrawals(served: Catalog, folder: Folder, written: Catalog) -> dict[str, bytes]:
    """The records to keep with `served`. `written` is `folder` compiled with nothing held back."""
    kept = served.folder.files
    held = {owner_of(file) for file, content in kept.items() if folder.files.get(file) != content}
    before, after = (
        {file: _definitions(loaded) for file, loaded in catalog.files.items() if owner_of(file) in held}
        for catalog in (served, written)
    )
    new_files = {(owner_of(file), content) for file, content in folder.files.items() if file not in kept}
    was, defined = _by_name(before), _by_name(after)
    newly_named = {(owner, repr(each)) for (owner, name), each in defined.items() if (owner, name) not in was}
    unread = tuple(problem.file for problem in folder.problems if problem.file.endswith("/"))
    files = (*folder.files, *(problem.file for problem in folder.problems))
    present = {_stem(file): file for file in files if file.lower().endswith(YAML_SUFFIXES)}

    gone = {owner: _recorded(kept, owner) for owner in held}
    for file, old in before.items():
        owner, now = owner_of(file), present.get(_stem(file))
        if (owner, kept[file]) in new_files:  # moved whole, perhaps to where it is not loaded
            gone[owner] -= old.keys()
        elif now is None and not file.startswith(unread):
            gone[owner] |= old.keys()
        elif now in after and not written.files[now].problems:  # or what seems to be gone may only be misplaced
            gone[owner] |= old.keys() - after[now].keys()
        for name, each in old.items():
            if defined.get((owner, name)) == each or (owner, repr(each)) in newly_named:  # put back, or renamed
                gone[owner].discard(name)
    return {_record(owner): dumps(sorted(names)) for owner, names in gone.items() if names or _record(owner) in kept}


def _by_name(files: Mapping[str, Mapping[str, Any]]) -> dict[tuple[str | None, str], Any]:
    return {(owner_of(file), name): each for file, found in files.items() for name, each in found.items()}


def without_withdrawn(catalog: Catalog, files: Mapping[str, bytes]) -> Catalog:
    tenants, shared = dict(catalog.tenants), _recorded(files, None)
    for tenant, snapshot in catalog.tenants.items():
        if (own := _recorded(files, tenant)) or shared:
            tenants[tenant] = _without(snapshot, {None: shared, tenant: own}, tenant)
    return replace(catalog, tenants=tenants)


def _without(snapshot: Snapshot, withdrawn: Mapping[str | None, set[str]], tenant: str) -> Snapshot:
    gone = {name for name, each in snapshot.capabilities.items() if name in withdrawn[each.owner]}
    capabilities = {
        name: each
        for name, each in snapshot.capabilities.items()
        if name not in gone and gone.isdisjoint(step.spec.call for step in each.steps)  # or it would stop half way
    }
    return replace(
        snapshot,
        capabilities=capabilities,
        aliases={alias: name for alias, name in snapshot.aliases.items() if name in capabilities},
        agents={name: agent for name, agent in snapshot.agents.items() if AGENT + name not in withdrawn[tenant]},
    )

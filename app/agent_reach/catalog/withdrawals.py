"""Capabilities and agents that are gone from the config, while their owner's last good files are still served.

Their names are kept in a hidden file among those files, so that they are stored with them and go when they do.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from agent_reach.catalog.agents import AGENT, Agent
from agent_reach.catalog.compiler import Catalog
from agent_reach.catalog.layout import owner_of
from agent_reach.catalog.loader import Loaded
from agent_reach.catalog.services import Service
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


def _names(loaded: Loaded[Any]) -> set[str]:
    if isinstance(loaded.value, Agent):
        return {AGENT + loaded.value.name}
    return set(loaded.value.names) if isinstance(loaded.value, Service) else set()


def withdrawals(served: Catalog, folder: Folder, written: Catalog) -> dict[str, bytes]:
    """The records to keep with `served`. `written` is `folder` compiled with nothing held back."""
    unread = tuple(problem.file for problem in folder.problems if problem.file.endswith("/"))
    files = (*folder.files, *(problem.file for problem in folder.problems))
    present = {_stem(file): file for file in files if file.lower().endswith(YAML_SUFFIXES)}
    gone: dict[str | None, set[str]] = {}
    for file, old in served.files.items():
        if (now := present.get(_stem(file))) is None:
            names = set() if file.startswith(unread) else _names(old)
        else:  # in a file with a mistake, what seems to be gone may only be misplaced
            new = written.files.get(now, old)
            names = set() if new is old or new.problems else _names(old) - _names(new)
        if names:
            gone.setdefault(owner_of(file), set()).update(names)
    return {
        _record(owner): dumps(sorted(names | _recorded(served.folder.files, owner))) for owner, names in gone.items()
    }


def without_withdrawn(catalog: Catalog, files: Mapping[str, bytes]) -> Catalog:
    tenants, shared = dict(catalog.tenants), _recorded(files, None)
    for tenant, snapshot in catalog.tenants.items():
        if shared or _record(tenant) in files:
            tenants[tenant] = _without(snapshot, {None: shared, tenant: _recorded(files, tenant)}, tenant)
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

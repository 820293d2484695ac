"""Compile a config folder. A compiler that is kept does again only what has changed."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from agent_reach.catalog.agents import build_agent
from agent_reach.catalog.layout import Files, sort_files
from agent_reach.catalog.linking import Holdings, link_tenant
from agent_reach.catalog.loader import Grant, Kept, Loaded, Loader, Source, Variables
from agent_reach.catalog.services import build_service
from agent_reach.catalog.snapshot import Snapshot
from agent_reach.catalog.tenants import Tenant, build_roles, build_tenant, overlap, unread_tenant
from agent_reach.config.folder import Folder
from agent_reach.config.problems import ConfigError, Problem
from agent_reach.outbound.resources import Resources
from agent_reach.providers.load import load_models
from agent_reach.providers.model import Model


@dataclass(frozen=True)
class Overlap:
    """Two tenants' `env` globs that match one name."""

    sides: tuple[tuple[Tenant, int], tuple[Tenant, int]]
    """Each tenant, and the index of its glob."""
    problem: Problem


@dataclass(frozen=True)
class Catalog:
    folder: Folder
    tenants: Mapping[str, Snapshot]
    operator: Holdings
    problems: list[Problem]
    unchecked: list[Problem]
    files: Mapping[str, Loaded[Any]] = field(default_factory=dict)
    overlaps: list[Overlap] = field(default_factory=list)

    def holders(self) -> list[Holdings | Snapshot]:
        """The operator, and each tenant."""
        return [self.operator, *self.tenants.values()]

    def checked(self) -> Catalog:
        if self.problems:
            raise ConfigError(self.problems)
        return self


@dataclass(frozen=True)
class _Linked:
    inputs: list[Any]
    snapshot: Snapshot
    problems: list[Problem]


class Compiler:
    def __init__(self, resources: Resources, *, secrets: bool = True) -> None:
        self._loader = Loader(resources, secrets=secrets)
        self._linked: Kept[_Linked] = Kept()

    def forget(self) -> None:
        """Keep only what has been used since the last time."""
        self._loader.forget()
        self._linked.forget()

    def compile(self, folder: Folder, variables: Variables, pinned: Mapping[str, Variables] | None = None) -> Catalog:
        """Never raises for what is in the files: see `problems`, or call `checked`.

        A file in `pinned` is given those variables instead.
        """
        self._loader.begin(folder, variables, pinned or {})
        owners = sort_files(folder)
        problems = [problem for files in owners.values() for problem in files.problems]
        services, providers = self._parts(owners[None], Grant())
        operator, shared = Holdings(), [*services, *providers]
        operator.add(services, providers, problems)
        every, linked, tenants = list(shared), {}, {}
        for name, files in owners.items():
            if not name or not files.tenant:
                continue
            every.append(loaded := self._loader.load(files.tenant, Grant(), build_tenant))
            linked[name] = self._link(loaded.value or unread_tenant(loaded.source), files, operator, shared, every)
            problems += linked[name].problems
            if loaded.value and not loaded.problems:
                tenants[name] = linked[name].snapshot
        overlaps = list(_overlaps([each.snapshot.tenant for each in linked.values()]))
        for found in overlaps:
            problems.append(found.problem)
            tenants.pop(found.sides[0][0].name, None)
        problems += [problem for loaded in every for problem in loaded.problems]
        unchecked = [problem for loaded in every for problem in loaded.unchecked]
        by_file = {loaded.source.document.file: loaded for loaded in every}
        return Catalog(folder, tenants, operator, sorted(set(problems)), sorted(unchecked), by_file, overlaps)

    def _parts(self, files: Files, grant: Grant) -> tuple[list[Loaded[Any]], list[Loaded[Any]]]:
        return (
            [self._loader.load(file, grant, build_service) for file in files.capabilities.values()],
            [self._loader.load(file, grant, _build_provider) for file in files.providers.values()],
        )

    def _link(
        self, tenant: Tenant, files: Files, operator: Holdings, shared: list[Loaded[Any]], every: list[Loaded[Any]]
    ) -> _Linked:
        services, providers = self._parts(files, tenant.grant)
        agents = [self._loader.load(file, tenant.grant, build_agent) for file in files.agents.values()]
        roles = self._loader.load(files.roles, tenant.grant, build_roles) if files.roles else None
        own = [*services, *providers, *agents, *([roles] if roles else [])]
        every += own
        inputs = [tenant, *shared, *own]

        def link() -> _Linked:
            found: list[Problem] = []
            return _Linked(inputs, link_tenant(tenant, operator, services, providers, agents, roles, found), found)

        return self._linked.get(tenant.name, lambda earlier: earlier.inputs == inputs, link)


def _build_provider(source: Source) -> dict[str, Model]:
    if source.usage.unset and source.document.data.get("optional") in (True, "yes", "on", "true"):
        source.off = f"{' and '.join(sorted(set(source.usage.unset.values())))} is not set"
    return load_models(source.document, source.site, source.off)


def _overlaps(tenants: list[Tenant]) -> Iterator[Overlap]:
    """Sorted by what stands before the first wildcard, only neighbours that share that start can overlap."""
    globs = sorted(
        (re.split(r"[*?]", glob)[0], tenant.name, index, glob, tenant)
        for tenant in tenants
        for index, glob in enumerate(tenant.spec.env)
    )
    for position, (start, name, index, glob, tenant) in enumerate(globs):
        for other_start, other, other_index, other_glob, other_tenant in globs[position + 1 :]:
            if not other_start.startswith(start):
                break
            if other != name and overlap(glob, other_glob):
                advice = "so each tenant could read the other's secrets; narrow one"
                message = f"'{glob}' overlaps '{other_glob}' at {other_tenant.place / 'env' / other_index}, {advice}"
                problem = (tenant.place / "env" / index).describe(message)
                yield Overlap(((tenant, index), (other_tenant, other_index)), problem)

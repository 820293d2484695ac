"""From a revision that may be broken, and the last good files, to what is served.

Files stand or fall in groups. An owner's content (capabilities, providers, agents) is held back by any problem of that
owner, less the capabilities and agents that have been deleted. A tenant's file and its roles carry revocations, so they
are held back only when they are malformed themselves, and even then what they take away is taken.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from agent_reach.catalog.compiler import Catalog, Compiler
from agent_reach.catalog.layout import owner_of
from agent_reach.catalog.loader import Variables
from agent_reach.catalog.narrowing import doubtful_roles, narrowed
from agent_reach.catalog.revocations import is_remainder, remainder
from agent_reach.catalog.withdrawals import withdrawals, without_withdrawn
from agent_reach.config.folder import YAML_SUFFIXES, Folder
from agent_reach.config.problems import Problem
from agent_reach.config.yaml import read_yaml
from agent_reach.errors import SetupError

Owner = str | None
Part = Literal["tenant", "roles", "content"]
Group = tuple[Owner, Part]
Groups = dict[Group, dict[str, bytes]]

PARTS: tuple[Part, ...] = ("tenant", "roles", "content")


def group_of(file: str) -> Group:
    owner, (stem, dot, suffix) = owner_of(file), file.rpartition(".")
    if owner and (dot + suffix).lower() in YAML_SUFFIXES:
        if stem == f"tenants/{owner}":
            return owner, "tenant"
        if stem == f"capabilities/{owner}/_roles":
            return owner, "roles"
    return owner, "content"


def _grouped(files: Mapping[str, bytes]) -> Groups:
    groups: Groups = {}
    for file, content in files.items():
        groups.setdefault(group_of(file), {})[file] = content
    return groups


def _flat(groups: Groups) -> dict[str, bytes]:
    return dict(sorted(item for files in groups.values() for item in files.items()))


@dataclass(frozen=True)
class Served:
    catalog: Catalog
    problems: dict[Owner, list[Problem]]
    """For each owner that is held back, why."""


class Holdback:
    def __init__(self, compiler: Compiler) -> None:
        self._compiler = compiler
        self._served: Groups = {}
        self._good: Groups = {}
        """As served, but for a tenant's file or roles with a mistake: here is the last that had none."""
        self._values: dict[str, Variables] = {}
        """The variables with which each file last compiled. They are kept only in memory."""

    def owners(self) -> list[Owner]:
        return [*(owner for owner, part in self._served if part == "tenant"), None]

    def files_of(self, owner: Owner) -> tuple[dict[str, bytes], dict[str, bytes]]:
        """What to store: the files that are served, and the last good of those where they differ."""
        own = {(owner, part): self._served.get((owner, part), {}) for part in PARTS}
        differing = {group: self._good.get(group, {}) for group in own if self._good.get(group, {}) != own[group]}
        return _flat(own), _flat(differing)

    def restore(self, owner: Owner, served: Mapping[str, bytes], good: Mapping[str, bytes]) -> None:
        for part in PARTS:
            self._served.pop((owner, part), None)
            self._good.pop((owner, part), None)
        self._served |= _grouped(served)
        self._good |= _grouped(served) | _grouped(good)

    def last(self) -> Folder:
        return Folder(_flat(self._served))

    def refuse_if_emptied(self, folder: Folder) -> None:
        """A lost mount or a half-made checkout looks like a decision to remove everything."""
        written = [file for file in folder.files if file.lower().endswith(YAML_SUFFIXES)]
        if self._served and not written:
            raise SetupError("the config folder is suddenly empty; put its files back")
        if len(self.owners()) > 2 and not any(file.startswith("tenants/") for file in written):
            raise SetupError("every tenant's file is suddenly gone; put them back, or remove tenants a few at a time")

    def advance(self, folder: Folder, variables: Variables) -> Served:
        trial = _Trial(folder, self._served, self._good)
        pinned: dict[str, Variables] = {}

        def compiled() -> Catalog:
            return self._compiler.compile(replace(folder, files=_flat(trial.groups), problems=[]), variables, pinned)

        catalog = written = compiled()
        # In this order, or a tenant would be blamed for what follows from the operator's mistake.
        while (
            self._lend(catalog, trial, variables, pinned)
            or trial.hold_sources(catalog)
            or self._pin(catalog, trial.held, pinned)
            or trial.hold_rest(catalog)
        ):
            catalog = compiled()
        kept = catalog.folder.files | (withdrawals(catalog, folder, written) if trial.held else {})
        self._served = _grouped(kept)
        unsound = {group for problem in catalog.problems if (group := group_of(problem.file))[1] != "content"}
        cut = {group for group, files in self._served.items() if group[1] != "content" and is_remainder(files)}
        unsound |= cut
        self._good = {
            group: self._good.get(group, {}) if group in unsound else files for group, files in self._served.items()
        }
        self._values = {
            file: self._values.get(file, {}) if loaded.problems else _set(loaded.source.usage.values)
            for file, loaded in catalog.files.items()
        }
        if doubtful := {
            owner: roles
            for owner in {owner for owner, _ in unsound}
            if owner and (roles := doubtful_roles(catalog, owner, {part for each, part in cut if each == owner}))
        }:
            before = self._compiler.compile(Folder(_flat(self._good)), variables, pinned)
            catalog = narrowed(catalog, before, doubtful)
        self._compiler.forget()
        return Served(without_withdrawn(catalog, kept), trial.problems)

    def _lend(self, catalog: Catalog, trial: _Trial, variables: Variables, pinned: dict[str, Variables]) -> bool:
        """A tenant's file that has lost a secret keeps the old one, or a revocation in it would be held back."""
        lent = {
            file: {**variables, **{name: self._values[file][name] for name in lost}}
            for file, loaded in catalog.files.items()
            if loaded.problems and file not in pinned and group_of(file)[1] != "content"
            if (lost := self._values.get(file, {}).keys() & loaded.source.usage.unset.values())
        }
        pinned |= lent
        if lent:
            trial.blame({owner_of(file) for file in lent}, catalog, [])
        return bool(lent)

    def _pin(self, catalog: Catalog, held: set[Group], pinned: dict[str, Variables]) -> bool:
        """A last good file takes a rotated secret. Only if it fails with today's variables does it keep the old."""
        failing = {
            file: values
            for file, loaded in catalog.files.items()
            if loaded.problems and file not in pinned and group_of(file) in held and (values := self._values.get(file))
        }
        pinned |= failing
        return bool(failing)


def _set(values: Mapping[str, str | None]) -> Variables:
    return {name: value for name, value in values.items() if value is not None}


class _Trial:
    """One revision, with more and more of its groups put back as they were."""

    def __init__(self, folder: Folder, served: Groups, good: Groups) -> None:
        self.groups = _grouped(folder.files)
        self.held: set[Group] = set()
        self.problems: dict[Owner, list[Problem]] = {}
        self._unread, self._served, self._good = folder.problems, served, good

    def hold_sources(self, catalog: Catalog) -> bool:
        """What others are compiled against: the operator's content, and tenants' files and roles."""
        groups = {group_of(file) for file, loaded in catalog.files.items() if loaded.problems}
        groups = {group for group in groups if group[1] != "content"}
        groups |= {(None, "content") for problem in catalog.problems if owner_of(problem.file) is None}
        for problem in self._unread:
            groups.add(group_of(problem.file))
            if problem.file.endswith("/"):
                groups |= {group_of(file) for file in _flat(self._served) if file.startswith(problem.file)}
        greedy = list(self._greedy(catalog))
        return self._hold(groups | {group_of(problem.file) for problem in greedy}, catalog, greedy)

    def hold_rest(self, catalog: Catalog) -> bool:
        owners = {owner_of(problem.file) for problem in catalog.problems} | self.problems.keys()
        groups: set[Group] = {(owner, "content") for owner in owners}
        # A new tenant is not served until all of it is good.
        groups |= {(owner, part) for owner in owners if owner and (owner, "tenant") not in self._good for part in PARTS}
        return self._hold(groups, catalog, [])

    def _hold(self, groups: set[Group], catalog: Catalog, more: list[Problem]) -> bool:
        if not (groups := groups - self.held):
            return False
        self.held |= groups
        for group in groups:
            served = self._served.get(group, {})
            self.groups[group] = served if group[1] == "content" else remainder(served, self.groups.get(group, {}))
        self.blame({owner for owner, _ in groups}, catalog, more)
        return True

    def blame(self, owners: set[Owner], catalog: Catalog, more: list[Problem]) -> None:
        """An owner's first problems are its own. Later ones may come from files that were put back."""
        first: dict[Owner, list[Problem]] = {owner: [] for owner in owners if owner not in self.problems}
        # The compiler's wording of an overlap names both tenants, and these are shown to one.
        for problem in sorted({*catalog.problems, *self._unread, *more} - {each.problem for each in catalog.overlaps}):
            first.get(owner_of(problem.file), []).append(problem)
        self.problems |= first

    def _greedy(self, catalog: Catalog) -> Iterator[Problem]:
        """Of two `env` globs that overlap, the new one is at fault."""
        for tenant, index in (side for overlap in catalog.overlaps for side in overlap.sides):
            glob, earlier = tenant.spec.env[index], self._served.get((tenant.name, "tenant"), {})
            had = [(read_yaml(file, content).data or {}).get("env") or () for file, content in earlier.items()]
            if not any(glob in ([globs] if isinstance(globs, str) else globs) for globs in had):
                advice = "so each could read the other's secrets; narrow it (`reach validate` shows both)"
                yield (tenant.place / "env" / index).describe(f"'{glob}' overlaps another tenant's `env`, {advice}")

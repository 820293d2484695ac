"""Put one tenant's files together into its snapshot, checking every name that one file gives in another."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import filter as matching
from typing import Any

from agent_reach.access.policy import BUILT_IN, RANK, Role, built_in_roles, compile_role, select
from agent_reach.catalog.agents import Agent, link_agent
from agent_reach.catalog.capability import Capability
from agent_reach.catalog.loader import Loaded
from agent_reach.catalog.services import Service
from agent_reach.catalog.snapshot import Snapshot, normalise
from agent_reach.catalog.tenants import Roles, Tenant, overlap
from agent_reach.config.document import Place
from agent_reach.config.problems import Problem, nearest, suggest
from agent_reach.providers.model import Model


@dataclass(frozen=True)
class _Known(Collection[str]):
    """The names that there are. One that a file we could not read may hold gets the benefit of the doubt."""

    names: Collection[str]
    unread: Collection[str]

    def __contains__(self, name: object) -> bool:
        if name in self.names:
            return True
        glob = str(name)[:128]
        return any(overlap(glob, each) for each in self.unread) and not matching(self.names, str(name))

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


@dataclass
class Holdings:
    """The capabilities and models that an owner has."""

    tool_places: dict[str, Place] = field(default_factory=dict)
    model_places: dict[str, Place] = field(default_factory=dict)
    """The places also have names from broken files, so that one mistake is reported once."""
    capabilities: dict[str, Capability] = field(default_factory=dict)
    models: dict[str, Model] = field(default_factory=dict)
    broken: set[Capability] = field(default_factory=set)
    """Checked against, but never served."""
    unread_tools: set[str] = field(default_factory=set)
    unread_models: set[str] = field(default_factory=set)
    """Globs for what files may hold that are too broken to tell."""

    @property
    def known_tools(self) -> Collection[str]:
        return _Known(self.tool_places, self.unread_tools)

    @property
    def known_models(self) -> Collection[str]:
        return _Known(self.model_places, self.unread_models)

    def add(
        self,
        services: Iterable[Loaded[Service]],
        providers: Iterable[Loaded[dict[str, Model]]],
        problems: list[Problem],
    ) -> None:
        own_tools, own_models = [], []
        for loaded in services:
            service = loaded.value or Service()
            for name, place in service.names.items():
                if _claim("capability", name, place, self.tool_places, problems) and name in service.capabilities:
                    own_tools.append(self.capabilities.setdefault(name, service.capabilities[name]))
            if not service.names and (loaded.problems or loaded.unchecked):
                self.unread_tools.add(f"{loaded.source.name}__*")
            if loaded.problems:
                self.broken.update(service.capabilities.values())
        for provider in providers:
            document, models = provider.source.document, provider.value or {}
            written = (provider.source.written or {}).get("models")
            names = models | (written if isinstance(written, dict) else {})
            if not names and (provider.problems or provider.unchecked):
                self.unread_models.add("*")
            for name in names:
                free = _claim("model", name, document.root / "models" / name, self.model_places, problems)
                if free and not provider.problems and name in models:
                    own_models.append(self.models.setdefault(name, models[name]))
        for capability in own_tools:
            before = len(problems)
            self._check_calls(capability, capability.place.reporting_to(problems))
            if len(problems) > before:
                self.broken.add(capability)
        self._check_models(own_models, problems)

    def _check_calls(self, capability: Capability, place: Place) -> None:
        if undo := capability.spec.undo:
            self._check_call(undo.call, undo.arguments, place / "undo")
        for index, step in enumerate(capability.steps):
            at = place / "steps" / index
            target = self._check_call(step.spec.call, step.spec.arguments, at)
            if target and target.steps:
                (at / "call").problem(f"{target.name} is made of steps itself; list its steps here")
            elif target and RANK[target.level] > RANK[capability.level]:
                (place / "level").problem(f"the step {target.name} is {target.level}; set level: {target.level}")

    def _check_call(self, name: str, arguments: Mapping[str, Any], place: Place) -> Capability | None:
        if name not in self.known_tools:
            (place / "call").problem(f"there is no capability '{name}'; {suggest(name, self.tool_places)}")
        target = self.capabilities.get(name)
        if target and not (place / "arguments").unknown and not (target.place / "input").unknown:
            visible, meant = target.arguments.visible, set(arguments)
            for key in arguments.keys() - visible.keys():
                (place / "arguments" / key).problem(f"{name} takes no '{key}'; {suggest(key, visible)}", at_key=True)
                meant.update(nearest(key, visible))
            for key in set(target.arguments.schema["required"]) - meant:
                if not visible[key].place.unknown:
                    (place / "arguments").problem(f"{name} needs '{key}'; add it to `arguments`", at_key=True)
        return target

    def _check_models(self, own: list[Model], problems: list[Problem]) -> None:
        for model in own:
            for name, place in model.references:
                if name not in self.known_models:
                    advice = suggest(name, self.model_places)
                    place.reporting_to(problems).problem(f"there is no model '{name}'; {advice}")
        # A model is served only with all that it refers to.
        while lacking := [each for each in own if any(name not in self.models for name, _ in each.references)]:
            for model in lacking:
                own.remove(model)
                del self.models[model.name]


def _claim(what: str, name: str, place: Place, places: dict[str, Place], problems: list[Problem]) -> bool:
    if (first := places.setdefault(name, place)) is not place:
        problems.append(place.describe(f"the {what} '{name}' is already defined at {first}; rename one", at_key=True))
    return first is place


def _only[T](items: Mapping[str, T], names: Iterable[str]) -> dict[str, T]:
    return {name: items[name] for name in names if name in items}


def link_tenant(
    tenant: Tenant,
    operator: Holdings,
    services: list[Loaded[Service]],
    providers: list[Loaded[dict[str, Model]]],
    agents: list[Loaded[Agent]],
    own_roles: Loaded[Roles] | None,
    problems: list[Problem],
) -> Snapshot:
    """Whatever has a problem is left out, so the snapshot never gives more than was written."""
    place = tenant.place.reporting_to(problems)
    tools, unread_tools = _granted(tenant.spec.capabilities, operator.known_tools, place / "capabilities", "capability")
    models, unread_models = _granted(tenant.spec.models, operator.known_models, place / "models", "model")
    has = Holdings(
        _only(operator.tool_places, tools),
        _only(operator.model_places, models),
        _only(operator.capabilities, tools),
        _only(operator.models, models),
        set(operator.broken),
        operator.unread_tools | unread_tools,
        operator.unread_models | unread_models,
    )
    _check_granted(has, place)
    has.add(services, providers, problems)
    roles = _roles(tenant, own_roles, has, problems)
    served = {name: capability for name, capability in has.capabilities.items() if capability not in has.broken}
    linked = {}
    for loaded in agents:
        agent = loaded.value and link_agent(loaded.value, has.known_tools, has.known_models, problems)
        if agent and not loaded.problems and agent.spec.model in has.models:
            linked[agent.name] = agent
    aliases = {alias: name for alias, name in _aliases(has.capabilities, problems).items() if name in served}
    return Snapshot(tenant, served, aliases, roles, has.models, operator.models, linked)


def _granted(globs: tuple[str, ...], known: Collection[str], place: Place, what: str) -> tuple[list[str], set[str]]:
    """What is granted and, if the grant has a mistake, what may have been meant."""
    before = len(place.document.problems)
    names = select(globs, known, place, f"{what} of the operator")
    return names, set(known) if place.partly_unknown or len(place.document.problems) > before else set()


def _check_granted(has: Holdings, place: Place) -> None:
    """Or a tenant's own capability could take the name that an operator's undo or step refers to."""
    for capability in has.capabilities.values():
        undo = capability.spec.undo
        for name in [step.spec.call for step in capability.steps] + ([undo.call] if undo else []):
            if name not in has.tool_places:
                has.broken.add(capability)
            if name not in has.known_tools:
                (place / "capabilities").problem(f"{capability.name} calls {name}; grant that too")


def _roles(tenant: Tenant, own: Loaded[Roles] | None, has: Holdings, problems: list[Problem]) -> dict[str, Role]:
    roles = built_in_roles(has.capabilities)
    places = {name: place for name, (_, place) in tenant.roles.items()}
    written = tenant.roles | {
        name: role
        for name, role in ((own and own.value) or {}).items()
        if _claim("role", name, role[1], places, problems)
    }
    unread = tenant.place.unknown or (own and own.value is None)
    names = _Known([*BUILT_IN, *written], ["*"] if unread else [])
    tools = {name: each for name, each in has.capabilities.items() if not (each.place / "input").unknown}
    for name, (specs, place) in written.items():
        place = place.reporting_to(problems)
        role = compile_role(name, specs, tools, has.known_tools, place)
        roles[name] = role if name in tenant.roles or not (own and own.problems) else Role(name)
        for index, spec in enumerate(specs):
            _check_approvers(spec.by, names, place / index / "by")
    for capability in has.capabilities.values():
        if capability.spec.approval:
            at = capability.place if capability.owner else tenant.place / "capabilities"
            _check_approvers(capability.spec.approval.by, names, at.reporting_to(problems) / "approval" / "by")
    tenant.spec.quotas.check_roles(names, tenant.place.reporting_to(problems) / "quotas")
    if tenant.spec.oidc:
        tenant.spec.oidc.check_roles(names, tenant.place.reporting_to(problems) / "oidc")
    return roles


def _check_approvers(by: Iterable[str], roles: Collection[str], place: Place) -> None:
    for index, name in enumerate(by):
        if name != "self" and name not in roles and not (place / index).unknown:
            place.problem(f"there is no role '{name}' to approve; {suggest(name, [*roles, 'self'])}")


def _aliases(capabilities: Mapping[str, Capability], problems: list[Problem]) -> dict[str, str]:
    claims: dict[str, dict[str, Place]] = {}
    for name, capability in capabilities.items():
        claims.setdefault(normalise(name), {})[name] = capability.place
    for name, capability in capabilities.items():
        for index, alias in enumerate(capability.spec.aliases):
            place, holders = capability.place / "aliases" / index, claims.setdefault(normalise(alias), {})
            for other in holders.keys() - {name}:
                problems.append(place.describe(f"'{alias}' already means {other}, at {holders[other]}; remove one"))
            holders[name] = place
    return {alias: next(iter(holders)) for alias, holders in claims.items() if alias and len(holders) == 1}

"""A tenant's file: what the operator grants it."""

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Any

from pydantic import AfterValidator, Field, PositiveFloat, SecretStr

from agent_reach.access.oidc import Issuer, OidcSpec
from agent_reach.access.policy import BUILT_IN, RuleSpec
from agent_reach.access.rates import QuotaSpec
from agent_reach.catalog.loader import Grant, Source
from agent_reach.config.document import Place
from agent_reach.config.secrets import secrets_in
from agent_reach.config.spec import AS_NAMES, Names, Seconds, Spec, left_out, parse
from agent_reach.outbound.client import Client
from agent_reach.outbound.hosts import PATTERN, Hosts
from agent_reach.outbound.retry import Timeouts

_VARIABLES = re.compile(r"[A-Za-z_*?][A-Za-z0-9_*?]{0,127}")


def _like(form: re.Pattern[str], advice: str) -> AfterValidator:
    def check(glob: str) -> str:
        if not form.fullmatch(glob):
            raise ValueError(f"'{glob}' is not {advice}")
        return glob

    return AfterValidator(check)


_Host = Annotated[str, _like(PATTERN, "a host; write host or host:port, with no scheme or path")]
_Variable = Annotated[str, _like(_VARIABLES, "a variable; write a name or a glob, as in ACME_*")]


class ApprovalsSpec(Spec):
    webhook: str | None = None
    """Told of each parked call."""
    secret: SecretStr | None = None
    """Signs the webhook. Without it, one is derived for the tenant; admins read it at /v1/approvals/webhook."""
    expire: Annotated[Seconds, Field(gt=0)] = 86400
    """How long a parked call waits."""


class TenantSpec(Spec):
    """Every key is optional. What is not granted is refused."""

    hosts: Annotated[tuple[_Host, ...], *AS_NAMES] = ()
    """Where the tenant's own files may connect. Globs; no port means any."""
    env: Annotated[tuple[_Variable, ...], *AS_NAMES] = ()
    """Which variables they may read. Two tenants' globs may not overlap."""
    models: Names = ()
    """The operator's models that the tenant may use."""
    capabilities: Names = ()
    """The operator's capabilities that the tenant may use."""
    weight: PositiveFloat = 1
    """Its share when a gate is contended."""
    quotas: QuotaSpec = left_out(QuotaSpec)
    oidc: OidcSpec | None = None
    approvals: ApprovalsSpec = left_out(ApprovalsSpec)
    roles: dict[str, list[RuleSpec]] = Field(default_factory=dict)
    """Beside the built-in reader, writer and admin."""


Roles = dict[str, tuple[list[RuleSpec], Place]]
_DENY_ALL = RuleSpec.model_construct(deny=("*",))
"""Stands in for a rule that cannot be read, so that the others keep their places and are checked."""


@dataclass(frozen=True, eq=False)
class Tenant:
    name: str
    spec: TenantSpec
    place: Place
    roles: Roles
    issuer: Issuer | None
    webhook: Client | None

    @property
    def grant(self) -> Grant:
        # A tenant whose hosts are not known is not served. Its files are still checked, for all but their hosts.
        hosts = ("*",) if (self.place / "hosts").partly_unknown else self.spec.hosts
        return Grant(Hosts(self.name, hosts), None if self.place.unknown else self.spec.env)


def build_tenant(source: Source) -> Tenant | None:
    root, site, data = source.document.root, source.site, source.document.data
    roles = _roles(data.pop("roles", None), root / "roles")
    env = data.get("env")
    if (spec := parse(TenantSpec, data, root)) is None:
        return None
    if (root / "env").unknown and isinstance(env, list):  # or every variable would be reported as not granted
        spec = spec.model_copy(update={"env": tuple(filter(_VARIABLES.fullmatch, map(str, env)))})
    site.masker.add(*secrets_in(spec))
    if spec.approvals.webhook:
        site.check_url(spec.approvals.webhook, root / "approvals" / "webhook")
    issuer = Issuer(spec.oidc, site, root / "oidc") if spec.oidc else None
    return Tenant(source.name, spec, root, roles, issuer, site.client(Timeouts()) if spec.approvals.webhook else None)


def unread_tenant(source: Source) -> Tenant:
    """Stands in for a file that cannot be read, so that the tenant's other files are checked all the same."""
    place = replace(source.document, rejected={()}).root
    return Tenant(source.name, TenantSpec(), place, {}, None, None)


def build_roles(source: Source) -> Roles:
    """`_roles.yaml`, with or without the `roles:` line that the tenant's file would have."""
    root, data = source.document.root, source.document.data
    if list(data) == ["roles"] and not isinstance(data["roles"], list):
        return _roles(data["roles"], root / "roles")
    return _roles(data, root)


def _roles(written: Any, place: Place) -> Roles:
    """Rule by rule, so that one mistake does not hide the next."""
    roles: Roles = {}
    if not isinstance(written, dict | None):
        place.problem("roles: this should map each role's name to a list of rules")
    for name, rules in written.items() if isinstance(written, dict) else ():
        at = place / name
        if name in BUILT_IN or name == "self":
            at.problem(f"'{name}' is built in and cannot be changed; give this role another name", at_key=True)
        elif not isinstance(rules, list | None):
            at.problem('a role is a list of rules, as in [{allow: "order__*"}]')
            roles[name] = ([], at)
        else:
            specs = [parse(RuleSpec, rule, at / index) for index, rule in enumerate(rules or [])]
            roles[name] = ([spec or _DENY_ALL for spec in specs], at)
    return roles


def overlap(first: str, second: str) -> bool:
    """Whether some name matches both globs."""

    @cache
    def meet(i: int, j: int) -> bool:
        a, b = first[i : i + 1], second[j : j + 1]
        if a == "*" or b == "*":
            return (bool(a) and meet(i + 1, j)) or (bool(b) and meet(i, j + 1))
        return a == b == "" or (bool(a and b) and (a == b or "?" in (a, b)) and meet(i + 1, j + 1))

    return meet(0, 0)

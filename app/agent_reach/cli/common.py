"""What commands share. Whoever runs them is the operator, who holds the config and the database anyway."""

from collections.abc import Collection, Coroutine
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agent_reach.errors import BadRequest, NotFound

if TYPE_CHECKING:
    from agent_reach.config.settings import Settings
    from agent_reach.runtime.runtime import Runtime
    from agent_reach.visit import Visit


ConfigOption = Annotated[str | None, typer.Option("--config", "-c", help="The config folder. Default: REACH_CONFIG.")]
TenantOption = Annotated[str | None, typer.Option("--tenant", "-t", help="Needed if there is more than one.")]
UserOption = Annotated[str | None, typer.Option("--user", help="The user to act as. Default: your login name.")]
RoleOption = Annotated[str, typer.Option("--as", "--role", help="The role to act in.")]
ContextOption = Annotated[str, typer.Option("--context", help="The application's context, as a JSON object.")]


def settings(config: str | None = None, **overrides: Any) -> Settings:
    from agent_reach.config.settings import Settings

    return Settings.load(config=config, **overrides)


def run[T](work: Coroutine[Any, Any, T]) -> T:
    import uvloop

    return uvloop.run(work)


def choose_tenant(tenant: str | None, tenants: Collection[str]) -> str:
    from agent_reach.config.problems import suggest

    if tenant is None and len(tenants) != 1:
        raise BadRequest(f"Say which tenant with --tenant: {', '.join(tenants) or 'there are none in tenants/'}.")
    if tenant is not None and tenant not in tenants:
        raise NotFound(f"There is no tenant '{tenant}'; {suggest(tenant, tenants)}")
    return tenant or next(iter(tenants))


def visit_as(runtime: Runtime, tenant: str | None, user: str | None, role: str, context: str = "{}") -> Visit:
    from agent_reach.embedded.caller import local_caller

    snapshot = runtime.snapshot(choose_tenant(tenant, runtime.catalog.tenants))
    return runtime.visit(local_caller(snapshot, user, role), json_object(context, "--context"))


def json_object(text: str, what: str) -> dict[str, Any]:
    from agent_reach.jsonio import loads

    try:
        data = loads(text)
    except ValueError as error:
        raise BadRequest(f"{what} is not valid JSON: {error}.") from None
    if not isinstance(data, dict):
        raise BadRequest(f"{what} must be a JSON object.")
    return data

"""`reach call`."""

from typing import Annotated, Any

import typer

from agent_reach.cli import common
from agent_reach.cli.output import print_json
from agent_reach.errors import BadRequest, ReachError


def register(app: typer.Typer) -> None:
    app.command()(call)


def call(
    name: Annotated[str, typer.Argument(help="The capability, such as order__get.")],
    arguments: Annotated[list[str] | None, typer.Argument(help="name=value pairs, or one JSON object.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the decision and the exact request only.")] = False,
    key: Annotated[str | None, typer.Option("--idempotency-key")] = None,
    tenant: common.TenantOption = None,
    user: common.UserOption = None,
    role: common.RoleOption = "admin",
    context: common.ContextOption = "{}",
    config: common.ConfigOption = None,
) -> None:
    """Call a capability. It is checked and recorded as any agent's call is."""
    from agent_reach.runtime.runtime import open_runtime
    from agent_reach.server.peers import as_guest

    given = _parse(arguments or [])

    async def work() -> dict[str, Any]:
        async with open_runtime(common.settings(config)) as runtime:
            visit = common.visit_as(runtime, tenant, user, role, context)
            if dry_run:
                return runtime.calls.dry_run(visit, name, given)
            try:
                async with as_guest(runtime, visit.snapshot):
                    answer = (await runtime.calls.invoke(visit, name, given, key=key)).to_json()
            except ReachError as error:
                answer = {"error": error.to_json(), "call_id": error.call_id}
            return answer | {"trace_id": visit.trace_id}

    answer = common.run(work())
    print_json(answer)
    raise typer.Exit(1 if "error" in answer or answer.get("decision") == "deny" else 0)


def _parse(words: list[str]) -> dict[str, Any]:
    """A value stays text, and the argument's own type decides what it becomes."""
    given: dict[str, Any] = {}
    for word in words:
        name, equals, value = word.partition("=")
        if word.lstrip().startswith("{"):
            given |= common.json_object(word, "The arguments")
        elif equals:
            given[name] = value
        else:
            raise BadRequest(f"Write '{word}' as name=value, or give all the arguments as one JSON object.")
    return given

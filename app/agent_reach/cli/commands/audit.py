"""`reach audit`: read, export and verify a tenant's audit."""

import sys
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from agent_reach.cli.common import ConfigOption, TenantOption
from agent_reach.cli.output import print_json, print_table, printable
from agent_reach.cli.records import with_records

if TYPE_CHECKING:
    from agent_reach.store.tenant import TenantStore

Kind = Annotated[Literal["call", "model", "run", "approval", "key", "config", "security"] | None, typer.Option()]
Name = Annotated[str | None, typer.Option(help="A capability, model or agent.")]
Status = Annotated[str | None, typer.Option(help="Such as ok, failed, refused, denied or outcome_unknown.")]
User = Annotated[str | None, typer.Option("--user", help="Only this user's entries.")]
Role = Annotated[str | None, typer.Option(help="Only this role's entries.")]
Key = Annotated[str | None, typer.Option("--key", help="A key's id.")]
Trace = Annotated[str | None, typer.Option("--trace", help="A trace id.")]
Call = Annotated[str | None, typer.Option("--call", help="A call id.")]
Since = Annotated[str | None, typer.Option(help="From this time on: 2026-03-01, or 2026-03-01T08:00+08:00.")]
Until = Annotated[str | None, typer.Option(help="Before this time.")]

_SHOWN = ("seq", "at", "kind", "name", "status", "user_id", "role", "trace_id")


def _filters(context: typer.Context) -> dict[str, Any]:
    from agent_reach.store.audit import FILTERS
    from agent_reach.store.export import parse_time

    given = context.params
    return {name: given[name] for name in FILTERS} | {name: parse_time(given[name]) for name in ("since", "until")}


def list_entries(
    context: typer.Context,
    tenant: TenantOption = None,
    kind: Kind = None,
    name: Name = None,
    status: Status = None,
    user_id: User = None,
    role: Role = None,
    key_id: Key = None,
    trace_id: Trace = None,
    call_id: Call = None,
    since: Since = None,
    until: Until = None,
    before: Annotated[int | None, typer.Option(min=1, max=2**62, help="Only entries before this seq.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="For more, use `reach audit export`.")] = 50,
    as_json: Annotated[bool, typer.Option("--json", help="Print every field, as JSON.")] = False,
    config: ConfigOption = None,
) -> None:
    """Show the newest entries."""
    from agent_reach.store.export import entry_json

    filters = _filters(context)
    entries = with_records(config, tenant, lambda store: store.audit.list(before_seq=before, limit=limit, **filters))
    records = [entry_json(entry) for entry in entries]
    if as_json:
        print_json(records)
    elif records:
        heads = [column.removesuffix("_id").upper() for column in _SHOWN]
        print_table(heads, [[record[column] for column in _SHOWN] for record in records])
    else:
        print("No entry matches.", file=sys.stderr)


def export_entries(
    context: typer.Context,
    tenant: TenantOption = None,
    format: Annotated[Literal["jsonl", "json", "csv"], typer.Option()] = "jsonl",
    kind: Kind = None,
    name: Name = None,
    status: Status = None,
    user_id: User = None,
    role: Role = None,
    key_id: Key = None,
    trace_id: Trace = None,
    call_id: Call = None,
    since: Since = None,
    until: Until = None,
    config: ConfigOption = None,
) -> None:
    """Write every matching entry to standard output, oldest first."""
    from agent_reach.store.export import export

    filters = _filters(context)

    async def write(store: TenantStore) -> None:
        async for chunk in export(store.audit, format, **filters):
            sys.stdout.buffer.write(chunk)

    with_records(config, tenant, write)


def verify(
    tenant: TenantOption = None,
    checkpoint: Annotated[str | None, typer.Option(help="What an earlier run printed. Finds a cut tail.")] = None,
    config: ConfigOption = None,
) -> None:
    """Check that no entry was edited, removed or reordered, and print a checkpoint to keep."""
    from agent_reach.store.verify import Checkpoint

    earlier = None if checkpoint is None else Checkpoint.parse(checkpoint)
    verdict = with_records(config, tenant, lambda store: store.verify(earlier))
    if verdict.problem:
        print(f"The audit is broken. {printable(verdict.problem)}", file=sys.stderr)
        raise typer.Exit(1)
    print(f"The audit is intact: {verdict.reached.seq:,} entries. Keep this checkpoint:", file=sys.stderr)
    print(verdict.reached)


def register(app: typer.Typer) -> None:
    audit = typer.Typer(help="Read, export and verify a tenant's audit.", no_args_is_help=True)
    audit.command("list")(list_entries)
    audit.command("export")(export_entries)
    audit.command()(verify)
    app.add_typer(audit, name="audit")

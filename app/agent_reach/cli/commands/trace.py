"""`reach trace`: what one request did, step by step."""

import re
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from agent_reach.cli import common
from agent_reach.cli.common import ConfigOption, TenantOption
from agent_reach.cli.output import print_json, print_table, printable
from agent_reach.cli.records import with_records
from agent_reach.errors import BadRequest

if TYPE_CHECKING:
    from agent_reach.store.tenant import TenantStore

TraceId = Annotated[str, typer.Argument(help="A reply's X-Trace-Id header, or the id of a call in the trace.")]
After = Annotated[int, typer.Option(min=0, max=2**62, help="For a very long trace: start after this seq.")]

commands = typer.Typer(help="See what one request did.", no_args_is_help=True)


def _read(config: str | None, tenant: str | None, trace_id: str, after: int) -> dict[str, Any]:
    from agent_reach.store import traces

    async def read(store: TenantStore) -> dict[str, Any]:
        # A call's first entry: a later request that replays it has a trace of its own.
        first = await store.audit.list(call_id=trace_id, after_seq=0, limit=1)
        return await traces.read(store, (first[0].trace_id if first else None) or trace_id, after)

    trace = with_records(config, tenant, read)
    if trace["next"]:
        print(f"This is a part of a very long trace. For more, add --after {trace['next']}.", file=sys.stderr)
    return trace


@commands.command()
def show(
    trace_id: TraceId,
    tenant: TenantOption = None,
    full: Annotated[bool, typer.Option("--full", help="Add each step's requests and replies.")] = False,
    after: After = 0,
    config: ConfigOption = None,
) -> None:
    """Show a trace's steps and where its time went."""
    trace = _read(config, tenant, trace_id, after)
    print(f"Trace {printable(trace['trace_id'])} of {trace['tenant']}, from {trace['started_at']}\n")
    print_table(("SEQ", "START", "TOOK", "KIND", "NAME", "STATUS", "TOKENS", "NOTE"), [*map(_row, trace["steps"])])
    print(
        f"\nTotal {_ms(trace['total_ms'])}{' (slow)' * trace['slow']}: models {_ms(trace['model_ms'])}, "
        f"tools {_ms(trace['tool_ms'])}. Tokens: {trace['input_tokens']:,} in, {trace['output_tokens']:,} out."
    )
    for step in trace["steps"] if full else ():
        print(f"\n--- {step['seq']}: {printable(step['name'])}")
        print_json({"detail": step["detail"]} | (step["snapshot"] or {}))


@commands.command()
def export(trace_id: TraceId, tenant: TenantOption = None, after: After = 0, config: ConfigOption = None) -> None:
    """Write a trace, with its requests and replies, to standard output as JSON."""
    print_json(_read(config, tenant, trace_id, after))


@commands.command()
def replay(
    source: Annotated[str, typer.Argument(metavar="TRACE_ID_OR_FILE", help="A file is from `reach trace export`.")],
    tenant: TenantOption = None,
    context: common.ContextOption = "{}",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with each reply and result.")] = False,
    after: After = 0,
    config: ConfigOption = None,
) -> None:
    """Run a trace's calls through today's config, on the recorded replies. No backend, model or record is touched.

    Exits 0 if all are the same, 1 if one differs, and 3 if one could not be compared.
    """
    from agent_reach.jsonio import dumps_text
    from agent_reach.testing.offline import compile_offline
    from agent_reach.testing.recordings import Recording
    from agent_reach.testing.replay import Replay

    stored = re.fullmatch("(call_)?[0-9a-f]{32}", source)
    trace = _read(None, tenant, source, after) if stored else _exported(Path(source))
    recording = Recording()
    tenants = compile_offline(common.settings(config), recording).tenants
    snapshot = tenants[common.choose_tenant(tenant or trace["tenant"], tenants)]
    steps = common.run(Replay(snapshot, recording, trace["steps"], common.json_object(context, "--context")).run())
    verdicts = {verdict for step in steps for verdict in (step.request, step.result)}
    if as_json:
        print_json({"trace_id": trace["trace_id"], "steps": [asdict(step) for step in steps]})
    else:
        rows = [(each.seq, each.kind, each.name, each.request, each.result, "; ".join(each.notes)) for each in steps]
        print_table(("SEQ", "KIND", "NAME", "REQUEST", "RESULT", "NOTE"), rows)
        for step in steps:
            if step.reply is not None:
                print(f"\n--- {step.seq}: {printable(step.name)}\n{printable(dumps_text(step.reply))}")
    raise typer.Exit(1 if "differs" in verdicts else 3 if "unknown" in verdicts or trace["next"] else 0)


def _exported(path: Path) -> dict[str, Any]:
    import msgspec

    from agent_reach.testing.recordings import Trace

    try:
        data = path.read_bytes()
        msgspec.json.decode(data, type=Trace)
    except (OSError, ValueError, RecursionError) as error:
        raise BadRequest(f"{path} is neither a trace id nor a file from `reach trace export`: {error}") from None
    return common.json_object(data.decode(), "The trace")


def _row(step: dict[str, Any]) -> tuple[Any, ...]:
    tries = len(step["snapshot"]["attempts"]) if step["snapshot"] else 0
    notes = (
        step["slow"] and "slow",
        tries > 1 and f"{tries} attempts",
        step["error_type"],
        step["detail"].get("error"),
    )
    tokens = None if step["input_tokens"] is None else f"{step['input_tokens']}+{step['output_tokens'] or 0}"
    when = _ms(step["offset_ms"]), _ms(step["duration_ms"])
    note = "; ".join(str(note)[:100] for note in notes if note)
    return step["seq"], *when, step["kind"], step["name"], step["status"], tokens, note


def _ms(duration: float | None) -> str:
    return "" if duration is None else f"{duration:,.0f} ms"


def register(app: typer.Typer) -> None:
    app.add_typer(commands, name="trace")

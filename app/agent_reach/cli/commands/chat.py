"""`reach chat`."""

import sys
from contextlib import AsyncExitStack, aclosing
from typing import TYPE_CHECKING, Annotated

import typer

from agent_reach.cli import common
from agent_reach.cli.output import prose
from agent_reach.errors import ReachError

if TYPE_CHECKING:
    from agent_reach.providers.types import ChatRequest, ChatResult
    from agent_reach.runtime.runtime import Runtime
    from agent_reach.store.records import Entry
    from agent_reach.visit import Visit


def register(app: typer.Typer) -> None:
    app.command()(chat)


def chat(
    model: Annotated[str, typer.Argument(help="A model, or agent/NAME.")],
    question: Annotated[list[str] | None, typer.Argument(help="Left out, each line that you type is a turn.")] = None,
    system: Annotated[str | None, typer.Option(help="A system prompt.")] = None,
    max_tokens: Annotated[int | None, typer.Option(min=1, help="The longest reply.")] = None,
    tenant: common.TenantOption = None,
    user: common.UserOption = None,
    role: common.RoleOption = "admin",
    context: common.ContextOption = "{}",
    config: common.ConfigOption = None,
) -> None:
    """Talk to a model or an agent. Each turn is checked and recorded as any client's is."""
    import asyncio

    import uvloop

    from agent_reach.catalog.agents import AGENT
    from agent_reach.completions.routing import resolve
    from agent_reach.providers.types import ChatRequest, Message, Text
    from agent_reach.runtime.runtime import open_runtime

    history = [Message("system", [Text(system)])] if system else []
    # The loop runs only during a turn, so that Ctrl-C at the prompt is an ordinary one.
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as loop:
        stack = AsyncExitStack()
        runtime = loop.run(stack.enter_async_context(open_runtime(common.settings(config))))
        runtime.observers.append(_show_call)

        def turn(text: str) -> None:
            asked = Message("user", [Text(text)])
            visit = common.visit_as(runtime, tenant, user, role, context)
            result = loop.run(_answer(runtime, visit, ChatRequest(model, [*history, asked], max_tokens=max_tokens)))
            history.extend([asked, Message("assistant", [*result.parts])])

        try:
            snapshot = common.visit_as(runtime, tenant, user, role, context).snapshot
            if model not in [AGENT + name for name in snapshot.agents]:
                resolve(snapshot, model)
            if question:
                return turn(" ".join(question))
            while (line := _next_line()) is not None:
                try:
                    turn(line)
                except ReachError as error:
                    if not sys.stdin.isatty():
                        raise
                    print(prose(error.message), file=sys.stderr)
        finally:
            loop.run(stack.aclose())


def _next_line() -> str | None:
    try:
        while not (line := input("> " if sys.stdin.isatty() else "").strip()):
            pass
    except EOFError:
        return None
    return line


def _show_call(tenant: str, entry: Entry) -> None:
    if entry.kind == "call" and entry.status != "running":
        print(prose(f"[{entry.name}: {entry.status}]"), file=sys.stderr)


async def _answer(runtime: Runtime, visit: Visit, request: ChatRequest) -> ChatResult:
    from agent_reach.catalog.agents import AGENT
    from agent_reach.jsonio import dumps_text
    from agent_reach.providers.types import ChatResult, TextDelta
    from agent_reach.server.peers import as_guest

    path = runtime.agents if request.model.startswith(AGENT) else runtime.completions
    async with as_guest(runtime, visit.snapshot), aclosing(path.stream(visit, request)) as events:
        async for batch in events:
            text = "".join(event.text for event in batch if isinstance(event, TextDelta))
            print(prose(text), end="", flush=True)
    result = batch[-1]
    assert isinstance(result, ChatResult)
    print(prose(result.refusal or ""))
    if notes := result.notes | ({} if result.finish == "stop" else {"finish": result.finish}):
        print(prose(dumps_text(notes)), file=sys.stderr)
    return result

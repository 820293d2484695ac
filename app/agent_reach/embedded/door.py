"""What Reach does, as coroutines on the runtime's loop. Data is copied both ways, as it would be over HTTP."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from typing import Any

from agent_reach.access.caller import Caller
from agent_reach.api.dialects.openai import ChatCompletions
from agent_reach.api.http import parse_object
from agent_reach.api.toolcalls import answer
from agent_reach.calls import lookup
from agent_reach.catalog.tools import FORMATS, tool
from agent_reach.errors import BadRequest, ReachError, TooLarge
from agent_reach.jsonio import dumps, dumps_text, loads
from agent_reach.runtime.runtime import Runtime
from agent_reach.visit import Visit

Json = dict[str, Any]


def copied(runtime: Runtime, data: Any, what: str) -> Json:
    try:
        return parse_object(dumps(data), what, runtime.settings.max_nesting)
    except (TypeError, ValueError, RecursionError) as error:
        raise BadRequest(f"{what} must be plain JSON data: {error}.") from None


@dataclass(frozen=True, slots=True)
class Door:
    runtime: Runtime
    caller: Caller
    context: Json
    trace_id: str | None

    async def _visit(self) -> Visit:
        visit = self.runtime.visit(self.caller, self.context)
        if self.trace_id:
            await visit.join(self.trace_id)
        return visit

    async def tools(self, form: str) -> list[Json]:
        if form not in FORMATS:
            raise BadRequest(f"format must be one of {', '.join(FORMATS)}.")
        return [_out(tool(each, form)) for each in await self.runtime.calls.listed(await self._visit())]

    async def invoke(self, name: str, arguments: Json | None, key: str | None) -> Json:
        given = copied(self.runtime, {} if arguments is None else arguments, "The arguments")
        return _out((await self.runtime.calls.invoke(await self._visit(), name, given, key=key)).to_json())

    async def _in_person(self) -> Visit:
        """With a credential of its own, since none approves a call that it made. No tool leads here."""
        return await replace(self, caller=replace(self.caller, approver=True, key_id="python"))._visit()

    async def outcome(self, call_id: str) -> Json:
        return _out(await lookup.read_call(await self._in_person(), call_id))

    async def decide(self, call_id: str, comment: str, *, approve: bool) -> Json:
        decide = self.runtime.approvals.approve if approve else self.runtime.approvals.deny
        visit = await self._in_person()
        try:
            return _out((await decide(visit, call_id, comment)).to_json())
        finally:  # an approved call that fails has ended too
            with suppress(ReachError):  # the decision stands, and `run` will take the run up
                await self.runtime.agents.runs.wake(visit, call_id)

    async def run(self, run_id: str) -> Json:
        return _out(await self.runtime.agents.runs.carry_on(await self._in_person(), run_id))

    async def chat(self, body: Json, key: str | None) -> Json:
        dialect, visit = ChatCompletions(copied(self.runtime, body, "The request")), await self._visit()
        if dialect.streamed:
            raise BadRequest("For a stream, call stream or astream in place of chat.")
        return _out(dialect.whole(await self.runtime.agents.complete(visit, dialect.request, key)))

    async def stream(self, body: Json, key: str | None) -> AsyncGenerator[Json]:
        dialect = ChatCompletions(copied(self.runtime, body | {"stream": True}, "The request"))
        async with aclosing(self.runtime.agents.stream(await self._visit(), dialect.request, key)) as batches:
            async for events in batches:
                for line in dialect.events(events).splitlines():
                    if line.startswith(b"data: {"):
                        yield loads(line.removeprefix(b"data: "))

    async def run_tools(self, reply: Json) -> list[Json]:
        reply = copied(self.runtime, reply, "The reply")
        try:
            message = reply["choices"][0]["message"] if "choices" in reply else reply
            calls = [
                (c["id"], c["function"]["name"], c["function"]["arguments"]) for c in message.get("tool_calls") or ()
            ]
        except LookupError, TypeError, AttributeError:
            raise BadRequest("Pass a reply from chat, or the assistant's message in it.") from None
        visit = await self._visit()
        reads = [(found := visit.snapshot.capabilities.get(call[1])) and found.level == "read" for call in calls]

        async def run(position: int) -> Json:
            call_id, name, arguments = calls[position]
            with suppress(BadRequest, TooLarge, AttributeError):  # the call path refuses and records what stays text
                arguments = parse_object(arguments.encode(), "The arguments", self.runtime.settings.max_nesting)
            # Keyed by the reply: some vendors number their calls from 0 in each one.
            key = f"{reply['id']}/{position}" if "choices" in reply and "id" in reply and not reads[position] else None
            content = dumps_text(await answer(self.runtime.calls, visit, name, arguments, key))
            return {"role": "tool", "tool_call_id": call_id, "content": content}

        if all(reads):
            return [message, *await asyncio.gather(*map(run, range(len(calls))))]
        return [message, *[await run(position) for position in range(len(calls))]]


def _out(data: Json) -> Json:
    """Results are cached and tool lists are shared, so the program gets a copy to do as it likes with."""
    copy: Json = loads(dumps(data))
    return copy

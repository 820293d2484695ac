"""`Idempotency-Key` on a plain model call: the first reply is kept for a day, and given again."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from agent_reach.agents.codec import decode, encode
from agent_reach.agents.lease import DAY
from agent_reach.calls import ledger
from agent_reach.completions.path import Completions
from agent_reach.completions.routing import resolve
from agent_reach.errors import StoreUnavailable
from agent_reach.providers.types import (
    CallDelta,
    CallStart,
    ChatRequest,
    ChatResult,
    Event,
    Reasoning,
    ReasoningDelta,
    ReasoningEnd,
    Text,
    TextDelta,
)
from agent_reach.store.runs import RunKey
from agent_reach.visit import Visit

_SPACE = "replies"


def key_of(visit: Visit, key: str, *request: Any) -> RunKey:
    """The role is part of the request, so that a weaker key of the same user is not given a stronger one's answer."""
    return RunKey(ledger.user_key(visit.caller.user_id, key), ledger.digest(visit.caller.roles, *request))


def reused() -> ledger.KeyReused:
    return ledger.KeyReused("This idempotency key was used with another request. Use a new key for a new request.")


def in_flight(**details: Any) -> ledger.InFlight:
    message = "The first request with this idempotency key is still running. Ask again soon."
    return ledger.InFlight(message, retry_after=1, details=details or None)


@dataclass(slots=True)
class _Held:
    result: ChatResult | None = None


class Replays:
    def __init__(self, completions: Completions) -> None:
        self._completions = completions

    async def complete(self, visit: Visit, request: ChatRequest, key: str) -> ChatResult:
        async with _holding(visit, request, key) as held:
            result = held.result = held.result or await self._completions.complete(visit, request)
        return result

    async def stream(self, visit: Visit, request: ChatRequest, key: str) -> AsyncGenerator[list[Event]]:
        async with _holding(visit, request, key) as held:
            if held.result:
                batch = _events(held.result)
            else:
                async with aclosing(self._completions.stream(visit, request)) as stream:
                    async for batch in stream:
                        if isinstance(batch[-1], ChatResult):
                            held.result = batch[-1]
                        else:
                            yield batch
        yield batch


@asynccontextmanager
async def _holding(visit: Visit, request: ChatRequest, key: str) -> AsyncIterator[_Held]:
    """With the first reply, if there was one. If not, the reply that the block leaves is kept."""
    state, (digest, asked) = visit.store.state, key_of(visit, key, encode(request))
    longest = resolve(visit.snapshot, request.model).timeouts.total + ledger.GRACE
    if not await state.add(_SPACE, digest, {"asked": asked}, longest):
        first = await state.get(_SPACE, digest) or {"asked": asked}
        if first["asked"] != asked or "result" not in first:
            error = in_flight() if first["asked"] == asked else reused()
            await visit.record(visit.entry("model", request.model, "refused", error=error))
            raise error
        await visit.record(visit.entry("model", request.model, "replayed", detail={"of": first["trace_id"]}))
        result: ChatResult = decode(first["result"])
        result.notes["replayed"] = True
        yield _Held(result)
        return
    held = _Held()
    try:
        yield held
    finally:
        with suppress(StoreUnavailable):  # the key then lapses, and a retry costs one more model call
            if held.result:
                kept = {"asked": asked, "trace_id": visit.trace_id, "result": encode(replace(held.result, raw=None))}
                await state.put(_SPACE, digest, kept, DAY)
            else:
                await state.delete(_SPACE, digest)


def _events(result: ChatResult) -> list[Event]:
    events: list[Event] = []
    calls = 0
    for part in result.parts:
        if isinstance(part, Text):
            events.append(TextDelta(part.text))
        elif isinstance(part, Reasoning):
            events += [ReasoningDelta(part.text), ReasoningEnd(part)]
        else:
            events += [CallStart(calls, part.id, part.name), CallDelta(calls, part.arguments)]
            calls += 1
    return [*events, result]

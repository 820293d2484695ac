"""Answers a chat, whether it names a model or `agent/NAME`."""

from collections.abc import AsyncGenerator, Awaitable, Iterator
from contextlib import aclosing, contextmanager

from agent_reach.agents.replays import Replays, in_flight
from agent_reach.agents.runner import Runner, Started, unwanted
from agent_reach.agents.runs import AgentRuns, Feed
from agent_reach.agents.views import chat_result
from agent_reach.catalog.agents import AGENT
from agent_reach.completions.path import Completions
from agent_reach.providers.types import ChatRequest, ChatResult, Event, Text, TextDelta
from agent_reach.visit import Visit


class Agents:
    def __init__(self, runner: Runner, completions: Completions) -> None:
        self._runner, self.runs = runner, AgentRuns(runner)
        self._completions, self._replays = completions, Replays(completions)

    async def pick_up(self) -> None:
        """Resume the runs whose call has been decided or whose replica has died, and erase those that have expired."""
        await self._runner.pick_up()

    def complete(self, visit: Visit, request: ChatRequest, key: str | None = None) -> Awaitable[ChatResult]:
        if request.model.startswith(AGENT):
            return self._complete(visit, request, key)
        if key is None:
            return self._completions.complete(visit, request)
        return self._replays.complete(visit, request, key)

    def stream(self, visit: Visit, request: ChatRequest, key: str | None = None) -> AsyncGenerator[list[Event], None]:
        if request.model.startswith(AGENT):
            return self._stream(visit, request, key)
        if key is None:
            return self._completions.stream(visit, request)
        return self._replays.stream(visit, request, key)

    async def _complete(self, visit: Visit, request: ChatRequest, key: str | None) -> ChatResult:
        started = await self.runs.start(visit, request, key=key, keep=False)
        with _attended(started):
            await started.wait()
        return _result(visit, started)

    async def _stream(self, visit: Visit, request: ChatRequest, key: str | None) -> AsyncGenerator[list[Event], None]:
        feed, said = Feed(), list[str]()
        started = await self.runs.start(visit, request, key=key, keep=False, listener=feed.listener)
        with _attended(started):
            async with aclosing(feed.events(started)) as batches:
                async for batch in batches:
                    if text := "".join(event["text"] for event in batch if event["type"] == "text"):
                        said.append(text)
                        yield [TextDelta(text)]
        result = _result(visit, started)
        if said:
            result.parts = [Text("".join(said))]
        yield [result] if said else [TextDelta(result.text), result]


@contextmanager
def _attended(started: Started) -> Iterator[None]:
    try:
        yield
    except BaseException:
        if started.loop and unwanted(started.loop.lease):
            started.loop.lease.cancel()
        raise


def _result(visit: Visit, started: Started) -> ChatResult:
    row = started.row
    if row.outcome is None:
        raise in_flight(run_id=row.run_id)
    visit.wrote |= row.outcome.get("wrote", False)
    if started.loop and started.loop.error:
        raise started.loop.error
    result = chat_result(row)
    if not started.loop:
        result.notes["replayed"] = True
    return result

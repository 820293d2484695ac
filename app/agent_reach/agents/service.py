"""Answers a chat, whether it names a model or `agent/NAME`."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable
from contextlib import aclosing, asynccontextmanager

from agent_reach.agents.lease import Listener
from agent_reach.agents.replays import Replays, in_flight
from agent_reach.agents.retries import attempt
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

    def complete(
        self, visit: Visit, request: ChatRequest, key: str | None = None, retries: str | None = None
    ) -> Awaitable[ChatResult]:
        """`retries` is how often the client says that it has sent this before."""
        if request.model.startswith(AGENT):
            return self._complete(visit, request, key, retries)
        if key is None:
            return self._completions.complete(visit, request)
        return self._replays.complete(visit, request, key)

    def stream(
        self, visit: Visit, request: ChatRequest, key: str | None = None, retries: str | None = None
    ) -> AsyncGenerator[list[Event]]:
        if request.model.startswith(AGENT):
            return self._stream(visit, request, key, retries)
        if key is None:
            return self._completions.stream(visit, request)
        return self._replays.stream(visit, request, key)

    async def _complete(self, visit: Visit, request: ChatRequest, key: str | None, retries: str | None) -> ChatResult:
        async with self._attended(visit, request, key, retries, None) as started:
            await started.wait()
            return _result(visit, started)

    async def _stream(
        self, visit: Visit, request: ChatRequest, key: str | None, retries: str | None
    ) -> AsyncGenerator[list[Event]]:
        feed, said = Feed(), list[str]()
        async with self._attended(visit, request, key, retries, feed.listener) as started:
            async with aclosing(feed.events(started)) as batches:
                async for batch in batches:
                    if text := "".join(event["text"] for event in batch if event["type"] == "text"):
                        said.append(text)
                        yield [TextDelta(text)]
            result = _result(visit, started)
        if said:
            result.parts = [Text("".join(said))]
        yield [result] if said else [TextDelta(result.text), result]

    @asynccontextmanager
    async def _attended(
        self, visit: Visit, request: ChatRequest, key: str | None, retries: str | None, listener: Listener | None
    ) -> AsyncIterator[Started]:
        """A chat's run, which may be dropped if its client goes."""
        async with attempt(visit, request, retries if key is None else None) as doubtful:
            started = await self.runs.start(visit, request, key=key, keep=False, doubtful=doubtful, listener=listener)
            try:
                yield started
            except BaseException:
                if lease := started.loop and started.loop.lease:
                    visit.wrote |= lease.visit.wrote
                    if unwanted(lease):
                        lease.cancel()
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

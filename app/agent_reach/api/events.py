"""A run's events as a streamed reply, for the API and the console alike."""

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Any

from starlette.responses import Response, StreamingResponse

from agent_reach.agents.runner import Started
from agent_reach.agents.runs import Events, Feed
from agent_reach.agents.views import describe
from agent_reach.errors import ReachError

_HEADERS = {"cache-control": "no-store", "x-accel-buffering": "no"}


async def live_events(feed: Feed, started: Started) -> Events:
    yield [{"type": "run"} | describe(started.row)]
    if started.task:
        async for batch in feed.events(started):
            yield batch
        yield [{"type": "run"} | describe(started.row)]


async def streamed(batches: Events, media_type: str, frame: Callable[[dict[str, Any]], bytes], idle: bytes) -> Response:
    """An empty batch is sent as `idle`, which keeps proxies from closing the connection."""
    first = await anext(batches)  # so that a failure before any event is an ordinary error

    async def body() -> AsyncIterator[bytes]:
        try:
            async with aclosing(batches):
                yield b"".join(map(frame, first)) or idle
                async for batch in batches:
                    yield b"".join(map(frame, batch)) or idle
        except ReachError as error:
            yield frame({"type": "error", "error": error.to_json()})

    return StreamingResponse(body(), headers=_HEADERS, media_type=media_type)

"""Send events as they come, and stop work that nobody is waiting for."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, suppress
from types import TracebackType

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from agent_reach.api.dialects.base import Dialect
from agent_reach.errors import safe_error
from agent_reach.providers.types import ChatResult, Event

_WATCH_AFTER = 0.1
"""A reply that is quicker than this is not worth a task to watch it."""
_STALL_SECONDS = 60
"""A client that reads nothing for this long has gone, and must not keep its slot in the provider's gate."""
_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]


class HangUp:
    """Cancels the block when the client goes, which then raises ClientDisconnect. The body must have been read."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._watcher: asyncio.Task[None] | None = None
        self._gone = False

    def __enter__(self) -> None:
        task = asyncio.current_task()
        assert task is not None
        self._task = task
        self._timer = task.get_loop().call_later(_WATCH_AFTER, self._start)

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        self._timer.cancel()
        if self._watcher:
            self._watcher.cancel()
            self._watcher = None  # its traceback leads back here, and the cycle would keep the whole request
        if self._gone and not self._task.uncancel() and kind is asyncio.CancelledError:
            raise ClientDisconnect

    def _start(self) -> None:
        self._watcher = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self._gone = True
        self._task.cancel()


class EventStream(Response):
    """It is made once the first events are in hand, so that any failure before them is an ordinary HTTP error."""

    def __init__(
        self, door: Dialect, first: list[Event], rest: AsyncIterator[list[Event]], cleanup: AsyncExitStack
    ) -> None:
        self.raw_headers = list(_HEADERS)
        self._door, self._first, self._rest, self._cleanup = door, first, rest, cleanup

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(ClientDisconnect, TimeoutError):
            async with self._cleanup:
                await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
                batch: list[Event] | None = self._first
                more = True
                while more:
                    body, more = await self._piece(batch, scope["trace_id"])
                    batch = None
                    if body:
                        async with asyncio.timeout(_STALL_SECONDS):
                            await send({"type": "http.response.body", "body": body, "more_body": more})

    async def _piece(self, batch: list[Event] | None, trace_id: str) -> tuple[bytes, bool]:
        try:
            batch = batch or await anext(self._rest)
            return self._door.events(batch), not (batch and isinstance(batch[-1], ChatResult))
        except Exception as error:
            return self._door.broken(safe_error(error, trace_id)), False

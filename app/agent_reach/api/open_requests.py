"""The requests in flight: those whose bodies stall are ended, and shutting down waits for the rest."""

import asyncio
import time

from starlette.types import Message, Receive, Scope, Send

from agent_reach.errors import ReachError

_SLOWEST_BYTES_A_SECOND = 8192


class SlowBody(ReachError):
    type, status, retryable = "request_timeout", 408, True


class OpenRequest:
    """Stands between the server and a route."""

    __slots__ = ("_all", "_receive", "_scope", "_send", "allowance", "due", "reader", "status", "task")

    def __init__(self, requests: OpenRequests, scope: Scope, receive: Receive, send: Send) -> None:
        self._all, self._scope, self._receive, self._send = requests, scope, receive, send
        self.task = asyncio.current_task()
        self.status = 0
        self.allowance: float | None = requests.patience
        """How much longer we will wait for the body. None once it is in."""
        self.reader: asyncio.Task[object] | None = None
        self.due = 0.0

    async def receive(self) -> Message:
        if self.allowance is None:
            return await self._receive()
        reader = self.reader = asyncio.current_task()
        self.due = time.monotonic() + self.allowance
        try:
            message = await self._receive()
        except asyncio.CancelledError:
            if self.reader is None and reader and not reader.uncancel():
                raise SlowBody("The request's body came too slowly. Nothing was done; send it again.") from None
            raise
        finally:
            self.reader = None
        if message.get("more_body"):
            earned = len(message["body"]) / _SLOWEST_BYTES_A_SECOND
            self.allowance = min(self.due - time.monotonic() + earned, self._all.patience)
        else:
            self.allowance = None
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [*message.get("headers", ()), (b"x-trace-id", self._scope["trace_id"].encode())]
            if self._all.draining:
                message["headers"].append((b"connection", b"close"))
        await self._send(message)


class OpenRequests:
    def __init__(self, patience: float) -> None:
        self.patience = patience
        self.draining = False
        self.open: set[OpenRequest] = set()
        self._watching = False

    def begin(self, scope: Scope, receive: Receive, send: Send) -> OpenRequest:
        """Take it out of `open` when it is over."""
        self.open.add(request := OpenRequest(self, scope, receive, send))
        if not self._watching:
            self._watch()
        return request

    def _watch(self) -> None:
        """One timer for all, which costs a request less than a timeout of its own would."""
        now = time.monotonic()
        for request in self.open:
            if request.reader and request.due < now:
                request.reader.cancel()
                request.reader = None
        self._watching = bool(self.open)
        if self._watching:
            asyncio.get_running_loop().call_later(min(1, self.patience), self._watch)

    async def drain(self, timeout: float) -> int:
        """Gives how many had to be cancelled."""
        deadline = time.monotonic() + timeout
        while self.open and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        tasks = [request.task for request in self.open if request.task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        return len(tasks)

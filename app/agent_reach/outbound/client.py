"""One HTTP exchange: checked against the owner's hosts, size-capped, and noted for the trace."""

import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from agent_reach.errors import BackendError
from agent_reach.outbound.hosts import Hosts
from agent_reach.outbound.messages import Attempt, Incoming, Request, Response, Transport
from agent_reach.outbound.resources import Shared
from agent_reach.outbound.tracing import CURRENT

_ORIGIN = re.compile(r"https?://[\w.:\[\]-]+(?=[/?]|\Z)")
_MAX_ORIGINS = 64


class ReplyTooLarge(BackendError):
    type = "reply_too_large"

    def __init__(self, limit: int) -> None:
        super().__init__(f"The reply is over the limit of {limit:,} bytes. Ask for less.")


class Stream:
    """A streamed reply. `head` has the status and headers."""

    def __init__(self, incoming: Incoming, attempt: Attempt, limit: int) -> None:
        self.head = Response(incoming.status, incoming.header)
        self.attempt = attempt
        """Its `reply` is left for the reader to fill, since a secret split across chunks could not be masked."""
        self._incoming, self._limit, self._size = incoming, limit, 0

    def __aiter__(self) -> Stream:
        return self

    async def __anext__(self) -> bytes:
        if (chunk := await self._incoming.chunk()) is None:
            raise StopAsyncIteration
        self._size += len(chunk)
        if self._size > self._limit:
            raise ReplyTooLarge(self._limit)
        return chunk

    async def read(self) -> Response:
        """The whole reply, for one that turns out not to be a stream."""
        self.head.body = self.attempt.reply = b"".join([chunk async for chunk in self])
        return self.head


def _traced(attempt: Attempt) -> Request:
    request, trace = attempt.request, CURRENT.get()
    return replace(request, headers=trace.headers(attempt.started) | request.headers) if trace else request


class Client:
    def __init__(self, hosts: Hosts, transport: Shared[Transport], max_reply_bytes: int) -> None:
        self._hosts, self._transport, self._limit = hosts, transport, max_reply_bytes
        self._checked: set[str] = set()

    async def send(self, request: Request, attempts: list[Attempt] | None = None) -> Response:
        """Any status is a reply. Raises TransientError, BackendError, or InvalidArguments before sending."""
        attempt = self._begin(request, attempts)
        try:
            incoming = await self._transport.get().open(_traced(attempt), stream=False)
            attempt.status, attempt.content_type = incoming.status, incoming.header("content-type")
            try:
                body = await incoming.read(self._limit + 1)
            finally:
                await incoming.close()
            if len(body) > self._limit:
                raise ReplyTooLarge(self._limit)
            attempt.reply = body
            return Response(incoming.status, incoming.header, body)
        except BaseException as error:
            attempt.error = str(error) or type(error).__name__
            raise
        finally:
            attempt.seconds = time.time() - attempt.started

    @asynccontextmanager
    async def stream(self, request: Request, attempts: list[Attempt] | None = None) -> AsyncIterator[Stream]:
        """Leaving the block early hangs up on the server."""
        attempt = self._begin(request, attempts)
        try:
            incoming = await self._transport.get().open(_traced(attempt), stream=True)
            attempt.status, attempt.content_type = incoming.status, incoming.header("content-type")
            try:
                yield Stream(incoming, attempt, self._limit)
            finally:
                await incoming.close()
        except BaseException as error:
            attempt.error = str(error) or type(error).__name__
            raise
        finally:
            attempt.seconds = time.time() - attempt.started

    def _begin(self, request: Request, attempts: list[Attempt] | None) -> Attempt:
        origin = _ORIGIN.match(request.url)
        if not origin or origin[0] not in self._checked:
            self._hosts.check_url(request.url)
            if origin and len(self._checked) < _MAX_ORIGINS:
                self._checked.add(origin[0])
        attempt = Attempt(request)
        if attempts is not None:
            attempts.append(attempt)
        return attempt

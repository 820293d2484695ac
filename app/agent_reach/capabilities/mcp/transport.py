"""The SDK's HTTP, sent through our own client so that the grant, the size cap and the trace all hold."""

from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial

import httpx2

from agent_reach.capabilities.http.connection import Channel
from agent_reach.capabilities.http.replies import media_type
from agent_reach.errors import ReachError
from agent_reach.jsonio import loads
from agent_reach.outbound.client import Stream
from agent_reach.outbound.frames import SseFramer
from agent_reach.outbound.messages import Attempt, Request, Response

_LEFT_TO_THE_ENGINE = ("host", "content-length", "accept-encoding", "connection", "user-agent")
_READ_BY_THE_SDK = ("content-type", "mcp-session-id", "location")


@dataclass(slots=True)
class Exchange:
    """The HTTP side of one MCP request. The SDK rewords failures, so they are kept here as they were."""

    channel: Channel
    headers: dict[str, str]
    attempts: list[Attempt] = field(default_factory=list)
    response: Response | None = None
    failure: ReachError | None = None


CURRENT: ContextVar[Exchange] = ContextVar("exchange")
"""The SDK runs each request in a copy of its sender's context."""


class Transport(httpx2.AsyncBaseTransport):
    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if request.method == "GET" and "last-event-id" not in request.headers:
            return httpx2.Response(405)  # the stream of the server's own news, which changes nothing here
        exchange = CURRENT.get()
        own = {name: value for name, value in request.headers.items() if name not in _LEFT_TO_THE_ENGINE}
        outgoing = Request(request.method, str(request.url), exchange.headers | own, await request.aread() or None)
        # A GET resumes the stream of a request that was accepted, so its failure says nothing of that request.
        outcome = exchange if request.method == "POST" else replace(exchange)
        answer: list[bytes] = []
        try:
            read = partial(_until_answered, answer)
            response = outcome.response = await exchange.channel.send(outgoing, exchange.attempts, read)
        except ReachError as error:
            outcome.failure = error
            raise httpx2.TransportError(error.message) from None
        headers = {name: value for name in _READ_BY_THE_SDK if (value := response.header(name))}
        content = response.body
        if answer and request.method == "POST":  # which spares the SDK its own, slower, reading of the events
            headers["content-type"], content = "application/json", answer[0]
        return httpx2.Response(response.status, headers=headers, content=content)


async def _until_answered(answer: list[bytes], stream: Stream) -> Response:
    """A server should close an event stream after the answer, but it need not. That event joins `answer`."""
    if media_type(stream.head) != "text/event-stream":
        return await stream.read()
    framer, chunks = SseFramer(), []
    async for chunk in stream:
        chunks.append(chunk)
        answer[:] = [data for _, data in framer.feed(chunk) if _is_answer(data)]
        if answer:
            break
    stream.head.body = stream.attempt.reply = b"".join(chunks)
    return stream.head


def _is_answer(data: bytes) -> bool:
    with suppress(ValueError):
        return isinstance(message := loads(data), dict) and "id" in message and "method" not in message
    return False

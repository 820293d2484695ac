"""Sessions with one upstream: opened when first needed, reused, and replaced once they are lost."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager
from contextvars import Context
from importlib.metadata import version
from pathlib import Path
from typing import Any

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError
from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND, Implementation

from agent_reach.capabilities.http.replies import explain, failure
from agent_reach.capabilities.mcp import McpConnection
from agent_reach.capabilities.mcp.transport import CURRENT, Exchange, Transport
from agent_reach.config.settings import Settings
from agent_reach.errors import BackendError, BusinessError, ReachError, Timeout, TransientError
from agent_reach.outbound.retry import Timeouts

MAX_SESSIONS = 1000
MAX_PROCESSES = 20
IDLE_TIME = 1800.0
_CLOSING_TIME = 5.0


class Sessions:
    """A session may hold state, so there is one for each owner and each set of headers."""

    def __init__(self, connection: McpConnection, settings: Settings) -> None:
        self._connection, self._most = connection, MAX_SESSIONS if connection.url else MAX_PROCESSES
        self._folder = settings.config if Path(settings.config).is_dir() else None  # it may be a Git URL
        self._open: dict[Hashable, _Session] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def run[T](
        self, owner: Hashable, exchange: Exchange, timeouts: Timeouts, act: Callable[[Client], Awaitable[T]]
    ) -> T:
        key_header = exchange.channel.connection.key_header
        headers = {name: value for name, value in exchange.headers.items() if name != key_header}
        key = (owner, *sorted(headers.items()))
        while True:
            session = self._session(key, Exchange(exchange.channel, headers), timeouts)
            reused = session.client is not None
            session.users += 1
            try:
                client = await session.ready(exchange, timeouts)
                token = CURRENT.set(exchange)
                try:
                    return await act(client)
                finally:
                    CURRENT.reset(token)
            except ReachError:
                raise
            except Exception as error:
                # An upstream that has restarted turns the old session away, having done nothing.
                status = exchange.response.status if exchange.response else None
                if status in (400, 404) and getattr(error, "code", None) != INVALID_PARAMS:
                    session.retired = True
                    if reused:
                        exchange.response = None
                        continue
                raise _translate(error, exchange) from None
            finally:
                session.users -= 1
                session.used_at = time.monotonic()
                if session.retired:
                    session.retire()

    def _session(self, key: Hashable, handshake: Exchange, timeouts: Timeouts) -> _Session:
        session = self._open.pop(key, None)
        if session is None or session.retired:
            session = _Session(self._connection, self._folder, handshake)
            # The SDK must be entered and left by one task, and that task must outlive any one call.
            task = asyncio.create_task(session.live(timeouts.total), context=Context())
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        self._open[key] = session
        if len(self._open) > self._most:
            self._open.pop(next(iter(self._open))).retire()
        return session

    async def close(self) -> None:
        for session in self._open.values():
            session.retire()
        if self._tasks:
            _, slow = await asyncio.wait(self._tasks, timeout=_CLOSING_TIME)
            for task in slow:
                task.cancel()
            await asyncio.gather(*slow, return_exceptions=True)


class _Session:
    def __init__(self, connection: McpConnection, folder: str | None, handshake: Exchange) -> None:
        self._connection, self._folder, self._handshake = connection, folder, handshake
        self._settled, self._ended = asyncio.Event(), asyncio.Event()
        self._failure: ReachError = TransientError("The session has ended.")
        self.client: Client | None = None
        self.users, self.used_at = 0, time.monotonic()
        self.retired = False

    def retire(self) -> None:
        """Take no more calls, and close after those in flight."""
        self.retired = True
        if not self.users:
            self._ended.set()

    async def ready(self, exchange: Exchange, timeouts: Timeouts) -> Client:
        if not self._settled.is_set():
            try:
                async with asyncio.timeout(timeouts.connect + timeouts.read):
                    await self._settled.wait()
            except TimeoutError:
                raise Timeout("The MCP server did not start in time.", sent=False) from None
            finally:
                exchange.attempts += self._handshake.attempts
                self._handshake.attempts.clear()
        if self.client is not None:
            return self.client
        cause = self._failure
        message = f"Cannot open a session with the MCP server, so nothing was done. {cause}"
        if cause.retryable:
            raise TransientError(message, sent=False, retry_after=cause.retry_after)
        raise BusinessError(message, details=cause.details)

    async def live(self, patience: float) -> None:
        CURRENT.set(self._handshake)
        transport = self._over_http() if self._connection.url else self._over_stdio()
        us = Implementation(name="agent-reach", version=version("agent-reach"))
        try:
            with anyio.fail_after(patience) as opening:
                async with Client(transport, client_info=us, validate_tool_results=False, cache=None) as self.client:
                    opening.deadline = float("inf")
                    self._settled.set()
                    await self._until_ended()
        except Exception as error:
            self._failure = _translate(error, self._handshake)
        finally:
            self.client, self.retired = None, True
            self._settled.set()

    async def _until_ended(self) -> None:
        while not self._ended.is_set():
            with anyio.move_on_after(IDLE_TIME / 10):
                await self._ended.wait()
            if not self.users and time.monotonic() - self.used_at > IDLE_TIME:
                self.retire()

    @asynccontextmanager
    async def _over_http(self) -> AsyncIterator[Any]:
        url = str(self._connection.url)
        async with (
            httpx2.AsyncClient(transport=Transport(), trust_env=False) as http,
            streamable_http_client(
                url, http_client=http, max_sse_event_size=None, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    @asynccontextmanager
    async def _over_stdio(self) -> AsyncIterator[Any]:
        program, *arguments = self._connection.command
        server = StdioServerParameters(command=program, args=arguments, env=self._connection.env, cwd=self._folder)
        relay, relayed = anyio.create_memory_object_stream[Any]()

        async def watch(messages: Any) -> None:
            """Learn that the program has exited before the next call is sent to it, and not from that call."""
            with relay:
                async for message in messages:
                    await relay.send(message)
                self.retire()

        async with stdio_client(server) as (messages, writer), anyio.create_task_group() as group:
            group.start_soon(watch, messages)
            yield relayed, writer
            group.cancel_scope.cancel()


def _translate(error: BaseException, exchange: Exchange) -> ReachError:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    response, masker = exchange.response, exchange.channel.masker
    if exchange.failure:
        return exchange.failure
    if isinstance(error, MCPError) and error.code == INVALID_PARAMS:
        return BusinessError(explain(error.message, masker), details={"code": error.code})
    if response is not None and response.status >= 300:
        return failure(response, masker)
    if isinstance(error, RequestTimeoutError | TimeoutError):
        return Timeout("The MCP server did not answer in time.")
    if isinstance(error, ConnectionClosedError):
        return TransientError("The MCP server went away before it answered.")
    if isinstance(error, MCPError):
        sort = BusinessError if error.code == METHOD_NOT_FOUND else BackendError
        return sort(explain(error.message, masker), details={"code": error.code})
    if isinstance(error, OSError):
        return BackendError(f"The command cannot be started: {error.strerror}.")
    return BackendError(f"The MCP server's answer cannot be used ({type(error).__name__}).")

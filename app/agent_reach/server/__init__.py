"""Serve an ASGI application on Granian, in this process."""

import asyncio
import signal
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from granian.constants import HTTPModes, Interfaces
from granian.http import HTTP1Settings
from granian.net import SocketSpec  # type: ignore[attr-defined]
from granian.server.embed.asyncio import Server
from starlette.types import ASGIApp

from agent_reach.errors import SetupError

if TYPE_CHECKING:
    from agent_reach.api.app import App
    from agent_reach.runtime.runtime import Runtime

_CONNECTIONS = 16384
_HEAD_BYTES = 64 * 1024
"""Room for the longest token and context together. It is also what a client with no key can make us hold."""


def build_app(runtime: Runtime) -> App:
    # Imported here, since a supervisor of workers needs none of it.
    from agent_reach.api.app import App
    from agent_reach.console.app import ROUTES as CONSOLE

    return App(runtime, CONSOLE)


def claim_port(host: str, port: int) -> tuple[str, int]:
    """The address to bind; port 0 picks a free one. Granian would share a busy port without a word."""
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        with socket.create_server((str(address[0]), port), family=family) as probe:
            return str(address[0]), probe.getsockname()[1]
    except (OSError, OverflowError) as error:
        raise _cannot_listen(host, port, error) from None


def _cannot_listen(host: str, port: int, error: BaseException | None) -> SetupError:
    return SetupError(f"cannot listen on {host}:{port}: {error}. Choose another with --host or --port")


class _Server(Server):
    _shd: Any

    def _init_shared_socket(self) -> None:
        """Granian has no limit for a client that stops reading. The kernel has, and connections inherit it."""
        self._shd = SocketSpec(self.bind_addr, self.bind_port, self.backlog).build()
        if sys.platform == "linux" and self.http1_settings:
            with socket.fromfd(self._shd.get_fd(), socket.AF_INET, socket.SOCK_STREAM) as copy:
                copy.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, self.http1_settings.header_read_timeout)


@asynccontextmanager
async def listening(
    app: ASGIApp, host: str, port: int, client_timeout: float = 30, drain_timeout: float = 30
) -> AsyncIterator[None]:
    """It accepts connections inside the block, and on leaving gives those that are busy `drain_timeout` seconds."""
    server = _Server(
        app,
        host,
        port,
        interface=Interfaces.ASGINL,
        # Left to detect HTTP/2, it would wait for ever on a client that sends nothing.
        http=HTTPModes.http1,
        http1_settings=HTTP1Settings(header_read_timeout=round(client_timeout * 1000), max_buffer_size=_HEAD_BYTES),
        websockets=False,
        backlog=4096,
        backpressure=_CONNECTIONS,
        log_enabled=False,
    )
    serving = asyncio.create_task(server.serve())
    await asyncio.sleep(0)  # it binds in its first step. If that fails, whatever answers on the port is not us
    if serving.done():
        raise _cannot_listen(host, port, serving.exception())
    try:
        await _accepting({"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port, serving)
        yield
    finally:
        server.stop()  # type: ignore[no-untyped-call]
        if (await asyncio.wait([serving], timeout=drain_timeout))[0]:
            serving.result()


async def _accepting(host: str, port: int, serving: asyncio.Task[None]) -> None:
    while not serving.done():
        try:
            (await asyncio.open_connection(host, port))[1].close()
        except OSError:
            await asyncio.sleep(0.01)
        else:
            return


async def until_stopped() -> int:
    """Gives the signal."""
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    return await signals.get()

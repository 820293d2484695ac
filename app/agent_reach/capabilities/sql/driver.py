"""What differs from one database to the next."""

import asyncio
import ssl
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

from agent_reach.capabilities.sql.address import Address
from agent_reach.capabilities.sql.statement import Statement
from agent_reach.errors import BackendError, BusinessError, Timeout, TransientError
from agent_reach.jsonio import dumps_text
from agent_reach.outbound.client import ReplyTooLarge


@dataclass(frozen=True, slots=True)
class Query:
    statement: Statement
    read_only: bool
    max_rows: int
    timeout: float


@dataclass(frozen=True, slots=True)
class Rows:
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    """More than `max_rows` of them means that there were more."""
    affected: int = 0


class Driver(ABC):
    """`connection` is the driver library's own object."""

    atomic = True
    """A statement that is never committed changes nothing."""

    def __init__(self, address: Address, max_bytes: int) -> None:
        self.address, self.max_bytes = address, max_bytes

    @abstractmethod
    async def connect(self, tls: ssl.SSLContext | None) -> Any: ...

    @abstractmethod
    async def begin(self, connection: Any, query: Query) -> Any:
        """Open a transaction, and prepare the statement if that is a step of its own."""

    @abstractmethod
    async def execute(self, connection: Any, prepared: Any, query: Query, values: list[Any]) -> Rows: ...

    @abstractmethod
    def refusal(self, error: Exception) -> BackendError | None:
        """The error in our terms if the database itself reported it."""

    @abstractmethod
    def abandon(self, connection: Any) -> None:
        """Stop whatever the connection is doing and close it, without waiting."""

    async def close(self, connection: Any) -> None:
        """One that is idle."""
        self.abandon(connection)

    async def commit(self, connection: Any) -> None:
        await connection.execute("commit")

    async def rollback(self, connection: Any) -> None:
        await connection.execute("rollback")

    async def left_changes(self, connection: Any, query: Query) -> bool:
        """Whether a write that was rolled back may have changed something all the same."""
        return False


def refused(code: str, message: str, *, timed_out: bool, passing: bool) -> BackendError:
    details = {"code": code}
    if timed_out:
        return Timeout("The statement took too long, and the database stopped it.", sent=False, details=details)
    if passing:
        return TransientError(f"The database cannot do this now: {message}", sent=False, details=details)
    return BusinessError(f"The database refused: {message}", details=details)


def scalar(value: Any) -> Any:
    """For a database whose parameters are text, 64-bit integers and floats."""
    wide = isinstance(value, int) and not -(2**63) <= value < 2**63
    if wide or isinstance(value, dict | list):
        return dumps_text(value)
    # Config values are subclasses of these, which drivers do not know.
    return "".join(value) if isinstance(value, str) else float(value) if isinstance(value, float) else value


class Meter(asyncio.Protocol):
    """Hangs up on a server that sends too much. Drivers buffer a row whole, and one row can be a gigabyte."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._inner = transport, cast(Any, transport.get_protocol())
        self._limit = self._size = 0
        transport.set_protocol(self)

    @classmethod
    def on(cls, transport: asyncio.Transport, limit: int) -> Meter:
        found = transport.get_protocol()
        meter = found if isinstance(found, cls) else cls(transport)
        meter._limit, meter._size = limit, 0
        return meter

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        size, self._size = self._size, 0  # or the commit's few bytes could tip it over
        if size > self._limit:
            raise ReplyTooLarge(self._limit)

    def data_received(self, data: bytes) -> None:
        self._size += len(data)
        if self._size > self._limit:
            self._transport.abort()
        elif isinstance(self._inner, asyncio.BufferedProtocol):
            while data:
                with memoryview(self._inner.get_buffer(len(data))) as buffer:
                    size = min(len(buffer), len(data))
                    buffer[:size], data = data[:size], data[size:]
                self._inner.buffer_updated(size)
        else:
            self._inner.data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._inner.connection_lost(exc)

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()

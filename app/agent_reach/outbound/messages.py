"""What is sent and what comes back, in a form that does not depend on the engine."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from email.message import Message
from email.utils import parsedate_to_datetime
from typing import Protocol

from agent_reach.errors import Timeout, TransientError


@dataclass(slots=True)
class Request:
    method: str
    url: str
    headers: dict[str, str] = field(default_factory=dict)
    """With lower-case names."""
    body: bytes | None = None


@dataclass(slots=True)
class Response:
    status: int
    header: Callable[[str], str | None]
    """Looks a header up by its lower-case name."""
    body: bytes = b""

    def text(self) -> str:
        """The body by its declared charset."""
        declared = Message()
        declared["content-type"] = self.header("content-type") or ""
        charset = declared.get_content_charset("utf-8")
        # Servers that say GB2312 send its superset, as browsers assume.
        charset = {"utf-8": "utf-8-sig", "gb2312": "gb18030", "gbk": "gb18030"}.get(charset, charset)
        try:
            return self.body.decode(charset, "replace")
        except LookupError, ValueError:
            return self.body.decode("utf-8", "replace")

    @property
    def retry_after(self) -> float | None:
        value = (self.header("retry-after") or "").strip()
        try:
            wait = float(value) if value[:1].isdigit() else parsedate_to_datetime(value).timestamp() - time.time()
        except ValueError, OverflowError:
            return None
        return min(max(wait, 0), 86400)


@dataclass(slots=True)
class Attempt:
    """One exchange, kept for the trace. Kinds that do not speak HTTP fill in the same fields."""

    request: Request
    started: float = field(default_factory=time.time)
    seconds: float = 0
    status: int | None = None
    content_type: str | None = None
    reply: bytes = b""
    error: str | None = None


class Incoming(Protocol):
    """A reply whose head has arrived. Reads raise TransientError."""

    status: int

    def header(self, name: str) -> str | None: ...

    async def read(self, size: int) -> bytes:
        """The body, or at least `size` bytes of it."""

    async def chunk(self) -> bytes | None:
        """Whatever arrives next, or None at the end."""

    async def close(self) -> None: ...


class Transport(Protocol):
    """The seam under all HTTP. It never retries, redirects or keeps cookies."""

    async def open(self, request: Request, *, stream: bool) -> Incoming:
        """Raises TransientError, with `sent=False` only on proof that the request never left."""

    async def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class TransportOptions:
    connect_timeout: float
    read_timeout: float
    ca: bytes | None = None
    """PEM certificates to trust beside the system's."""
    identity: bytes | None = field(default=None, repr=False)
    """A PEM certificate and private key, for mutual TLS."""
    cancellable: bool = False
    """A request that is cancelled before its reply starts must be dropped, as a model's is when its client has gone."""


def timed_out(*, sent: bool) -> Timeout:
    return Timeout("The server did not answer in time." if sent else "Connecting timed out.", sent=sent)


def connection_failed(reason: str, *, sent: bool) -> TransientError:
    return TransientError(f"{'The connection broke' if sent else 'Cannot connect'}: {reason}.", sent=sent)

"""W3C trace context: taken from a request, and passed on to whatever that request calls."""

import hashlib
import re
from contextvars import ContextVar
from dataclasses import dataclass

_TRACEPARENT = re.compile(rb"00-((?!0{32})[0-9a-f]{32})-((?!0{16})[0-9a-f]{16})-([0-9a-f]{2})")
_TRACESTATE = re.compile(rb"[ -~]{1,512}")


@dataclass(slots=True)
class TraceContext:
    trace_id: str
    parent_id: str | None = None
    """The caller's span."""
    sampled: bool = True
    state: str | None = None
    span_id: str | None = None
    """Our own span for the request, if we export spans."""

    @classmethod
    def parse(cls, traceparent: bytes, tracestate: bytes) -> TraceContext | None:
        if not (given := _TRACEPARENT.fullmatch(traceparent)):
            return None
        state = tracestate.decode() if _TRACESTATE.fullmatch(tracestate) else None
        return cls(given[1].decode(), given[2].decode(), bool(int(given[3], 16) & 1), state)

    def attempt_id(self, started: float) -> str:
        """Derived, so that the span which is made afterwards has the id that the server was told."""
        return hashlib.blake2s(f"{self.trace_id} {started}".encode(), digest_size=8).hexdigest()

    def headers(self, started: float) -> dict[str, str]:
        """For one attempt. It is a span of its own if we export spans; otherwise we stay out of the trace."""
        parent = self.attempt_id(started) if self.span_id else self.parent_id
        headers = {"traceparent": f"00-{self.trace_id}-{parent}-{self.sampled:02x}"}
        return headers | {"tracestate": self.state} if self.state else headers


CURRENT: ContextVar[TraceContext | None] = ContextVar("trace", default=None)

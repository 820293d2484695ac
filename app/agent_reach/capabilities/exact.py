"""What a database driver or an XML parser gives, as JSON data that loses nothing."""

import math
from base64 import b64encode
from collections.abc import Iterable
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from agent_reach.errors import BackendError
from agent_reach.jsonio import REPLY_DEPTH


class ValueTooDeep(BackendError):
    pass


def exact(value: Any, depth: int = REPLY_DEPTH) -> Any:
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(Decimal(value))
    if isinstance(value, Decimal):
        return _number(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return _clock(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return b64encode(value).decode()
    if not depth:
        raise ValueTooDeep(f"A value is nested over the limit of {REPLY_DEPTH} levels.")
    if hasattr(value, "items"):
        return {str(key): exact(item, depth - 1) for key, item in value.items()}
    if isinstance(value, Iterable):
        return [exact(item, depth - 1) for item in value]
    return str(value)


def _number(value: Decimal) -> int | float | str:
    """A number where one has the same digits, and otherwise text."""
    if not value.is_finite() or abs(value.adjusted()) > 100:
        return str(value)
    if value == value.to_integral_value():
        return int(value)
    return float(value) if Decimal(repr(float(value))) == value else format(value, "f")


def _clock(span: timedelta) -> str:
    minutes, seconds = divmod(abs(span) // timedelta(seconds=1), 60)
    fraction = f".{abs(span).microseconds:06}" if span.microseconds else ""
    return f"{'-' if span < timedelta() else ''}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}{fraction}"

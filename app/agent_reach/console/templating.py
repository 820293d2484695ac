"""The templates, and how they word numbers, times and data. Everything is escaped, and nothing is marked safe."""

import math
import re
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined

from agent_reach.access.policy import quoted
from agent_reach.console import assets
from agent_reach.console.web import HOME
from agent_reach.jsonio import dumps, dumps_text

NOTHING = "–"
# These hide or reorder text, so that an approver would read one thing and approve another.
_UNSEEN = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]"
)
_STATUSES = {
    "good": ("ok", "active", "approved", "allow", "resolved_ok", "healthy", "live", "verified"),
    "warn": ("pending_approval", "approve", "recovering", "write", "parked", "unverified"),
    "bad": (
        "failed",
        "outcome_unknown",
        "denied",
        "deny",
        "refused",
        "resolved_failed",
        "paused",
        "destructive",
        "switched_off",
    ),
}
_TONES = {status: tone for tone, statuses in _STATUSES.items() for status in statuses}
_PAST = {"pending_approval": "parked", "running": "started"}
"""In a record, since the call may have moved on."""
_WORDS = {"ok": "OK", "pending_approval": "Waiting", "resolved_ok": "It happened", "resolved_failed": "Did not happen"}


def url(*path: str, **query: Any) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return "/".join([HOME, *(quote(part, safe="") for part in path)]) + (f"?{given}" if given else "")


def changed(query: Mapping[str, str], **changes: Any) -> str:
    """This page's address, with some of its parameters changed."""
    return "?" + urlencode({name: value for name, value in {**query, **changes}.items() if value})


def count(number: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= max(size, 10_000):
            return f"{round(number / size, 1):g}{suffix}"
    return f"{round(number, 1):,g}"


def money(amount: float | None) -> str:
    """With no sign: prices are in whatever currency the provider's file gives them."""
    if amount is None:
        return NOTHING
    if 0 < amount < 0.1:
        return f"{amount:.{min(1 - math.floor(math.log10(amount)), 9)}f}"
    return f"{amount:,.2f}"


def duration(ms: float | None) -> str:
    if ms is None:
        return NOTHING
    if ms >= 1000:
        return f"{round(ms / 1000, 1):,g} s"
    return f"{round(ms, 1 if ms < 10 else 0):g} ms"


def _seconds(when: float | str) -> float:
    return datetime.fromisoformat(when).timestamp() if isinstance(when, str) else when


def moment(when: float | str, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return datetime.fromtimestamp(_seconds(when), UTC).strftime(form)


def relative(when: float | str) -> str:
    gap = _seconds(when) - time.time()
    for least, size, unit in ((2 * 86400, 86400, "days"), (3600, 3600, "h"), (60, 60, "min")):
        if abs(gap) >= least:
            amount = f"{round(abs(gap) / size):,} {unit}"
            return f"in {amount}" if gap > 0 else f"{amount} ago"
    return "in under a minute" if gap > 1 else "just now"


def _visible(value: Any) -> Any:
    """Applied to all that a template prints. A form's value goes through `|e` instead, and is sent back unchanged."""
    if not isinstance(value, str) or hasattr(value, "__html__"):
        return value
    return _UNSEEN.sub(lambda found: found[0].encode("unicode_escape").decode(), value)


def pretty(value: Any) -> str:
    """Text as it is, and anything else as indented JSON."""
    return value if isinstance(value, str) else msgspec.json.format(dumps(value)).decode()


def body_text(part: Mapping[str, Any]) -> str:
    """A snapshot's request or reply."""
    try:
        return msgspec.json.format(str(part["body"]))
    except ValueError, RecursionError:
        return str(part["body"])


templates = Environment(
    loader=PackageLoader("agent_reach.console"),
    autoescape=True,
    finalize=_visible,
    undefined=StrictUndefined,
    auto_reload=False,
)
templates.globals |= {"url": url, "changed": changed, "asset": assets.address, "NOTHING": NOTHING}
templates.filters |= {each.__name__: each for each in (money, duration, moment, relative, pretty, body_text, quoted)}
templates.filters |= {
    "number": count,
    "exact": "{:,}".format,
    "json": dumps_text,
    "past": lambda status: _PAST.get(status, status),
    "tone": lambda status: _TONES.get(status, "plain"),
    "label": lambda name: _WORDS.get(name) or name.replace("_", " ").capitalize(),
}

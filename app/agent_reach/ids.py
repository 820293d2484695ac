"""Identifiers."""

import os
import time

_RANDOM_DIGITS = 20
_spare: list[str] = []
"""Drawn many at a time, since each draw is a system call that also gives up the interpreter's lock."""
os.register_at_fork(after_in_child=_spare.clear)


def new_id(prefix: str = "") -> str:
    """32 hex digits, as a W3C trace id has. Time comes first, so that index inserts stay on a few pages."""
    try:
        random = _spare.pop()
    except IndexError:
        random, *more = os.urandom(_RANDOM_DIGITS * 128).hex(" ", _RANDOM_DIGITS // 2).split()
        _spare.extend(more)
    return f"{prefix}{time.time_ns() // 1_000_000:012x}{random}"

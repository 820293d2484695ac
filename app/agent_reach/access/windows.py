"""Time windows, such as `Mon-Fri 09:00-18:00 Asia/Shanghai`."""

import re
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo, available_timezones

from agent_reach.config.problems import suggest

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WINDOW = re.compile(r"(?:([A-Za-z, -]+?) )?(?:(\d\d?):([0-5]\d) ?- ?(\d\d?):([0-5]\d) )?([A-Za-z][\w/+-]*)")
_FORM = "write days, hours or both, then a time zone, as in Mon-Fri 09:00-18:00 Asia/Shanghai"
_DAY = 24 * 60


@dataclass(frozen=True, slots=True)
class Window:
    days: frozenset[int]
    start: int
    end: int
    zone: ZoneInfo

    @classmethod
    def parse(cls, text: str) -> Window:
        """Raises ValueError with the fix."""
        # With single spaces, the pattern cannot backtrack through a long run of them.
        match = _WINDOW.fullmatch(" ".join(text.replace("–", "-").split()))
        if not match or not (match[1] or match[2]):
            raise ValueError(_FORM)
        try:
            zone = ZoneInfo(match[6])
        except LookupError, ValueError, OSError:
            raise ValueError(f"unknown time zone '{match[6]}'; {suggest(match[6], available_timezones())}") from None
        start, end = (int(match[n]) * 60 + int(match[n + 1]) for n in (2, 4)) if match[2] else (0, _DAY)
        if start >= _DAY or end > _DAY or start == end:
            raise ValueError("hours run from 00:00 to 24:00, and a window must not be empty")
        return cls(_days(match[1] or "Mon-Sun"), start, end, zone)

    def holds(self, now: float) -> bool:
        local = datetime.fromtimestamp(now, self.zone)
        minute, day = local.hour * 60 + local.minute, local.weekday()
        if self.start < self.end:
            return day in self.days and self.start <= minute < self.end
        # A night shift belongs to the day on which it starts.
        return (day in self.days and minute >= self.start) or ((day - 1) % 7 in self.days and minute < self.end)


def _days(text: str) -> frozenset[int]:
    days: set[int] = set()
    for span in text.lower().split(","):
        ends = [_day(word.strip()) for word in span.split("-", 1)]
        days.update((ends[0] + step) % 7 for step in range((ends[-1] - ends[0]) % 7 + 1))
    return frozenset(days)


def _day(word: str) -> int:
    for index, name in enumerate(_DAYS):
        if len(word) >= 3 and name.startswith(word):
            return index
    raise ValueError(f"unknown day '{word}'; {_FORM}")

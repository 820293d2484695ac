"""Raw servers leave the stop sequence in the text, or run past it, and it may span events."""

from collections.abc import Sequence


class Cutter:
    """Nothing that a longer stop sequence could still claim is decided, so chunking cannot matter."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops, self._firsts = stops, frozenset(stop[0] for stop in stops)
        self._tail = ""
        self.found: str | None = None
        """The sequence at which the text was cut."""

    def feed(self, piece: str) -> str:
        """The text that is now known to come before any stop."""
        if self.found:
            return ""
        text = self._tail + piece
        if self._firsts.isdisjoint(text):
            return text
        return self._release(text, min(_start_of_part(text, stop) for stop in self._stops))

    def end(self) -> str:
        return "" if self.found else self._release(self._tail, len(self._tail))

    def _release(self, text: str, end: int) -> str:
        self._tail = text[end:]
        if hits := [(at, stop) for stop in self._stops if 0 <= (at := text.find(stop)) < end]:
            end, self.found = min(hits)
        return text[:end]


def _start_of_part(text: str, stop: str) -> int:
    """Where the text's ending could be the beginning of `stop`, or else its length."""
    at = text.find(stop[0], max(0, len(text) + 1 - len(stop)))
    while at >= 0 and not stop.startswith(text[at:]):
        at = text.find(stop[0], at + 1)
    return len(text) if at < 0 else at

"""A parsed file, and places in it that problems can point at."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

from agent_reach.config.problems import Problem
from agent_reach.config.secrets import Masker

Key = str | int

LEAF: Mapping[Key, Mark] = MappingProxyType({})


@dataclass(slots=True)
class Mark:
    """Where a value and its key are, counted from 1. Every value has one, so it holds no objects of its own."""

    line: int
    column: int
    key_line: int
    key_column: int
    children: Mapping[Key, Mark]
    word: str | None = None
    """How a true, false or null was spelt, for where text is expected."""


@dataclass(slots=True)
class Document:
    file: str
    data: Any = None
    mark: Mark = field(default_factory=lambda: Mark(1, 1, 1, 1, LEAF))
    problems: list[Problem] = field(default_factory=list)
    unresolved: set[tuple[Key, ...]] = field(default_factory=set)
    """Values with a variable that has no value. Any other complaint about them would be noise."""
    rejected: set[tuple[Key, ...]] = field(default_factory=set)
    """Values that have been reported, and then dropped or replaced so that checking could go on."""
    masker: Masker = field(default_factory=Masker)
    """The secrets among its variables, which no problem may quote."""

    @property
    def root(self) -> Place:
        return Place(self, ())


@dataclass(slots=True)  # not frozen, which would double the cost of making one for every key
class Place:
    document: Document
    path: tuple[Key, ...]

    def __truediv__(self, key: Key) -> Place:
        return Place(self.document, (*self.path, key))

    def __str__(self) -> str:
        return f"{self.document.file}:{self.mark.key_line}:{self.mark.key_column}"

    @property
    def mark(self) -> Mark:
        """This place's mark or, for a key that was left out, the key of its nearest parent."""
        mark = self.document.mark
        for key in self.path:
            if key not in mark.children:
                return Mark(mark.key_line, mark.key_column, mark.key_line, mark.key_column, LEAF)
            mark = mark.children[key]
        return mark

    @property
    def unresolved(self) -> bool:
        return self._within(self.document.unresolved)

    @property
    def unknown(self) -> bool:
        """What the author meant here is not known, so nothing can be concluded from it."""
        return self.unresolved or self._within(self.document.rejected)

    @property
    def partly_unknown(self) -> bool:
        paths = self.document.unresolved | self.document.rejected
        return self.unknown or any(path[: len(self.path)] == self.path for path in paths)

    def _within(self, paths: set[tuple[Key, ...]]) -> bool:
        return bool(paths) and any(self.path[:length] in paths for length in range(len(self.path) + 1))

    def reject(self) -> None:
        """Only once a problem has been noted that explains whatever else would be found here."""
        self.document.rejected.add(self.path)

    def reporting_to(self, problems: list[Problem]) -> Place:
        """For checks across files, whose findings must not stick to a document that the next reload reuses."""
        return Place(replace(self.document, problems=problems), self.path)

    def describe(self, message: str, *, at_key: bool = False) -> Problem:
        mark = self.mark
        at = (mark.key_line, mark.key_column) if at_key else (mark.line, mark.column)
        return Problem(self.document.file, *at, self.document.masker.text(message))

    def problem(self, message: str, *, at_key: bool = False) -> None:
        """Note a problem and carry on, so that one run reports them all."""
        if at_key or not self.unknown:
            self.document.problems.append(self.describe(message, at_key=at_key))

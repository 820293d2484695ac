"""YAML into plain data with positions.

The data is built from the parser's events, so that size and depth are checked before anything is expanded,
no tag can construct an object, and no scalar loses the spelling that its author gave it.
"""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from ruamel.yaml import YAML, events
from ruamel.yaml.cyaml import CParser  # type: ignore[attr-defined]
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from agent_reach.config.document import LEAF, Document, Key, Mark
from agent_reach.config.problems import Problem

MAX_BYTES = 8 * 1024 * 1024
MAX_VALUES = 500_000
MAX_DEPTH = 100

_NUMBER = re.compile(
    r"(?P<integer>0|-?[1-9][0-9]{0,99})"
    r"|-?((0|[1-9][0-9]*)?\.[0-9]+([eE][-+]?[0-9]+)?|(0|[1-9][0-9]*)[eE][-+]?[0-9]+)"
)
_CONSTANTS: dict[str, bool | None] = {
    spelling: value
    for word, value in {"true": True, "false": False, "null": None, "~": None, "": None}.items()
    for spelling in (word, word.title(), word.upper())
}
_QUOTE_TEMPLATE = 'a value with {{ }} needs quotes here, as in "{{ name }}"'
_LOOK_ALIKES = {
    "：": "write ':' and a space after a key, not the full-width '：'",
    "\u00a0": "there is a no-break space here; replace it with a plain one",
    "\u3000": "there is a full-width space here; replace it with plain ones",
}
_HINTS = {
    "```": "remove the ``` lines that came with a copy from Markdown",
    "\t": "indent with spaces, not tabs",
    "{{": _QUOTE_TEMPLATE,
    "${": 'inside { } or [ ], a variable needs quotes, as in "${NAME}"',
    ": ": "check the indentation, and quote any text that contains ': ' or starts with * @ % or `",
}


class Written(float):
    """A number that remembers its spelling, so that `1.10` is still "1.10" where text is expected."""

    __slots__ = ("text",)
    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = str(text)
        return number

    def __str__(self) -> str:
        return self.text


def read_yaml(file: str, content: bytes, *, max_bytes: int = MAX_BYTES, max_values: int = MAX_VALUES) -> Document:
    """`data` is None if the file could not be parsed, and `{}` if it is empty."""
    try:
        if len(content) > max_bytes:
            raise _Refused((1, 1), f"the file is over the limit of {max_bytes >> 20} MB; split it")
        try:
            return _Builder(file, max_values, CParser(content).get_event).build()
        except MarkedYAMLError:
            # The C parser is ten times as fast, but refuses some YAML 1.2, such as {url: https://example.com}.
            return _Builder(file, max_values, YAML(typ="safe", pure=True).parse(content).__next__).build()
    except _Refused as refused:
        (line, column), message = refused.args
        problem = Problem(file, line, column, message)
    except ReaderError as error:
        before = content[: error.position]
        at = (before.count(b"\n") + 1, len(before) - before.rfind(b"\n"))
        problem = Problem(file, *at, f"{error.reason}; save the file as plain UTF-8 text")
    except MarkedYAMLError as error:
        problem = _syntax_problem(file, content, error)
    except AssertionError, ValueError, OverflowError:
        problem = Problem(file, 1, 1, "not valid YAML: a %YAML version or a \\u escape is out of range")
    return Document(file, problems=[problem])


def _syntax_problem(file: str, content: bytes, error: MarkedYAMLError) -> Problem:
    marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
    # What is already quoted is not the cause.
    lines = re.sub(r'"[^"\n]*"', "", content.decode(errors="replace")).split("\n")
    here = "".join(line for mark in marks for line in lines[mark.line : mark.line + 1])
    # A look-alike makes its line run on, so the parser only fails on the next.
    before = "".join(lines[max(marks[0].line - 1, 0) : marks[0].line])
    hints = [hint for sign, hint in _LOOK_ALIKES.items() if sign in before + here]
    hints += [hint for sign, hint in _HINTS.items() if sign in here]
    hint = f"; {hints[0]}" if hints else ""
    context = f" {error.context} from line {marks[-1].line + 1}" if error.context else ""
    return Problem(file, marks[0].line + 1, marks[0].column + 1, f"not valid YAML: {error.problem}{context}{hint}")


class _Refused(Exception):
    pass


class _Anchored(NamedTuple):
    value: Any
    mark: Mark
    size: int
    height: int


def _at(event: Any) -> tuple[int, int]:
    return event.start_mark.line + 1, event.start_mark.column + 1


def _scalar(text: str, event: Any) -> Any:
    if event.style == '"' and not text.isascii():  # JSON spells an emoji as two escapes
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    if event.style or event.tag == "tag:yaml.org,2002:str":
        return text
    return unquoted(text)


def unquoted(text: str) -> Any:
    """Only a canonical spelling is a number: `0123`, `+14155550100`, `08:00`, `no` and dates stay text."""
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if not (number := _NUMBER.fullmatch(text)):
        return text
    if number["integer"]:
        return int(text)
    return Written(text) if math.isfinite(float(text)) else text


class _Builder:
    def __init__(self, file: str, max_values: int, next_event: Callable[[], Any]) -> None:
        self._document, self._max_values, self._next = Document(file), max_values, next_event
        self._values = self._deepest = 0
        self._anchors: dict[str, _Anchored] = {}
        self._texts: dict[str, str] = {}
        """One copy of each, since most of a file is the same few words."""

    def build(self) -> Document:
        self._document.data, found = {}, False
        while not isinstance(event := self._next(), events.StreamEndEvent):
            if isinstance(event, events.DocumentStartEvent):
                value, mark = self._node(self._next(), 0)
                if value is None:
                    continue
                if found:
                    raise _Refused(_at(event), "a file holds one YAML document; move this one to a file of its own")
                self._document.data, self._document.mark, found = value, mark, True
        return self._document

    def _problem(self, mark: Mark, message: str) -> None:
        self._document.problems.append(Problem(self._document.file, mark.line, mark.column, message))

    def _node(self, event: Any, depth: int) -> tuple[Any, Mark]:
        if isinstance(event, events.AliasEvent):
            return self._alias(event, depth)
        line, column = _at(event)
        mark, values, deepest = Mark(line, column, line, column, LEAF), self._values, self._deepest
        if event.anchor:
            self._deepest = depth
        if (tag := event.tag) and (not tag.startswith("tag:yaml.org,2002:") or "python/" in tag):
            self._problem(mark, "tags are not supported; quote text that starts with !")
        if isinstance(event, events.ScalarEvent):
            text = self._texts.setdefault(event.value, event.value)
            self._count(event, 1 + len(text) // 32, depth)  # so that aliases cannot multiply a long text either
            value, mark.word = _scalar(text, event), text if text in _CONSTANTS else None
        else:
            self._count(event, 1, depth)
            read = self._sequence if isinstance(event, events.SequenceStartEvent) else self._mapping
            value = read(mark, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(value, mark, self._values - values, self._deepest - depth)
            self._deepest = max(self._deepest, deepest)
        return value, mark

    def _alias(self, event: Any, depth: int) -> tuple[Any, Mark]:
        if event.anchor not in self._anchors:
            # Neither an alias nor a tag is named: it may be a password that lacks its quotes.
            raise _Refused(_at(event), "no anchor of this name ends before this alias; quote text that starts with *")
        value, mark, size, height = self._anchors[event.anchor]
        self._count(event, size, depth + height)
        return value, Mark(mark.line, mark.column, mark.line, mark.column, mark.children, mark.word)

    def _count(self, event: Any, values: int, depth: int) -> None:
        self._values += values
        if self._values > self._max_values:
            message = f"the file, with its aliases expanded, is over the limit of {self._max_values:,} values"
            raise _Refused(_at(event), message)
        if depth > self._deepest:
            self._deepest = depth
        if depth > MAX_DEPTH:
            raise _Refused(_at(event), f"nesting is over the limit of {MAX_DEPTH} levels")

    def _sequence(self, mark: Mark, depth: int) -> list[Any]:
        items: list[Any] = []
        marks: dict[Key, Mark] = {}
        while not isinstance(event := self._next(), events.SequenceEndEvent):
            item, marks[len(items)] = self._node(event, depth)
            items.append(item)
        mark.children = marks
        return items

    def _mapping(self, mark: Mark, depth: int) -> dict[str, Any] | str:
        items: dict[str, Any] = {}
        marks: dict[Key, Mark] = {}
        merged, is_template = [], False
        while not isinstance(event := self._next(), events.MappingEndEvent):
            key, key_mark = self._node(event, depth)
            item, item_mark = self._node(self._next(), depth)
            if isinstance(key, dict | list):
                self._problem(mark, _QUOTE_TEMPLATE)
                is_template = True
                continue
            if isinstance(event, events.AliasEvent):
                name, (key_mark.line, key_mark.column) = str(key), _at(event)
            else:
                name = key if isinstance(key, str) else event.value
            if name == "<<":
                merged.append((item, item_mark))
            elif name in marks:
                first = f"{self._document.file}:{marks[name].key_line}:{marks[name].key_column}"
                self._problem(key_mark, f"duplicate key '{name}', first at {first}; remove or rename one")
            else:
                item_mark.key_line, item_mark.key_column = key_mark.line, key_mark.column
                items[name], marks[name] = item, item_mark
        for item, item_mark in merged:
            self._merge(items, marks, item, item_mark)
        mark.children = marks
        return "" if is_template else items

    def _merge(self, items: dict[str, Any], marks: dict[Key, Mark], value: Any, mark: Mark) -> None:
        if isinstance(value, list):
            for index, each in enumerate(value):
                self._merge(items, marks, each, mark.children[index])
        elif isinstance(value, dict):
            for name in [name for name in value if name not in items]:
                items[name], marks[name] = value[name], mark.children[name]
        else:
            self._problem(mark, "<< merges mappings only, as in <<: *defaults")

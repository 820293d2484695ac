"""What templates compute from a private value, such as a slice of it, which is then private too.

It is worked out apart from the request, and only in a trace that has something to mask, so other calls pay nothing.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from jinja2 import nodes

from agent_reach.config.expressions import FAILURES, Evaluate, Scope, Values, compile_node
from agent_reach.config.operations import ABSENT, as_text
from agent_reach.config.redaction import SHORT, Redactor, leaves

_WORD: Callable[[str], Any] = re.compile(r"[0-9A-Za-z]*").match


def derived(scope: Scope, values: Values, redacted: Redactor) -> list[str]:
    """From every template that was compiled in `scope`."""
    tracer = _Tracer(values, redacted)
    return [text for parts in scope.templates or () for value in tracer.in_text(parts) for text in leaves(value)]


@lru_cache(4096)
def _compiled(node: nodes.Node) -> Evaluate:
    return compile_node(node, Scope(frozenset(name.name for name in nodes.Output([node]).find_all(nodes.Name))))


def _taken_from(node: nodes.Node) -> nodes.Node | None:
    if isinstance(node, nodes.Filter):
        return node.node if node.name in ("default", "d", "first", "last", "pluck", "length") else None
    return node.node if isinstance(node, nodes.Getattr | nodes.Getitem) else None


@dataclass(frozen=True, slots=True)
class _Tracer:
    values: Values
    redacted: Redactor

    def in_text(self, parts: Sequence[str | nodes.Node]) -> Iterator[Any]:
        """A short value is masked only where it stands alone, so the word that it is joined into is given too."""
        for index, part in enumerate(parts):
            if isinstance(part, str) or not self._reads(part):
                continue
            yield from self._computed(part)
            if len(parts) > 1 and 0 < len(text := self._text(part)) < SHORT:
                before, after = ("".join(map(self._text, side)) for side in (parts[:index], parts[index + 1 :]))
                yield _WORD(before[::-1])[0][::-1] + text + _WORD(after)[0]

    def _computed(self, node: nodes.Node) -> Iterator[Any]:
        """Where values are only put side by side or chosen between, those that are not private stay legible."""
        match node:
            case nodes.Concat():
                yield from self.in_text(node.nodes)
            case nodes.List() | nodes.Tuple() | nodes.Dict() | nodes.Pair():
                for child in node.iter_child_nodes():
                    yield from self.in_text([child])
            case nodes.CondExpr() if isinstance(node.test, nodes.Name) or not self._reads(node.test):
                yield from self.in_text([(node.expr1 if self._value(node.test) else node.expr2) or ""])
            case _ if self._derives(node):
                yield self._value(node)

    def _reads(self, node: nodes.Node) -> bool:
        taken = isinstance(node, nodes.Name) or _taken_from(node) is not None
        return self._derives(node) or (taken and self.redacted.holds(self._value(node)))

    def _derives(self, node: nodes.Node) -> bool:
        if isinstance(node, nodes.Test) and node.name in ("defined", "undefined"):
            return False
        # A part of private text is private, but a member of a list or an object is so only by its own value.
        whole = _taken_from(node)
        members = whole if whole and not isinstance(self._value(whole), str) else None
        return any(self._derives(it) if it is members else self._reads(it) for it in node.iter_child_nodes())

    def _text(self, part: str | nodes.Node) -> str:
        value = part if isinstance(part, str) else self._value(part)
        return "" if value is None else as_text(value)

    def _value(self, node: nodes.Node) -> Any:
        try:
            value = _compiled(node)(self.values)
        except (*FAILURES, ArithmeticError):  # it reads a reply that has not come, or the call fails on it too
            return None
        return None if value is ABSENT else value

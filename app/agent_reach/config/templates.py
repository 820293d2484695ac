"""Values, text and conditions from YAML, compiled once.

Each `compile_*` notes its problems at `place` and still returns something callable, so that checking goes on.
What they return raises only TemplateError.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

from jinja2 import Environment, TemplateSyntaxError, nodes

from agent_reach.config.document import Place
from agent_reach.config.expressions import (
    FAILURES,
    Evaluate,
    ExpressionError,
    Scope,
    Values,
    compile_node,
    concatenate,
    present,
)
from agent_reach.config.operations import ABSENT, as_text, gather
from agent_reach.config.variables import Expanded
from agent_reach.errors import InvalidArguments

MAX_LENGTH = 100_000

# Only {{ }} is special: `{%` and `{#` are ordinary text in a request.
_JINJA = Environment(
    block_start_string="\0{%", comment_start_string="\0{#", keep_trailing_newline=True, optimized=False
)
_parse_shared = lru_cache(1024)(_JINJA.parse)  # configs repeat `{{ order_id }}`, and parsing is a quarter of a load
_SLOT = re.compile("\ue000([0-9]+)\ue001")


class TemplateError(InvalidArguments):
    """A template that cannot be filled in from this call's values."""


def compile_value(value: Any, scope: Scope, place: Place) -> Evaluate:
    """Any YAML data. A string that is one whole `{{ }}` keeps its type, and an absent one drops its key or item.
    If that string is all there is, the result is ABSENT."""
    if isinstance(value, dict):
        pairs = [(key, compile_value(item, scope, place / key)) for key, item in value.items()]
        for key in value:
            if "{{" in key:
                (place / key).problem("a key cannot be a template; only values can", at_key=True)
        return guarded(partial(gather, pairs), place)
    if isinstance(value, list | tuple):
        items = [compile_value(item, scope, place / index) for index, item in enumerate(value)]
        return guarded(lambda values: list(gather(enumerate(items), values).values()), place)
    if not isinstance(value, str):
        return lambda _: value
    with reporting(place):
        parts = _split(value)
        if len(parts) == 1 and isinstance(parts[0], nodes.Node):
            _note(parts, scope)
            return guarded(compile_node(parts[0], scope), place)
    return compile_text(value, scope, place)


def compile_text(source: str, scope: Scope, place: Place) -> Callable[[Values], str]:
    parts = compile_parts(source, scope, place)
    if all(isinstance(part, str) for part in parts):
        text = "".join(map(str, parts))
        return lambda _: text
    return guarded(concatenate([_constant(part) if isinstance(part, str) else part for part in parts]), place)


def compile_parts(source: str, scope: Scope, place: Place) -> list[str | Callable[[Values], str]]:
    """Literal text and expressions in order, for a place that escapes only what the expressions give."""
    parts: list[str | Callable[[Values], str]] = []
    with reporting(place):
        _note(written := _split(source), scope)
        for part in written:
            with reporting(place):
                parts.append(part if isinstance(part, str) else guarded(in_text(part, scope), place))
    return parts


def compile_expression(source: str, scope: Scope, place: Place) -> Evaluate:
    """A bare expression, as in `when` and `from`. The result may be ABSENT, which is false."""
    with reporting(place):
        return guarded(compile_node(_bare(source), scope), place)
    return _constant(ABSENT)


def names_in(source: str) -> set[str]:
    """The names that a bare expression reads; none if it does not parse."""
    try:
        return {name.name for name in nodes.Output([_bare(source)]).find_all(nodes.Name)}
    except TemplateSyntaxError, ExpressionError, RecursionError:
        return set()


def literal(text: str) -> str:
    """Spell `text` for a template's place in a config file, so that it is read as neither template nor variable."""
    return re.sub(r"\{\{+", lambda match: f"{{{{ '{match[0]}' }}}}", text.replace("${", "$${"))


def _note(parts: list[Any], scope: Scope) -> None:
    if scope.templates is not None and (len(parts) > 1 or not all(isinstance(it, str | nodes.Name) for it in parts)):
        scope.templates.append(parts)


def _constant(value: Any) -> Evaluate:
    return lambda _: value


def in_text(node: nodes.Node, scope: Scope) -> Callable[[Values], str]:
    if isinstance(node, nodes.CondExpr) and node.expr2 is None:
        node = nodes.CondExpr(node.test, node.expr1, nodes.Const(""))
    evaluate = present(node, scope)
    return lambda values: as_text(evaluate(values))


def _bare(source: str) -> nodes.Node:
    if source.lstrip().startswith("{{"):
        parts = [part for part in _split(source) if not isinstance(part, str) or part.strip()]
    else:
        pieces = list(source.pieces) if isinstance(source, Expanded) else [source]
        pieces[0] = "{{ " + pieces[0]
        pieces[-1] += " }}"
        parts = _split(Expanded(pieces))
    if len(parts) != 1 or not isinstance(parts[0], nodes.Node):
        raise ExpressionError("write one expression, as in amount > 100")
    return parts[0]


def _split(source: str) -> list[Any]:
    """Literal strings and expression nodes. Variables are parsed as numbered slots, and filled in afterwards."""
    pieces = source.pieces if isinstance(source, Expanded) else (source,)
    if not any("{{" in piece for piece in pieces[::2]):
        return ["".join(pieces)]
    written = "".join(f"\ue000{index}\ue001" if index % 2 else piece for index, piece in enumerate(pieces))
    if len(written) > MAX_LENGTH or "\0" in written or any(_SLOT.search(piece) for piece in pieces[::2]):
        raise ExpressionError(f"a template holds at most {MAX_LENGTH:,} characters, and no control characters")

    def fill(text: str) -> str:
        return _SLOT.sub(lambda slot: pieces[int(slot[1])], text) if len(pieces) > 1 else text

    tree = _parse_shared(written) if len(pieces) == 1 and len(written) < 200 else _JINJA.parse(written)
    for constant in tree.find_all(nodes.Const) if len(pieces) > 1 else ():
        if isinstance(constant.value, str):
            constant.value = fill(constant.value)
    found = [node for output in tree.body for node in output.iter_child_nodes()]
    return [fill(node.data) if isinstance(node, nodes.TemplateData) else node for node in found]


@contextmanager
def reporting(place: Place) -> Iterator[None]:
    try:
        yield
    except ExpressionError as error:
        place.problem(str(error))
    except TemplateSyntaxError as error:
        if "\\ue000" in str(error.message):
            place.problem("inside an expression a variable is text: quote it, as in '${NAME}' or '${NAME}' | int")
        else:
            place.problem(f"not a valid expression: {error.message}")
    except RecursionError, ValueError:
        place.problem("the expression is too deeply nested, or holds too long a number")


def guarded(evaluate: Evaluate, place: Place) -> Evaluate:
    name = ".".join(map(str, place.path[-2:]))

    def checked(values: Values) -> Any:
        try:
            return evaluate(values)
        except FAILURES as error:
            raise TemplateError(f"Cannot work out {name}: {error}.") from None
        except ArithmeticError:
            raise TemplateError(f"Cannot work out {name}: division by zero, or a number out of range.") from None

    return checked

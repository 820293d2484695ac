"""JMESPath, which picks from replies."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions
from jmespath.visitor import TreeInterpreter

from agent_reach.config.document import Place
from agent_reach.config.problems import suggest
from agent_reach.errors import BackendError

Pick = Callable[[Any], Any]

_FUNCTIONS = frozenset(Functions.FUNCTION_TABLE)
_INTERPRETER = TreeInterpreter()  # `search` would build one each time, which costs more than a short pick
_MAX_COPIES = 1000
_SIDE_BY_SIDE = {"multi_select_list", "multi_select_dict", "function_expression"}
_ONE_OF = {"or_expression", "and_expression", "comparator"}


def compile_pick(source: str, place: Place) -> Pick:
    """What comes back raises only BackendError."""
    try:
        tree = jmespath.compile(source).parsed
        find = _compile(tree)
        _check_functions(tree, place)
        if _copies(tree) > _MAX_COPIES:
            place.problem(f"this could copy the reply over {_MAX_COPIES:,} times; pick in fewer steps")
    except (JMESPathError, RecursionError) as error:
        reason = str(error).splitlines()[0].removesuffix(", for expression:").rstrip(":")
        place.problem(f'not valid JMESPath ({reason}); put a key with unusual characters in quotes, as in "a-b"')
        return lambda _: None

    def pick(reply: Any) -> Any:
        try:
            return find(reply)
        except JMESPathError, TypeError, RecursionError:
            # The library's message quotes the reply, which may hold what the pick was meant to leave out.
            raise BackendError(f"The reply does not have the shape that `{source}` expects.") from None

    return pick


def _compile(node: Any) -> Pick:
    """Keys and the dots between them are looked up directly, since a stream picks from every event."""
    if node["type"] == "field":
        key = node["value"]
        return lambda value: value.get(key) if isinstance(value, dict) else None
    if node["type"] not in ("subexpression", "index_expression"):
        return partial(_INTERPRETER.visit, node)
    steps = [_compile(child) for child in node["children"]]

    def follow(value: Any) -> Any:
        for step in steps:
            value = step(value)
        return value

    return follow


def _copies(node: Any) -> int:
    """`[@, @] | [@, @]` doubles the reply at each step."""
    if not isinstance(node, dict):
        return 1
    counts = [_copies(child) for child in node["children"]] or [1]
    if node["type"] == "function_expression" and node["value"] == "map":
        return math.prod(counts)
    return (
        sum(counts) if node["type"] in _SIDE_BY_SIDE else max(counts) if node["type"] in _ONE_OF else math.prod(counts)
    )


def _check_functions(node: Any, place: Place) -> None:
    if not isinstance(node, dict):
        return
    if node["type"] == "function_expression" and node["value"] not in _FUNCTIONS:
        place.problem(f"unknown JMESPath function '{node['value']}'; {suggest(node['value'], _FUNCTIONS)}")
    for child in node["children"]:
        _check_functions(child, place)

"""The operators, filters and tests that expressions may use. Each is bounded in what it can produce."""

import operator
import re
from collections.abc import Callable, Iterable
from decimal import ROUND_HALF_UP, Decimal
from functools import reduce
from typing import Any, Final

from agent_reach.jsonio import dumps, dumps_text

MAX_OUTPUT = 16 * 1024 * 1024
_MAX_DATA = 4 * MAX_OUTPUT  # above the largest request, whose arguments may all be passed on
_MAX_NUMBER = 10**100
_NUMERAL = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]{1,99})?")
_SORTS = {str: "text", bool: "true or false", list: "a list", dict: "an object", type(None): "null"}


class _Absent:
    """An optional argument that was left out, or a key that is not there."""

    def __bool__(self) -> bool:
        return False

    def __repr__(self) -> str:
        return "ABSENT"


ABSENT: Final = _Absent()


def as_text(value: Any) -> str:
    """How a value is spelt in a path, query, header or sentence: as JSON spells it, but with text bare."""
    if isinstance(value, str):
        return value
    return str(value) if _is_number(value) else dumps_text(value)


def check_size(size: int, limit: int = MAX_OUTPUT) -> None:
    if size > limit:
        raise ValueError(f"the result is over the limit of {limit >> 20} MB")


def gather(pairs: Iterable[tuple[Any, Callable[[Any], Any]]], values: Any) -> dict[Any, Any]:
    """Evaluate the members of an object or list, less absent ones. Repeating a value cannot make it huge."""
    found, size = {}, 0
    for key, evaluate in pairs:
        if (value := evaluate(values)) is not ABSENT:
            found[key] = value
            if isinstance(value, str | list | dict):
                check_size(size := size + len(value if isinstance(value, str) else dumps(value)), _MAX_DATA)
    return found


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _sort(value: Any) -> str:
    return "a number" if _is_number(value) else _SORTS.get(type(value), "text")


def _decimal(value: Any) -> Decimal:
    if not _is_number(value):
        raise ValueError(f"arithmetic needs numbers, not {_sort(value)}")
    return Decimal(str(value))


def _bounded(number: Any) -> Any:
    if not abs(number) < _MAX_NUMBER:
        raise ValueError("the number is too large")
    return number


def _arithmetic(apply: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """In decimal, so that 19.99 * 100 is 1999."""

    def calculate(left: Any, right: Any) -> Any:
        if type(left) is int and type(right) is int:
            return _bounded(apply(left, right))
        return float(_bounded(apply(_decimal(left), _decimal(right))))

    return calculate


def _floor_divide(left: Any, right: Any) -> Any:
    """Decimal rounds towards zero where integers round down, and -7.0 must give what -7 does."""
    quotient, rest = divmod(left, right)
    return quotient - 1 if rest and (rest < 0) != (right < 0) else quotient


def _equal(left: Any, right: Any) -> bool:
    """7 equals "7", as in coercion, or a deny rule on an id would quietly never hold. 1 does not equal true."""
    if isinstance(left, str) != isinstance(right, str):
        text, other = (left, right) if isinstance(left, str) else (right, left)
        return _is_number(other) and bool(_NUMERAL.fullmatch(text)) and Decimal(text) == _decimal(other)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_equal, left, right, strict=True))
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_equal(item, right[key]) for key, item in left.items())
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def _ordered(holds: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def compare(left: Any, right: Any) -> Any:
        if (_is_number(left) and _is_number(right)) or (isinstance(left, str) and isinstance(right, str)):
            return holds(left, right)
        raise ValueError(f"{_sort(left)} cannot be compared with {_sort(right)}; `| float` makes a number of text")

    return compare


def _among(item: Any, items: Any) -> bool:
    if isinstance(items, list):
        return any(_equal(item, each) for each in items)
    if not isinstance(items, str | dict):
        raise ValueError(f"`in` needs a list, an object or text, not {_sort(items)}")
    return as_text(item) in items


def _list(items: Any) -> list[Any]:
    """Or a filter would take text for a list of its letters."""
    if not isinstance(items, list):
        raise ValueError(f"this filter needs a list, not {_sort(items)}")
    return items


_add_numbers = _arithmetic(operator.add)


def _add(left: Any, right: Any) -> Any:
    if isinstance(left, str | list) and isinstance(right, str | list):
        check_size(len(left) + len(right))
        return operator.add(left, right)
    return _add_numbers(left, right)


def _number(value: Any) -> Decimal:
    try:
        number = Decimal(value.strip()) if isinstance(value, str) else _decimal(value)
    except ArithmeticError:
        raise ValueError("the text is not a number") from None
    _bounded(number)
    return number


def _round(value: Any, precision: int = 0) -> float | int:
    if type(value) is int and precision >= 0:
        return value
    rounded = _decimal(value).quantize(Decimal(1).scaleb(-precision), ROUND_HALF_UP)
    return float(rounded) if precision > 0 else int(rounded)


def _join(items: list[Any], separator: str = "") -> str:
    parts = [as_text(item) for item in _list(items)]
    check_size(sum(map(len, parts)) + len(separator) * len(parts))
    return separator.join(parts)


def _replace(value: Any, old: str, new: str) -> str:
    text = as_text(value)
    check_size(len(text) + text.count(old) * len(new))
    return text.replace(old, new)


def _tojson(value: Any) -> str:
    text = dumps_text(value)
    check_size(len(text))
    return text


def _sum(items: list[Any]) -> Any:
    return reduce(_add_numbers, _list(items), 0)


BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": _add,
    "-": _arithmetic(operator.sub),
    "*": _arithmetic(operator.mul),
    "/": _arithmetic(operator.truediv),
    "//": _arithmetic(_floor_divide),
    "%": _arithmetic(lambda left, right: left - right * _floor_divide(left, right)),
}
COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "eq": _equal,
    "ne": lambda left, right: not _equal(left, right),
    "gt": _ordered(operator.gt),
    "gteq": _ordered(operator.ge),
    "lt": _ordered(operator.lt),
    "lteq": _ordered(operator.le),
    "in": _among,
    "notin": lambda item, items: not _among(item, items),
}
FILTERS: dict[str, Callable[..., Any]] = {
    "abs": lambda value: abs(_add_numbers(value, 0)),
    "first": lambda items: items[0] if items else ABSENT,
    "float": lambda value: float(_number(value)),
    "int": lambda value: int(_number(value)),
    "join": _join,
    "last": lambda items: items[-1] if items else ABSENT,
    "length": lambda value: len(value),
    "lower": lambda value: as_text(value).lower(),
    "max": lambda items: max(_list(items)),
    "min": lambda items: min(_list(items)),
    "pluck": lambda items, key: [item[key] for item in items],
    "replace": _replace,
    "round": _round,
    "split": lambda value, separator=None: as_text(value).split(separator),
    "string": as_text,
    "sum": _sum,
    "tojson": _tojson,
    "trim": lambda value: as_text(value).strip(),
    "upper": lambda value: as_text(value).upper(),
}
TESTS: dict[str, Callable[..., bool]] = {
    "none": lambda value: value is None,
    "string": lambda value: isinstance(value, str),
    "number": _is_number,
    "mapping": lambda value: isinstance(value, dict),
    "startingwith": lambda value, start: as_text(value).startswith(start),
    "endingwith": lambda value, end: as_text(value).endswith(end),
}

"""Lossless coercion: "3" becomes 3 where a number is wanted, but "007" and 1.5 never become integers."""

import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

from agent_reach.capabilities.schemas import types_of
from agent_reach.jsonio import loads

Coerce = Callable[[Any], Any]

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,99})\.[0-9]{1,99}")
_MAX_DEPTH = 32  # JSON inside text has not met the limit on a request's nesting
_BOOLEANS = {"true": True, "false": False}


def coercer(schema: Any) -> Coerce:
    """What cannot be coerced comes back as it is, for the validator to refuse."""
    if not (types := frozenset(types_of(schema))):
        return _unchanged
    declared = schema.get("properties")
    properties = {name: coercer(inner) for name, inner in declared.items()} if isinstance(declared, dict) else {}
    return _coercer(types, coercer(schema.get("items")), tuple(properties.items()))


def _unchanged(value: Any) -> Any:
    return value


@lru_cache(1024)  # most arguments have one of a few shapes
def _coercer(types: frozenset[str], items: Coerce, members: tuple[tuple[str, Coerce], ...]) -> Coerce:
    properties = dict(members)
    as_given = {kind for kind, name in ((str, "string"), (int, "integer"), (int, "number")) if name in types}

    def coerce(value: Any) -> Any:
        if type(value) in as_given:
            return value
        if type(value) is str:
            value = _from_text(value, types)
        if type(value) is float and "integer" in types and value.is_integer() and abs(value) < 2**53:
            return int(value)
        # Not a float: its spelling, such as 1.10, was lost when the JSON was parsed.
        if type(value) is int and "string" in types and types.isdisjoint(("integer", "number")):
            return str(value)
        if type(value) is list:
            return [items(item) for item in value]
        if type(value) is dict and properties:
            return {key: properties[key](item) if key in properties else item for key, item in value.items()}
        return value

    return coerce


def _from_text(text: str, types: frozenset[str]) -> Any:
    if not types.isdisjoint(("integer", "number")):
        if _INTEGER.fullmatch(text):
            return int(text)
        if _DECIMAL.fullmatch(text) and Decimal(repr(float(text))) == Decimal(text):
            return float(text)
    if "boolean" in types and text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    if ("array" in types and text.startswith("[")) or ("object" in types and text.startswith("{")):
        with suppress(ValueError):
            return loads(text, _MAX_DEPTH)
    return text

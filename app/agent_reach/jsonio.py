"""JSON in and out. msgspec, because orjson turns an integer above 64 bits into a float."""

import gc
from typing import Any

import msgspec

REPLY_DEPTH = 200
"""For what a backend or a model sends."""


def _plain(value: Any) -> Any:
    """The config loader's scalars are subclasses of float and str, which msgspec does not take."""
    if isinstance(value, float):
        return float(value)
    if isinstance(value, str):
        return "".join(value)
    raise TypeError(f"{type(value).__name__} is not JSON")


dumps = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number").encode
canonical = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number", order="sorted").encode
_decode = msgspec.json.Decoder().decode


def dumps_text(value: Any) -> str:
    return dumps(value).decode()


class TooDeep(ValueError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"it is nested more than {limit} levels deep")


def loads(data: bytes | str, depth: int = 1000) -> Any:
    """Raises ValueError, whatever is wrong with the input.

    The decoder goes as deep as the C stack lets it, which is far deeper than the code that walks its result can.
    """
    try:
        value = _decode(data)
    except RecursionError:
        raise TooDeep(depth) from None
    if len(data) > 2 * depth and deeper_than(value, depth):
        raise TooDeep(depth)
    return value


def deeper_than(value: Any, limit: int) -> bool:
    """For decoded JSON, where all that an object refers to is its members. The collector lists those in C."""
    level = [value]
    for _ in range(limit):
        if not (level := gc.get_referents(*level)):
            return False
    return any(isinstance(each, dict | list) for each in level)

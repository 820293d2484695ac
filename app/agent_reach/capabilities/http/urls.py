"""Paths, queries and forms. What an expression gives is always escaped, so it stays inside its own place."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal
from urllib.parse import quote

from agent_reach.config.document import Place
from agent_reach.config.expressions import Scope, Values
from agent_reach.config.operations import as_text
from agent_reach.config.templates import compile_parts
from agent_reach.errors import InvalidArguments
from agent_reach.jsonio import dumps_text

Style = Literal["repeat", "comma", "space", "pipe", "tab", "brackets", "deep", "spread", "json"]

PATH_SIGNS = "/%:@!$&'()*+,;="
"""Left as they are in the fixed text of a path."""
_DELIMITERS = {"comma": ",", "space": " ", "pipe": "|", "tab": "\t"}
_UNRESERVED = re.compile(r"[A-Za-z0-9_.~-]*").fullmatch
# As Express, Rails and Flask write a route. Unless it names an argument, it may be the real path.
_SLOT = re.compile(r"(?:^|/)(?::|<(?:\w+:)?)(\w+)>?(?=[/.]|\Z)")
# Clients and servers collapse these even when they are encoded.
_DOT_SEGMENT = re.compile(r"/(\.|%2e){1,2}(/|\Z)", re.IGNORECASE)


def escape(text: str) -> str:
    return text if _UNRESERVED(text) else quote(text, safe="")


def compile_path(source: str, scope: Scope, place: Place) -> Callable[[Values], str]:
    parts = compile_parts(source, scope, place)
    written = "".join(part if isinstance(part, str) else "x" for part in parts)
    if re.match(r"https?://", written):
        place.problem("the path is added to base_url, so leave the scheme and host out of it")
    elif "?" in written or "#" in written:
        place.problem("a path cannot hold ? or #; put parameters under `query`, as in query: {lang: en}")
    elif _DOT_SEGMENT.search(f"/{written}"):
        place.problem("a path cannot hold . or .. segments; shorten base_url instead")
    elif slots := re.findall(r"\{(\w+)\}", written) or [it for it in _SLOT.findall(written) if it in scope.names]:
        place.problem(f"write an argument with double braces, as in {{{{ {slots[0]} }}}}")
    if written and not written.startswith("/"):
        parts.insert(0, "/")
    parts = [quote(part, safe=PATH_SIGNS) if isinstance(part, str) else part for part in parts]

    def build(values: Values) -> str:
        path = "".join([part if isinstance(part, str) else _segment(part(values)) for part in parts])
        if _DOT_SEGMENT.search(path):
            raise InvalidArguments("The arguments would make '.' or '..' a segment of the path.")
        return path

    return build


def _segment(text: str) -> str:
    if text in ("", ".", ".."):
        raise InvalidArguments(f"An argument that goes in the path cannot be {repr(text) if text else 'empty'}.")
    return escape(text)


def encode_pairs(fields: Mapping[str, Any], styles: Mapping[str, Style], reserved: frozenset[str]) -> str:
    """A query or a form. `reserved` holds the names that the file declares, which a spread object may not take."""
    return "&".join(
        [pair for name, value in fields.items() for pair in _pairs(name, value, styles.get(name), reserved)]
    )


def _pairs(name: str, value: Any, style: Style | None, reserved: frozenset[str]) -> Iterator[str]:
    if value is None:
        return
    if style == "json" or not isinstance(value, list | dict):
        yield f"{escape(name)}={escape(dumps_text(value) if style == 'json' else as_text(value))}"
    elif style in _DELIMITERS:
        items = [each for pair in value.items() for each in pair] if isinstance(value, dict) else value
        if items:
            yield f"{escape(name)}={_delimited(name, [as_text(item) for item in items], _DELIMITERS[style])}"
    elif isinstance(value, dict):
        for key, item in value.items():
            if "[" in key or "]" in key or (style == "spread" and key != name and key in reserved):
                raise InvalidArguments(f"'{key}' cannot be a key of {name}.")
            if style == "spread":
                yield from _pairs(key, item, "repeat", reserved)
            else:
                yield from _pairs(f"{name}[{key}]", item, "brackets" if style == "brackets" else "deep", reserved)
    else:
        for index, item in enumerate(value):
            if style == "deep":
                yield from _pairs(f"{name}[{index}]", item, style, reserved)
            elif style == "brackets":
                yield from _pairs(f"{name}[]", item, style, reserved)
            elif item is not None:
                yield f"{escape(name)}={escape(as_text(item))}"


def _delimited(name: str, items: list[str], delimiter: str) -> str:
    if delimiter == ",":
        return ",".join(map(escape, items))
    # These delimiters are themselves escaped, so a server could not tell one inside an item from one between two.
    if any(delimiter in item for item in items):
        raise InvalidArguments(f"An item of {name} cannot hold {delimiter!r}, which separates the items.")
    return escape(delimiter.join(items))

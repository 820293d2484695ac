"""Keep secrets out of records, logs, results and errors, even when a backend echoes them."""

import html
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from pydantic import BaseModel, SecretStr

from agent_reach.jsonio import dumps

MASK = "***"
MIN_LENGTH = 6
"""A shorter value would match ordinary text, and masking it would corrupt results."""

_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
# These hold a secret's word but name no secret, and masking their values would corrupt results.
_HARMLESS = re.compile(r"(project|issue|space|sort|partition)[_-]?key|(mon|tur|hoc|don|hot)key|(by|com)pass")
_SECRET_NAME = re.compile(
    r"(key|token|secret|pass(wd|word|phrase|code)?|pwd|credentials?|auth|authorization|bearer|cookie|signature"
    r"|(?<=[_-])pat)(?![a-z])"
    r"(?![_-](url|uri|host|endpoint|id|header|name|user|username|realm|region|scope|type|mode|prefix|file)(?![a-z]))"
)
# Under `key`, `token` or `signature`, plain words are seldom a credential. Under these they are one.
_SURELY = re.compile(r"(?i)(pass(wd|word|phrase|code)|pwd|secret|(api|access|auth|private|secret)[_-]?(key|token))$")
_WORD = r"(?:[A-Z]?[a-z]{1,15}(?:[A-Z][a-z]{2,15}){0,3}|[A-Z]{1,12}|v?[0-9]{1,4})"
_WORDS = re.compile(rf"{_WORD}(?:[ ./:_-]{_WORD}){{0,5}}|<.*>")
_USERINFO = re.compile(r"://(?:[^/?#:@\s]*:([^/?#\s]+)|([^/?#:@\s]+))@")
_PAIRS = re.compile(
    r"""(?:^|[?&;])([\w.-]{1,64})=([^&#;\s"']+)|(?<![\w-])([\w-]{1,64})["']? ?[:=] ?["']([^"'\n]{1,4096})["']"""
)
"""As in a query, and as in JSON, GraphQL or SQL that is written as text."""
_NOT_SENT = frozenset({"description", "output", "tests", "response", "styles", "roles", "capabilities"})
"""Fields of a spec in which `password: string` names something, and gives no password."""


@lru_cache(4096)
def looks_secret(name: str) -> bool:
    """For the name of a variable, header or parameter."""
    return bool(_SECRET_NAME.search(_HARMLESS.sub("", _HUMP.sub("_", name).lower())))


def secrets_in(value: Any, name: str = "") -> Iterator[str]:
    """Every `SecretStr` in a spec, and the credentials that can be recognised in the data and text that it sends."""
    if isinstance(value, str | int):
        yield from _typed(name, str(value))
    elif isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from secrets_in(item, name if key == "#text" or name == "cookie" else str(key))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from secrets_in(item, name)
    elif isinstance(value, BaseModel):
        for field, item in value.__dict__.items():
            if field == "input" and isinstance(item, dict):
                yield from secrets_in({key: each.get("value") for key, each in item.items() if isinstance(each, dict)})
            elif item and field not in _NOT_SENT:
                yield from secrets_in(item, "cookie" if field == "cookies" else "")


def _typed(name: str, text: str) -> Iterator[str]:
    if len(text) < MIN_LENGTH:
        return
    found = [(name, text.removeprefix("Bearer ").removeprefix("Basic "))] if name else []
    if "=" in text or ":" in text:
        found += [("password", password) if password else ("token", user) for password, user in _USERINFO.findall(text)]
        found += [(pair[0] or pair[2], pair[1] or pair[3]) for pair in _PAIRS.findall(text)]
    for key, value in found:
        if "{{" not in value and looks_secret(key) and (_SURELY.search(key) or not _WORDS.fullmatch(value)):
            yield from (value, unquote(value))


def spellings(secret: str) -> set[bytes]:
    escaped = json.dumps(secret)[1:-1]
    in_json = {dumps(secret).decode()[1:-1], escaped, escaped.replace("/", "\\/")}
    in_json |= {dumps(each).decode()[1:-1] for each in in_json}  # a tool call's arguments are JSON inside JSON
    in_markup = {html.escape(secret), html.escape(secret, quote=False)}
    in_urls = {quote(secret, safe=""), quote(secret), quote_plus(secret)}
    return {each.encode() for each in {secret} | in_urls | in_json | in_markup}


class Masker:
    def __init__(self, secrets: Iterable[str] = (), *, min_length: int = MIN_LENGTH) -> None:
        self._min_length = min_length
        self.secrets: set[str] = set()
        self._needles: list[bytes] = []
        self.add(*secrets)

    def __bool__(self) -> bool:
        return bool(self._needles)

    def add(self, *secrets: str) -> None:
        self._keep(self.secrets | {secret for secret in secrets if len(secret) >= self._min_length})

    def discard(self, secret: str) -> None:
        """For a token that has expired, so that the list stays short."""
        self._keep(self.secrets - {secret})

    def _keep(self, secrets: set[str]) -> None:
        if secrets != self.secrets:
            self.secrets = secrets
            # Longest first, or a secret that contains another would be left half visible.
            needles = {spelling for secret in secrets for spelling in self._spell(secret)}
            self._needles = sorted(needles, key=len, reverse=True)

    def _spell(self, secret: str) -> set[bytes]:
        return spellings(secret)

    def raw(self, content: bytes) -> bytes:
        for needle in self._needles:
            content = content.replace(needle, b"***")
        return content

    def text(self, text: str) -> str:
        return self.raw(text.encode(errors="replace")).decode() if self._needles else text

    def data(self, value: Any) -> Any:
        """Mask JSON data. Clean data, the usual case, comes back as the same object."""
        if not self._needles:
            return value
        encoded = dumps(value)
        return self._walk(value) if any(needle in encoded for needle in self._needles) else value

    def _walk(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._walk(key): self._walk(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._walk(item) for item in value]
        if isinstance(value, str):
            return self.text(value)
        return MASK if str(value) in self.secrets else value

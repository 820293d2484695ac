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
# What is typed under such a name is a credential surely, or unless it is words or a number, or only if it is random.
_SURELY = re.compile(r"(pass(wd|word|phrase|code)|pwd|secret|(api|access|auth|private|secret)[_-]?(key|token))$")
_SWITCH = re.compile(r"(is|has|use|needs?|requires?|force|reset|change|send|show|include)[_-]")
_LIKELY = re.compile(
    r"(token|auth|authorization|bearer|credentials?|pass|pat|cookie|session|sess(ion)?[_-]?id|sid"
    r"|(app|client|consumer|encryption|licen[cs]e|master|signing|subscription)[_-]?key)$"
)
_RANDOM = re.compile(r"[0-9][A-Za-z].{0,64}[0-9][A-Za-z]|[0-9A-Za-z]{20}|^[spr]k[_-]|secret")
_WORD = r"(?:[A-Z]?[a-z]{1,15}(?:[A-Z][a-z]{2,15}){0,3}|[A-Z]{1,12}|v?[0-9]{1,4})"
_WORDS = re.compile(rf"{_WORD}(?:[ ./:_-]{_WORD}){{0,5}}|<.*>|[0-9]{{1,11}}")
_USERINFO = re.compile(r"://(?:[^/?#:@\s]*:([^/?#\s]+)|([^/?#:@\s]+))@")
_PAIRS = re.compile(
    r"""(?:^|[?&;])([\w.-]{1,64})=([^&#;\s"']+)|(?<![\w-])([\w-]{1,64})["']? ?[:=] ?["']([^"'\n]{1,4096})["']"""
)
"""As in a query, and as in JSON, GraphQL or SQL that is written as text."""
_NOT_SENT = frozenset({"description", "output", "tests", "response", "styles", "roles", "capabilities"})
"""Fields of a spec in which `password: string` names something, and gives no password."""


class _Guess(str):
    """Text that looks like a credential, though nothing declares it one."""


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
            yield from secrets_in(item, name if key == "#text" else f"cookie {key}" if name == "cookie" else str(key))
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
        if "{{" not in value and looks_secret(key) and _is_credential(key, value):
            yield from (_Guess(value), _Guess(unquote(value)))


def _is_credential(name: str, value: str) -> bool:
    """A wrong yes would blank that value in every result, so `token_limit: 100000` and `key: SKU-104233` get a no."""
    name = _HUMP.sub("_", name).lower()
    if (surely := _SURELY.search(name)) and not _SWITCH.match(name):
        return True
    if _WORDS.fullmatch(value) or name.endswith("address"):
        return False
    return bool(surely or _LIKELY.search(name) or (len(value) >= 12 and " " not in value and _RANDOM.search(value)))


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
        self._guessed: set[str] = set()
        self._spelt: dict[str, set[bytes]] = {}
        self._needles: list[bytes] = []
        self.add(*secrets)

    def __bool__(self) -> bool:
        return bool(self._needles)

    def add(self, *secrets: str) -> None:
        self._guessed |= {secret for secret in secrets if isinstance(secret, _Guess)} - self.secrets
        self._guessed -= {secret for secret in secrets if not isinstance(secret, _Guess)}
        self._keep(self.secrets | {str(secret) for secret in secrets if len(secret) >= self._min_length})

    def declared(self) -> Masker:
        """Without the guesses, for what must not change when they do, such as the fingerprint of a parked call."""
        return Masker(self.secrets - self._guessed) if self._guessed else self

    def discard(self, secret: str) -> None:
        """For a token that has expired, so that the list stays short."""
        self._keep(self.secrets - {secret})

    def _keep(self, secrets: set[str]) -> None:
        if secrets != self.secrets:
            self.secrets = secrets
            self._spelt = {secret: self._spelt.get(secret) or self._spell(secret) for secret in secrets}
            # Longest first, or a secret that contains another would be left half visible.
            self._needles = sorted(set().union(*self._spelt.values()), key=len, reverse=True)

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

"""Masking the values of `redact` arguments. Unlike secrets, they come from callers, and can be short or numbers."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from agent_reach.config.operations import as_text
from agent_reach.config.secrets import MASK, MIN_LENGTH, Masker, spellings
from agent_reach.jsonio import dumps

SHORT = 3
"""Below this many bytes, a value is masked only where it stands alone."""
_LONG = 256
"""Past this it is a document, which nobody tidies, and not a number or a name."""
_ALONE = rb"(?:(?<![0-9A-Za-z])|(?<=%%[0-9A-F]{2})|(?<=\\[nrt]))(?<![0-9]\.)(?:%s)(?![0-9A-Za-z]|\.[0-9]*[1-9])"


def leaves(value: Any) -> Iterator[str]:
    """The text and numbers in JSON data."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif value is not None and not isinstance(value, bool):
        yield as_text(value)


def forms(value: str) -> set[str]:
    """As it was given, and as a template or a backend is likely to tidy it."""
    if not MIN_LENGTH <= len(value) <= _LONG:
        bare = {value, value.removesuffix(".0")}
        return {each for each in bare if len(each.encode()) >= SHORT or any(map(str.isalnum, each))}
    tidied = {value, "".join(value.split()), value.removesuffix(".0")} - {""}
    return {form for each in tidied for form in (each, each.upper(), each.lower())}


class Redactor(Masker):
    def __init__(self, values: Iterable[str] = ()) -> None:
        self._short: re.Pattern[bytes] | None = None
        super().__init__(values, min_length=1)

    def __bool__(self) -> bool:
        return bool(self.secrets)

    def _keep(self, secrets: set[str]) -> None:
        short = {each for each in secrets if len(each.encode()) < SHORT}
        super()._keep(secrets - short)
        self.secrets = secrets
        if short:
            spelt = sorted({spelling for each in short for spelling in spellings(each)}, key=len, reverse=True)
            self._short = re.compile(_ALONE % b"|".join(map(re.escape, spelt)))

    def _spell(self, secret: str) -> set[bytes]:
        """A file comes as base64 and is sent decoded, and the other way round."""
        found = spellings(secret)
        if len(secret) >= MIN_LENGTH:
            found.add(b64encode(secret.encode()))
            with suppress(ValueError):
                if len(decoded := b64decode("".join(secret.split()), validate=True)) > SHORT:
                    found.add(decoded)
        return found

    def holds(self, value: Any) -> bool:
        """Whether there is one of the values in this JSON data. A short one must be a whole text or number."""
        encoded = dumps(value)
        return Masker.raw(self, encoded) != encoded or any(text in self.secrets for text in leaves(value))

    def raw(self, content: bytes) -> bytes:
        content = super().raw(content)
        return self._short.sub(MASK.encode(), content) if self._short else content

    def text(self, text: str) -> str:
        return self.raw(text.encode(errors="replace")).decode(errors="replace")

    def data(self, value: Any) -> Any:
        encoded = dumps(value)
        return value if self.raw(encoded) == encoded else self._walk(value)

    def _walk(self, value: Any) -> Any:
        if isinstance(value, float) and str(value).removesuffix(".0") in self.secrets:
            return MASK
        return super()._walk(value)

"""`${NAME}` and `${NAME:-default}`, from the environment, `.env` or a secrets folder. `$${` is a literal `${`."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from stat import S_ISREG
from typing import Any, Self

from agent_reach.config.document import Document, Key, Place
from agent_reach.config.dotenv import Unreadable, read_dotenv
from agent_reach.config.problems import Problem
from agent_reach.config.secrets import looks_secret
from agent_reach.errors import SetupError

_REFERENCE = re.compile(r"\$\$\{|\$\{(?!\{)(?:([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\})?")
_UNBRACED = re.compile(r"(?:Bearer |Basic )?\$[A-Z][A-Z0-9_]+")
_URL_PASSWORD = re.compile(r"://[^/:@]*:([^/]+)@")
_NOT_UTF8 = re.compile("[\ud800-\udfff]")  # how Python passes on such bytes from the environment


class Expanded(str):
    """Text with variables filled in. `pieces` alternates what the author wrote with what variables gave,
    so that a variable's value is never compiled as a template."""

    pieces: tuple[str, ...]

    def __new__(cls, pieces: Sequence[str]) -> Self:
        text = super().__new__(cls, "".join(pieces))
        text.pieces = tuple(pieces)
        return text

    def __getnewargs__(self) -> tuple[Any, ...]:
        return (self.pieces,)


def read_variables(folder: Path | None, secrets_dir: Path | None) -> dict[str, str]:
    """The first that has a variable wins: the environment, the secrets folder, `.env` here, the config's `.env`."""
    values = read_dotenv((folder or Path()) / ".env") | read_dotenv(Path(".env"))
    try:
        for source in secrets_dir.iterdir() if secrets_dir else ():
            # Not `is_file`, which says no to a file that we may not look at, and so would let a default apply.
            with suppress(FileNotFoundError):
                if source.name.isidentifier() and S_ISREG(source.stat().st_mode):
                    values[source.name] = source.read_text("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise SetupError(f"{source} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise SetupError(f"cannot read variables from {error.filename}: {error.strerror}") from None
    return values | dict(os.environ)


@dataclass(slots=True)
class Usage:
    """What one file took from the variables."""

    values: dict[str, str | None] = field(default_factory=dict)
    secret: set[str] = field(default_factory=set)
    """Names of the variables whose name, or the key they are used under, marks them as credentials."""
    unset: dict[Problem, str] = field(default_factory=dict)
    """Each reference that had no value, with its variable. Whether that is an error is the loader's choice."""


def expand(document: Document, variables: Mapping[str, str], tenant: str | None, grant: Sequence[str] | None) -> Usage:
    """Replace `document.data` by a copy with variables filled in. The operator (`tenant=None`) may read any."""
    usage = Usage()

    def value_of(name: str, default: str | None, place: Place) -> str | None:
        if grant is None:
            return None
        if tenant and name.upper().startswith("REACH_"):
            message = f"variable {name} is one of the platform's own settings, which cannot be granted"
        elif tenant and not any(fnmatchcase(name, glob) for glob in grant):
            message = f"variable {name} is not granted; the operator can add it to `env` in tenants/{tenant}.yaml"
        elif _NOT_UTF8.search(variables.get(name, "")):
            message = f"variable {name} is not UTF-8 text; set it again"
        else:
            value = usage.values[name] = variables.get(name)
            if looks_secret(name) or looks_secret(str(place.path[-1:])):
                usage.secret.add(name)
                document.masker.add(value or "")
            document.masker.add(*_URL_PASSWORD.findall(value or ""))
            if isinstance(value, Unreadable):
                message = f"variable {name} has no value, since {value.advice}"
            elif value or default is not None:
                return value or default
            else:
                message = f"variable {name} is not set; set it in the environment, .env or the secrets folder"
            usage.unset[place.describe(message)] = name
            return None
        document.problems.append(place.describe(message))
        return None

    def fill(text: str, path: tuple[Key, ...]) -> str:
        place, pieces, end = Place(document, path), [""], 0
        if _UNBRACED.fullmatch(text) and looks_secret(str(path[-1:])):  # it would be sent, and masked, as it stands
            place.problem("a variable needs braces; write ${NAME}, not $NAME")
        for match in _REFERENCE.finditer(text):
            pieces[-1] += text[end : match.start()]
            end = match.end()
            if match[0] == "$${":
                pieces[-1] += "${"
            elif not match[1]:
                place.problem("write a variable as ${NAME} or ${NAME:-default}, and a literal ${ as $${")
                place.reject()
            else:
                if (value := value_of(match[1], match[2], place)) is None:
                    document.unresolved.add(place.path)
                pieces += ["unset" if value is None else value, ""]
        pieces[-1] += text[end:]
        return Expanded(pieces) if len(pieces) > 1 else pieces[0]

    document.data = _filled(document.data, (), fill)
    return usage


def _filled(value: Any, path: tuple[Key, ...], fill: Callable[[str, tuple[Key, ...]], str]) -> Any:
    """Not inside `expand`: a closure that calls itself is a cycle, which would keep old documents and secrets."""
    if isinstance(value, dict):
        return {key: _filled(item, (*path, key), fill) for key, item in value.items()}
    if isinstance(value, list):
        return [_filled(item, (*path, index), fill) for index, item in enumerate(value)]
    return fill(value, path) if isinstance(value, str) and "$" in value else value

"""A `.env` file. It may be a shell's or Compose's too, so a line that cannot be read fails only what needs it."""

import re
from pathlib import Path

from dotenv.parser import parse_stream

from agent_reach.errors import SetupError

_ASSIGNED = re.compile(r"(?m)^[ \t]*(?:[\w-]+ +){0,2}([A-Za-z_]\w*) *[=:]")


class Unreadable(str):
    """The value of a variable whose line cannot be read. It is empty, as an unset one is, but no default may apply."""

    advice: str


def read_dotenv(source: Path) -> dict[str, str]:
    try:
        with source.open(encoding="utf-8-sig") as stream:
            statements = list(parse_stream(stream))
    except FileNotFoundError, NotADirectoryError, IsADirectoryError:  # a virtual environment is often called .env
        return {}
    except UnicodeDecodeError:
        raise SetupError(f"{source} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise SetupError(f"cannot read variables from {source}: {error.strerror}") from None
    values: dict[str, str] = {}
    for name, value, (text, start), _ in statements:
        if name and value is not None:
            values[name] = value
        elif names := _ASSIGNED.findall(text):  # several, where a quote left open has taken the next lines along
            line, lost = start + text.removesuffix(text.lstrip()).count("\n"), Unreadable()
            lost.advice = f"{source}:{line}:1 cannot be read; write NAME=value, and close any quote around the value"
            values |= dict.fromkeys(names, lost)
    return values

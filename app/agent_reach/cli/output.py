"""Printing. Text from callers, backends and models must not drive the terminal."""

import re
from collections.abc import Sequence
from typing import Any

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def prose(text: str) -> str:
    """A model's words, with their lines and tabs."""
    return _CONTROLS.sub("", text)


def printable(value: Any) -> str:
    """On one line, with all that cannot be seen written out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in ("" if value is None else str(value)))


def print_json(data: Any) -> None:
    import msgspec

    from agent_reach.jsonio import dumps

    print(msgspec.json.format(dumps(data)).decode())


def print_table(heads: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    from rich.cells import cell_len

    lines = [heads, *([printable(value) for value in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print(
            "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)).rstrip()
        )

"""What a header from a config file may be called and may hold."""

import re

from agent_reach.config.document import Place

NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
FRAMING = frozenset({"host", "content-length", "transfer-encoding", "connection", "upgrade"})


def header_name(name: str, place: Place) -> str:
    """In lower case, as a Request has it."""
    if not NAME.fullmatch(name):
        place.problem(f"'{name}' is not a header name; use letters, digits and hyphens", at_key=True)
    elif name.lower() in FRAMING:
        place.problem(f"the {name} header is set from the request itself; remove it", at_key=True)
    return name.lower()


def check_value(value: str, place: Place) -> None:
    if CONTROL.search(value):
        place.problem("this holds a line break or a control character, so no header can carry it")


def check_key(key: str, place: Place) -> None:
    """A key is ASCII, so anything else came in when it was pasted."""
    if not (key.isascii() and key.isprintable()):
        place.problem("the key holds a line break or a character that is not ASCII; copy it again")

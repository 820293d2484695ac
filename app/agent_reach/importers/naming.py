"""Names, levels and descriptions for imported operations."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from agent_reach.capabilities.spec import Level

MAX_NAME = 64
MAX_DESCRIPTION = 1024

_RESERVED = frozenset(
    {"caller", "context", "result", "error", "and", "or", "not", "in", "is", "if", "else", "true", "false", "none"}
)
_SIGNS = str.maketrans({"<": "_lt", ">": "_gt", "=": "_eq", "!": "_not"})
_WORDS = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])[0-9]*|[A-Z]?[a-z]+[0-9]*|[0-9]+")
_DESTROYS = frozenset({"delete", "remove", "purge", "destroy", "erase", "wipe", "prune", "revoke", "terminate"})
_READS = frozenset(
    _WORDS.findall("check count describe fetch find get list lookup preview query read retrieve search show watch")
)
_CHANGES = _DESTROYS | frozenset(
    _WORDS.findall(
        "activate add approve cancel clear close confirm create deactivate disable enable execute insert login logout "
        "pay publish reboot refund reject reset restart run save send set shutdown start stop submit subscribe "
        "transfer trigger unsubscribe update upload"
    )
)


def words(text: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(_ascii(text))]


def _ascii(text: str) -> str:
    return "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))


def _marked(name: str, identity: str, room: int) -> str:
    mark = hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:6]
    return f"{name[: room - 7].rstrip('_')}_{mark}"


def capability_names(service: str, operations: Sequence[tuple[str, str]]) -> list[str]:
    """A name for each (title, identity). It depends on no other operation's position, so it survives a new import."""
    room = MAX_NAME - len(service) - 2
    names = ["_".join(words(title)) or "_".join(words(identity)) for title, identity in operations]
    names = [name if name[:1].isalpha() else f"op_{name}".rstrip("_") for name in names]
    # Tool names are also looked up with their separators removed.
    uses = Counter(name.replace("_", "") for name in names)
    return [
        name if len(name) <= room and uses[name.replace("_", "")] == 1 else _marked(name, identity, room)
        for name, (_, identity) in zip(names, operations, strict=True)
    ]


def argument_name(original: str) -> str:
    """The original if it is a usable name, and otherwise the nearest that is."""
    name = original
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        name = re.sub(r"[^A-Za-z0-9]+", "_", _ascii(name).translate(_SIGNS)).strip("_")
    if not name or len(name) > MAX_NAME:
        name = _marked(name or "arg", original, MAX_NAME - 4)
    if name[0].isdigit() or name.lower() in _RESERVED:
        name = f"arg_{name}"[:MAX_NAME]
    return name


class ArgumentNames:
    """Distinct names for one capability's arguments."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def take(self, original: str, where: str = "arg") -> str:
        """`where`, such as `body`, is put in front of a name that is taken."""
        name, clashes = argument_name(original), 0
        while name in self._taken:
            clashes += 1
            name = argument_name(f"{where}_{original}" + (f"_{clashes}" if clashes > 1 else ""))
        self._taken.add(name)
        return name


def cautious_level(title: str, *, safe: bool | None) -> Level:
    """`safe` is what the protocol claims, as GET does. Where it is silent, a title must plainly read."""
    found = words(title)
    clauses = [clause.split() for clause in re.split(" (?:and|or|then) ", " ".join(found))]
    if safe is None:
        safe = bool(_READS.intersection(found[:1])) and found[:2] not in (["check", "in"], ["check", "out"])
    # In getOrCreateUser, each clause has a verb. In getTermsAndRefunds, the second has only a noun.
    if safe and _reads(clauses[0]) and not any(_CHANGES.intersection(clause[:1]) for clause in clauses[1:]):
        return "read"
    return "destructive" if _DESTROYS.intersection(found) else "write"


def _reads(title: list[str]) -> bool:
    """The verb may follow a group's name, as in actions/get-workflow-run and Transfer_Get."""
    verb = next((word for word in title if word in _READS or word in _CHANGES), None)
    if verb in _READS or title[-1:] == ["get"]:
        return title[-1] not in _DESTROYS
    return not _CHANGES.intersection(title[:1] + title[-1:])


def prose(*texts: object) -> str:
    """Descriptions as one paragraph, of a length that every vendor takes."""
    parts = [part for text in texts if text and (part := re.sub(r"[\s\x00-\x1f]+", " ", str(text)).strip())]
    # A description often starts by repeating its summary.
    parts = [
        part for part, after in zip_longest(parts, parts[1:], fillvalue="") if not after.startswith(part.rstrip("."))
    ]
    text = " ".join([part if part[-1] in ".!?:。" else f"{part}." for part in parts[:-1]] + parts[-1:])
    return text if len(text) <= MAX_DESCRIPTION else text[: MAX_DESCRIPTION - 1] + "…"

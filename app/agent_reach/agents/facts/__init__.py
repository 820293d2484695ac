"""The fact check: an answer's figures and identifiers must be in its sources, and key fields must be in the answer."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from agent_reach.agents.facts.evidence import amounts, known, number, walk
from agent_reach.agents.facts.mentions import Fact, Mention, mentions
from agent_reach.agents.results import render

_MAX_LISTED = 20
_MAX_SHOWN = 80
_PLENTY = re.compile(
    r"\b(?:plenty|lots|loads|tons|(?<!thanks )a lot|dozens|hundreds|thousands)\b(?! of (?:time|luck))"
    r"|\b(?:ample|abundant|plentiful|well stocked|fully stocked)\b"
    r"|充足|充裕|很多|大量|管够|[十百千]几|几[十百千]|上[百千]"
)
_SOLD_OUT = re.compile(r"\b(?:out of stock|sold out|not in stock|none left)\b|缺货|无货|没货|售罄|卖完")
_NONE_LEFT = re.compile(rf"\b(?:no|none|nothing|unavailable)\b|没有|{_SOLD_OUT.pattern}")
_IN_STOCK = re.compile(r"(?<!not )(?<!n.t )(?<!back )(?<!none )(?<!longer )\bin stock\b|(?<!没)有现?货")
_STOCK_KEY = re.compile(r"stock|quantity|qty|inventory|available|on_?hand|库存|数量", re.I)
_FAULTS = {
    "untraced": "{text} is in no tool result",
    "unstated": "the value of {field} is not stated",
    "no_answer": "the model only repeated a tool's result",
}


@dataclass(frozen=True, slots=True)
class Verdict:
    problems: list[dict[str, str]]
    sources: list[dict[str, Any]]
    """The values that the tools returned: the key fields first."""

    def to_json(self) -> dict[str, Any]:
        if not self.problems:
            return {"verdict": "verified"}
        return {"verdict": "unverified", "problems": self.problems, "sources": self.sources}

    def correction(self) -> str:
        """It has the user's authority, so it quotes nothing that a backend wrote."""
        return (
            f"Your answer was not sent: {self._faults()}. Write it again for the user, with figures and identifiers "
            "exactly as the tool results give them. Leave out, or look up, what they do not give."
        )

    def warning(self) -> str:
        values = ", ".join(f"{each['field']} = {render(each['value'])}" for each in self.sources)
        return f"[Unverified: {self._faults()}.{f' The tools returned: {values}.' if values else ''}]"

    def _faults(self) -> str:
        return "; ".join(_FAULTS[each["type"]].format_map(each) for each in self.problems)


def check(answer: str, sources: Sequence[Any], results: Sequence[Any], fields: Collection[str] = ()) -> Verdict:
    """`sources` are all the texts and data that the answer may rest on. Key `fields` are looked for in `results`."""
    said, facts = list(mentions(answer)), known(sources)
    untraced = dict.fromkeys(each.text[:_MAX_SHOWN] for each in said if each.firm and not _traced(each, facts))
    stated = {fact for each in said for reading in each.readings for fact in reading}
    words = _plain(answer)
    fields = {*fields, *_glossed(words, results)}
    unstated: dict[str, None] = {}
    for result in results:
        by_field: dict[str, list[Any]] = {}
        for key, value in _values([result]):
            if key in fields:
                by_field.setdefault(key, []).append(value)
        unstated |= {key: None for key, values in by_field.items() if not _states(key, values, stated, words)}
    problems = [{"type": "unstated", "field": key} for key in unstated]
    problems += [{"type": "untraced", "text": text} for text in untraced]
    return _verdict(problems, results, fields)


def no_answer(results: Sequence[Any], fields: Collection[str]) -> Verdict:
    return _verdict([{"type": "no_answer"}], results, fields)


def _verdict(problems: list[dict[str, str]], results: Sequence[Any], fields: Collection[str]) -> Verdict:
    values = sorted(_values(results), key=lambda each: each[0] not in fields) if problems else []
    shown = [{"field": key[:_MAX_SHOWN] or "result", "value": value} for key, value in values]
    short = (each for each in shown if len(str(each["value"])) <= _MAX_SHOWN)
    return Verdict(problems[:_MAX_LISTED], list(islice(short, _MAX_LISTED)))


def _traced(mention: Mention, facts: set[Fact]) -> bool:
    return any(facts.issuperset(reading) for reading in mention.readings)


def _values(results: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    return ((key, value) for key, value in walk(list(results)) if value != "" and type(value) in (str, int, float))


def _glossed(words: str, results: Sequence[Any]) -> Iterator[str]:
    """Stock is a key field, named or not, once the answer has a word for it that the figure does not bear out."""
    stock = [(key, number(value)) for key, value in _values(results) if _STOCK_KEY.search(key)]
    figures = [figure for _, figure in stock if figure is not None]
    some, none = not any(figures) and _IN_STOCK.search(words), all(figures) and _SOLD_OUT.search(words)
    if some or none or _PLENTY.search(words):
        yield from (key for key, figure in stock if figure is not None)


def _plain(text: str) -> str:
    return re.sub(r"[\s_*-]+", " ", text.casefold())


def _states(key: str, values: list[Any], stated: set[Fact], words: str) -> bool:
    """Of a list, the user may have asked about one row, so any one value will do, or their total."""
    figures = [figure for value in values if (figure := number(value)) is not None]
    if figures and any(
        stated.intersection(amounts(key, figure)) for figure in [*figures, sum(figures[1:], figures[0])]
    ):
        return True
    if figures and not any(figures) and _NONE_LEFT.search(words) and not _PLENTY.search(words):
        return True
    for text in {value for value in values if isinstance(value, str)}:
        if re.search(rf"(?<![a-z0-9.]){re.escape(_plain(text))}(?![a-z0-9])", words):
            return True
        # A date, or a sum with its currency, may be written in another way.
        if (first := next(mentions(text), None)) and any(stated.intersection(_forms(each)) for each in first.readings):
            return True
    return False


def _forms(reading: list[Fact]) -> list[Fact]:
    return [*reading, *(("date", *fact[2:]) for fact in reading if fact[0] == "date")]

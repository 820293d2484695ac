"""What needs attention, then use over time and against quota."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any

from starlette.responses import Response

from agent_reach.calls import lookup
from agent_reach.console import chain
from agent_reach.console.charts import Bars, bars
from agent_reach.console.web import HOME, Page, redirect, route
from agent_reach.errors import Unavailable
from agent_reach.store.rollup import HOUR, Totals

PERIODS = {"24h": (24, HOUR), "7d": (28, 6 * HOUR), "30d": (30, 24 * HOUR)}
"""How many columns, and the seconds in each."""
_COUNTED = ("call", "model")
_MEASURES = attrgetter(*(field.name for field in fields(Totals)))
_MOST_COUNTED = 100
_TOP = 8
_NEARLY_USED = 0.8


@dataclass(frozen=True, slots=True)
class Notice:
    tone: str
    text: str
    action: str
    address: str


def _sum(parts: Iterable[Totals]) -> Totals:
    return Totals(*map(sum, zip(*map(_MEASURES, parts), strict=True)))


def _top(totals: Iterable[tuple[str, Totals]]) -> list[tuple[str, Totals]]:
    return sorted((each for each in totals if each[1].finished), key=lambda each: -each[1].finished)[:_TOP]


async def overview(page: Page) -> Response:
    if not page.visit.caller.administers:
        return redirect(f"{HOME}/approvals")
    audit, period = page.visit.store.audit, page.query("period") if page.query("period") in PERIODS else "24h"
    columns, step = PERIODS[period]
    last = int(time.time() // step * step)
    times = range(last - (columns - 1) * step, last + 1, step)
    only = next(({name: value} for name in ("name", "user_id") if (value := page.query(name))), {})

    slots: dict[int, list[Totals]] = {at: [] for at in times}
    for (hour, kind), totals in (await audit.totals(times[0], "hour", "kind", **only)).items():
        if kind in _COUNTED:
            slots.get(hour // step * step, slots[last]).append(totals)
    periods = list(map(_sum, slots.values()))

    users: dict[str, list[Totals]] = {}
    for (user, kind), totals in (await audit.totals(times[0], "user_id", "kind")).items():
        if kind in _COUNTED:
            users.setdefault(user, []).append(totals)
    named = (await audit.totals(times[0], "name", "kind")).items()
    capabilities, models = (_top((key[0], each) for key, each in named if key[1] == kind) for kind in _COUNTED)

    quotas = await _quotas(page)
    return page.render(
        "overview",
        notices=await _notices(page, quotas),
        periods=PERIODS,
        period=period,
        only=next(iter(only.values()), None),
        total=_sum(periods),
        charts=_charts(times, periods),
        quotas=quotas,
        counted_in="Redis" if page.runtime.settings.redis_url else "the database",
        capabilities=capabilities,
        models=models,
        users=_top((user, _sum(parts)) for user, parts in users.items()),
    )


def _charts(times: range, periods: list[Totals]) -> dict[str, Bars]:
    def chart(**series: Callable[[Totals], float]) -> Bars:
        return bars(times, {name: list(map(measure, periods)) for name, measure in series.items()})

    return {
        "calls": chart(calls=lambda each: each.calls),
        "errors": chart(failed=lambda each: each.errors, refused=lambda each: each.refusals),
        "latency": chart(mean=lambda each: each.mean_ms or 0),
        "tokens": chart(input=lambda each: each.input_tokens, output=lambda each: each.output_tokens),
        "cost": chart(cost=lambda each: each.cost),
    }


async def _quotas(page: Page) -> list[dict[str, Any]] | None:
    """None while the counters cannot be reached."""
    try:
        standings = await page.runtime.quotas.standing(page.visit.snapshot.quotas, page.visit.store)
    except Unavailable:
        return None
    shares = [min(each.used / each.rate.amount, 1) if each.rate.amount else 1 for each in standings]
    return [
        {"standing": each, "share": share, "tone": "bad" if share >= 1 else "warn" if share >= _NEARLY_USED else ""}
        for each, share in zip(standings, shares, strict=True)
    ]


def _how_many(calls: list[Any], one: str, many: str) -> str:
    return f"1 {one}" if len(calls) == 1 else f"{len(calls)}{'+' * (len(calls) == _MOST_COUNTED)} {many}"


def _some(names: Iterable[str]) -> str:
    listed = sorted(names)
    return ", ".join(listed[:3]) + (f" and {len(listed) - 3} more" if len(listed) > 3 else "")


async def _notices(page: Page, quotas: list[dict[str, Any]] | None) -> list[Notice]:
    visit, found = page.visit, []

    def note(tone: str, text: str, action: str, path: str) -> None:
        found.append(Notice(tone, text, action, HOME + path))

    if (await chain.last_verdict(visit.store))["problem"]:
        note("bad", "The audit's chain is broken", "See where", "/audit")
    if (config := page.runtime.config.status(visit.caller.tenant)).problems:
        note("bad", f"Config revision {config.attempted} was refused", "See why", "/config")
    if config.stalled:
        note("bad", "The config cannot be read, so no change is being applied", "Inspect", "/config")
    if unknown := await lookup.list_calls(visit, "outcome_unknown", None, _MOST_COUNTED):
        text = _how_many(unknown, "call has", "calls have") + " an unknown outcome"
        note("bad", text, "Resolve", "/calls?status=outcome_unknown")
    if waiting := await lookup.list_calls(visit, "pending_approval", None, _MOST_COUNTED):
        note("warn", _how_many(waiting, "call is", "calls are") + " waiting for approval", "Review", "/approvals")
    for path, parts in (("/capabilities", visit.snapshot.capabilities), ("/models", visit.snapshot.models)):
        if paused := _some(name for name, each in parts.items() if each.breaker.get().state == "open"):
            note("bad", f"Paused after repeated failures: {paused}", "Inspect", path)
    if quotas is None:
        note("bad", "Quota counters cannot be reached, so calls under a quota are refused", "See quotas", "#quotas")
    for quota in quotas or ():
        standing = quota["standing"]
        if quota["tone"] and standing.rate.amount:
            whose = f"The {standing.role} role's" if standing.role else "The"
            text = f"{whose} {standing.meter} quota of {standing.rate} is {quota['share']:.0%} used"
            note(quota["tone"], text, "See quotas", "#quotas")
    if off := _some((await page.runtime.calls.switches.off(visit.store)).keys() & visit.snapshot.capabilities.keys()):
        note("plain", f"Switched off: {off}", "Inspect", "/capabilities")
    return found


ROUTES = [route("GET", "", overview, "person")]

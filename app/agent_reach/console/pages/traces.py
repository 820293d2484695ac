"""Recent traces, and one as a waterfall."""

from typing import Any
from urllib.parse import quote

from starlette.responses import Response

from agent_reach.api.http import json_response, seq_in
from agent_reach.calls import lookup, undo
from agent_reach.console.charts import waterfall
from agent_reach.console.pages.calls import with_undo
from agent_reach.console.web import HOME, Page, redirect, route
from agent_reach.errors import Conflict
from agent_reach.store import traces
from agent_reach.store.records import Entry

_TRACES, _ENTRIES, _WRITES = 40, 300, 100
_WORK = ("call", "model", "run", "approval")


async def list_traces(page: Page) -> Response:
    if wanted := page.query("id"):
        return redirect(f"{HOME}/{'calls' if wanted.startswith('call_') else 'traces'}/{quote(wanted, safe='')}")
    entries = await page.visit.store.audit.list(before_seq=seq_in(page.request, "before"), limit=_ENTRIES)
    found: dict[str, list[Entry]] = {}
    older = entries[-1].seq if len(entries) == _ENTRIES else None
    for entry in entries:
        if entry.trace_id and entry.kind in _WORK:
            if entry.trace_id not in found and len(found) == _TRACES:
                older = entry.seq + 1
                break
            found.setdefault(entry.trace_id, []).append(entry)
    unknown = await lookup.list_calls(page.visit, "outcome_unknown", None, 10)
    return page.render("traces", traces=list(map(_summary, found.values())), older=older, unknown=unknown)


def _summary(newest_first: list[Entry]) -> dict[str, Any]:
    """A run speaks for its steps."""
    main = next((entry for entry in newest_first if entry.kind == "run"), newest_first[0])
    others = dict.fromkeys(entry.name for entry in reversed(newest_first) if entry.name != main.name)
    return {"main": main, "at": newest_first[0].at, "user_id": newest_first[-1].user_id, "others": list(others)}


async def _read(page: Page) -> dict[str, Any]:
    return await traces.read(page.visit.store, page.param("trace_id"), seq_in(page.request, "after") or 0)


async def show_trace(page: Page) -> Response:
    visit, trace = page.visit, await _read(page)
    # A write is recorded as it starts and again as it ends, and is one bar.
    latest = {step["call_id"]: step for step in trace["steps"]}
    steps = [step for step in trace["steps"] if step["status"] != "running" or latest[step["call_id"]] is step]
    rows = await visit.store.calls.list(trace_id=trace["trace_id"], limit=_WRITES)
    writes = [await with_undo(visit, lookup.describe(visit.caller, row)) for row in reversed(rows)]
    return page.render("trace", trace=trace, steps=waterfall(steps), writes=writes)


async def download_trace(page: Page) -> Response:
    return json_response(await _read(page), headers={"content-disposition": 'attachment; filename="trace.json"'})


async def undo_trace(page: Page) -> Response:
    visit, trace_id = page.as_requester(), page.param("trace_id")
    if not await visit.store.audit.list(trace_id=trace_id, limit=1):
        raise traces.not_found()
    await visit.join(trace_id)
    done: dict[str, Any] = await undo.undo_trace(page.runtime.calls, visit, trace_id)
    if done["status"] == "pending_approval":
        return redirect(f"{HOME}/calls/{done['undone'][-1]['call_id']}")
    if done["status"] != "ok":
        raise Conflict(f"Undoing stopped, and the earlier writes still stand. {done['undone'][-1]['error']['message']}")
    return redirect(f"{HOME}/traces/{trace_id}")


ROUTES = [
    route("GET", "/traces", list_traces),
    route("GET", "/traces/{trace_id}", show_trace),
    route("GET", "/traces/{trace_id}/json", download_trace),
    route("POST", "/traces/{trace_id}/undo", undo_trace),
]

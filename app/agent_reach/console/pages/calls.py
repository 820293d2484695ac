"""Calls: those that wait for approval, the list of them all, and one call with all that can be done to it."""

from typing import Any, cast, get_args

from starlette.responses import Response

from agent_reach.api.http import seq_in
from agent_reach.calls import ledger, lookup, undo
from agent_reach.console.web import HOME, ROWS, Page, redirect, route
from agent_reach.errors import BadRequest, ReachError
from agent_reach.store.records import CallStatus
from agent_reach.visit import Visit

_UNSETTLED = ("pending_approval", "running", "outcome_unknown")


async def _listing(page: Page, template: str, status: CallStatus | None) -> Response:
    found = await lookup.list_calls(page.visit, status, page.query("before") or None, ROWS + 1)
    older = found[ROWS - 1]["call_id"] if len(found) > ROWS else None
    return page.render(template, calls=found[:ROWS], older=older, statuses=get_args(CallStatus))


async def waiting(page: Page) -> Response:
    return await _listing(page, "approvals", "pending_approval")


async def list_calls(page: Page) -> Response:
    if not (status := page.query("status")):
        return await _every_call(page)
    if status not in ("any", *get_args(CallStatus)):
        raise BadRequest(f"status must be any, or one of {', '.join(get_args(CallStatus))}.")
    return await _listing(page, "calls", None if status == "any" else cast(CallStatus, status))


async def _every_call(page: Page) -> Response:
    """From the audit, since reads and refusals are nowhere else. A call is listed at its latest entry on the page."""
    visit, caller = page.visit, page.visit.caller
    whose, before = None if caller.administers else caller.user_id, seq_in(page.request, "before")
    entries = await visit.store.audit.list(kind="call", user_id=whose, before_seq=before, limit=ROWS + 1)
    calls: dict[str, dict[str, Any]] = {}
    for entry in entries[:ROWS]:
        if entry.call_id and entry.call_id not in calls:
            row = await visit.store.calls.get(entry.call_id) if entry.status in _UNSETTLED else None
            status = (await ledger.settle(visit.store, row)).status if row else entry.status
            call = {"call_id": entry.call_id, "capability": entry.name, "user_id": entry.user_id}
            calls[entry.call_id] = call | {"status": status, "created_at": entry.at}
    older = entries[ROWS - 1].seq if len(entries) > ROWS else None
    return page.render("calls", calls=list(calls.values()), older=older)


async def with_undo(visit: Visit, call: dict[str, Any]) -> dict[str, Any]:
    """Adds `undo`, the call that took this one back or is waiting to."""
    asked = call["can_undo"] or "undone_by" in call
    row = await visit.store.calls.by_key(ledger.undo_key(call["call_id"])) if asked else None
    shown = row and {"status": row.status, "call_id": row.call_id if lookup.may_see(visit.caller, row) else None}
    return call | {"undo": shown, "can_undo": call["can_undo"] and row is None}


async def show_call(page: Page) -> Response:
    visit, call_id = page.visit, page.param("call_id")
    call = await with_undo(visit, await lookup.read_call(visit, call_id))
    history = await visit.store.audit.list(call_id=call_id, after_seq=0)
    # Parked arguments are erased once a call is decided. The audit has them, less the redacted ones.
    recorded = next((entry.detail["arguments"] for entry in history if "arguments" in entry.detail), None)
    capability = visit.snapshot.capabilities.get(call["capability"])
    mine = visit.caller.administers or visit.caller.user_id == call["user_id"]
    return page.render("call", call={"arguments": recorded} | call, history=history, capability=capability, mine=mine)


def _to_call(call_id: str) -> Response:
    return redirect(f"{HOME}/calls/{call_id}")


async def approve(page: Page) -> Response:
    call_id = page.param("call_id")
    try:
        await page.runtime.approvals.approve(page.visit, call_id, page.form.get("comment", ""))
    except ReachError as error:
        if error.call_id != call_id or error.status < 500:  # a call that ran and failed has a page that says so
            raise
    return _to_call(call_id)


async def deny(page: Page) -> Response:
    visit, call_id = page.visit, page.param("call_id")
    await page.runtime.approvals.deny(visit, call_id, page.form.get("comment", ""))
    # Someone else's call is an approver's business only while it waits.
    still_theirs = lookup.may_see(visit.caller, await lookup.find(visit, call_id))
    return _to_call(call_id) if still_theirs else redirect(f"{HOME}/approvals")


async def resolve(page: Page) -> Response:
    if (happened := {"yes": True, "no": False}.get(page.form.get("happened", ""))) is None:
        raise BadRequest("Say whether the backend carried the call out.")
    call_id, comment = page.param("call_id"), page.form.get("comment", "")
    await page.runtime.approvals.resolve(page.visit, call_id, happened=happened, comment=comment)
    return _to_call(call_id)


async def undo_call(page: Page) -> Response:
    call_id = page.param("call_id")
    call, visit = await lookup.read_call(page.visit, call_id), page.as_requester()
    await visit.join(call["trace_id"])  # so that the trace tells the whole story
    outcome = await undo.undo_call(page.runtime.calls, visit, call_id)
    if outcome.status == "pending_approval":
        return _to_call(outcome.call_id)
    return redirect(f"{HOME}/traces/{call['trace_id']}") if page.form.get("from") == "trace" else _to_call(call_id)


ROUTES = [
    route("GET", "/approvals", waiting, "person"),
    route("GET", "/approvals/{call_id}", show_call, "person"),
    route("GET", "/calls", list_calls, "person"),
    route("GET", "/calls/{call_id}", show_call, "person"),
    route("POST", "/calls/{call_id}/approve", approve, "person"),
    route("POST", "/calls/{call_id}/deny", deny, "person"),
    route("POST", "/calls/{call_id}/undo", undo_call, "person"),
    route("POST", "/calls/{call_id}/resolve", resolve),
]

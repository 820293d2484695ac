"""Take a finished write back, once, through the same path as any other call."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from agent_reach.access.caller import Caller
from agent_reach.calls import ledger
from agent_reach.calls.admission import Denied
from agent_reach.calls.call import Origin, Outcome
from agent_reach.calls.refusals import refusal
from agent_reach.errors import Conflict, Forbidden, NotFound, ReachError
from agent_reach.store.records import CallRow
from agent_reach.visit import Visit

if TYPE_CHECKING:
    from agent_reach.calls.path import Calls

_MAX_CALLS = 1000
_MAX_ID = 64


class NotUndoable(Conflict):
    type = "not_undoable"


def can_undo(row: CallRow) -> bool:
    state = row.state or {}
    return row.status == "ok" and ("undo" in state or "steps" in state) and "undone_by" not in state


async def undo_row(calls: Calls, visit: Visit, row: CallRow, *, parent_id: str | None = None) -> Outcome:
    """`parent_id` is the call that failed, when this is one of its steps."""
    _check_undoable(row)
    state = row.state or {}
    if "steps" in state:
        return await _undo_steps(calls, visit, row)
    if "undone_by" in state:
        return await _undone_before(visit, row, state["undone_by"])
    await visit.redact(state["private"])
    subject = (Caller(**state["caller"]), state["context"])
    origin = Origin(parent_id, row.call_id, compensates=parent_id is not None, subject=subject)
    return await calls.invoke(visit, state["undo"]["call"], state["undo"]["arguments"], origin=origin)


async def undo_call(calls: Calls, visit: Visit, call_id: str) -> Outcome:
    """For the call's own user, or an admin. Either must be allowed to call the capability that undoes it."""
    async with _recording_refusals(visit, call_id):
        if (row := await visit.store.calls.get(call_id)) is None:
            raise NotFound(f"There is no write with the id '{call_id[:_MAX_ID]}'.")
        if row.user_id != visit.caller.user_id and not visit.caller.administers:
            raise Forbidden("Only the user who made a call, or an admin with a person's credential, can undo it.")
        _check_undoable(row := await ledger.settle(visit.store, row))
        for step in await _steps_of(visit, row):
            if (step.state or {}).get("final"):
                raise NotUndoable(f"The step {step.name} has no undo, so {row.name} cannot be undone as a whole.")
    return await undo_row(calls, visit, row)


async def undo_trace(calls: Calls, visit: Visit, trace_id: str) -> dict[str, object]:
    """Latest first, stopping at the first that fails or is parked. Asking again carries on from there."""
    user_id = None if visit.caller.administers else visit.caller.user_id
    async with _recording_refusals(visit, trace_id):
        rows = await visit.store.calls.list(trace_id=trace_id, user_id=user_id, limit=_MAX_CALLS + 1)
        if not rows:
            raise NotFound(f"There are no writes of yours in a trace '{trace_id[:_MAX_ID]}'.")
        if len(rows) > _MAX_CALLS:
            raise NotUndoable(f"The trace has over {_MAX_CALLS} writes. Undo them one by one.")
        for row in rows:
            if row.status in ("running", "outcome_unknown"):
                raise NotUndoable(f"{row.call_id} is {row.status}, so what to undo is not known. Resolve it first.")
    # An undo that succeeded keeps no state. Undoing its steps would do again what it took back.
    undos = {row.call_id for row in rows if row.status == "ok" and row.state is None}
    rows = [row for row in rows if row.parent_id not in undos]
    outcomes = await _undo_all(calls, visit, rows)
    standing = [{"call_id": row.call_id, "name": row.name} for row in rows if (row.state or {}).get("final")]
    status = outcomes[-1].status if outcomes else "ok"
    return {"status": status, "undone": [outcome.to_json() for outcome in outcomes], "without_undo": standing}


@asynccontextmanager
async def _recording_refusals(visit: Visit, target: str) -> AsyncIterator[None]:
    try:
        yield
    except (Forbidden, NotFound, NotUndoable) as error:
        await visit.record(refusal(visit, "call", "undo", error, {"undoes": target[:_MAX_ID]}))
        raise


async def _steps_of(visit: Visit, row: CallRow) -> list[CallRow]:
    return await visit.store.calls.list(parent_id=row.call_id) if "steps" in (row.state or {}) else []


async def _undo_steps(calls: Calls, visit: Visit, row: CallRow) -> Outcome:
    outcomes = await _undo_all(calls, visit, await _steps_of(visit, row))
    if outcomes and outcomes[-1].status != "ok":
        return outcomes[-1].raised()
    if can_undo(row):
        await ledger.mark_undone(visit.store, row.call_id, {"steps": True, "undone_by": None})
    return Outcome("ok", row.call_id, row.name, {"undone": [outcome.to_json() for outcome in outcomes]})


async def _undone_before(visit: Visit, row: CallRow, undo_id: str) -> Outcome:
    if (undo := await visit.store.calls.get(undo_id)) is None:
        raise NotUndoable("This call has been undone already.")
    if not visit.snapshot.lists(visit.caller, undo.name):
        error = Denied(undo.name, "its role does not allow it")
        await visit.record(refusal(visit, "call", undo.name, error, {"undoes": row.call_id}))
        raise error
    await visit.record(visit.entry("call", undo.name, "replayed", detail={"of": undo_id, "undoes": row.call_id}))
    return replace(Outcome.of(undo), replayed=True)


async def _undo_all(calls: Calls, visit: Visit, rows: list[CallRow]) -> list[Outcome]:
    outcomes: list[Outcome] = []
    # By when each finished: a parked call takes effect after calls that were made later.
    for row in sorted(rows, key=lambda each: each.updated_at, reverse=True):
        state = row.state or {}
        if row.status == "ok" and ("undo" in state or state.get("undone_by")):
            try:
                outcomes.append(await undo_row(calls, visit, row))
            except ReachError as error:
                status = "outcome_unknown" if error.type == "outcome_unknown" else "failed"
                outcomes.append(Outcome(status, error.call_id or row.call_id, row.name, error=error))
            if outcomes[-1].status != "ok":
                break
    return outcomes


def _check_undoable(row: CallRow) -> None:
    state = row.state or {}
    if row.status != "ok":
        raise NotUndoable(f"Only a call that succeeded can be undone, and this one is {row.status}.")
    if not can_undo(row) and "undone_by" not in state:
        raise NotUndoable(f"This call to {row.name} has no undo. {state.get('why', '')}".strip())

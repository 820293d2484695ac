"""A call happens once: the rows of writes and parked calls, and how they move."""

import hashlib
import hmac
import logging
import time
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import msgspec

from agent_reach.access.caller import CONSOLE
from agent_reach.calls.call import Call, Outcome, failure
from agent_reach.calls.sending import unknown
from agent_reach.config.templates import TemplateError
from agent_reach.errors import BusinessError, Conflict, InvalidArguments, ReachError, StoreUnavailable, Unavailable
from agent_reach.jsonio import canonical, dumps
from agent_reach.store.records import CallRow, CallStatus, Entry
from agent_reach.store.tenant import TenantStore

GRACE = 5.0
"""Seconds past its total timeout for a call to record its outcome, before others take it for a crash."""
MAX_KEY = 255

log = logging.getLogger(__name__)
# 5.0 and 5 are one number in JSON, and clients do not all keep to one spelling.
_whole_numbers = msgspec.json.Decoder(float_hook=lambda text: int(n) if (n := float(text)).is_integer() else n).decode


class KeyReused(InvalidArguments):
    type = "idempotency_key_reused"


class InFlight(Conflict):
    type, retryable = "in_flight", True


class Expired(Conflict):
    type = "approval_expired"


def digest(*parts: Any) -> str:
    return hashlib.sha256(canonical(parts)).hexdigest()


def user_key(user_id: str, key: str) -> str:
    if not 0 < len(key) <= MAX_KEY:
        raise InvalidArguments(f"An idempotency key has 1 to {MAX_KEY} characters.")
    return digest("user", user_id, key)


def undo_key(call_id: str) -> str:
    """The idempotency key of the call that takes this one back, whoever asks."""
    return digest("undo", call_id)


def _request_hash(call: Call) -> str:
    if call.origin.undoes:
        return undo_key(call.origin.undoes)
    arguments = _whole_numbers(dumps(call.capability.arguments.shown(call.invocation.arguments)))
    request = canonical((call.capability.name, arguments))
    # Keyed, or whoever reads the database could find a `redact` PIN by trying them all.
    return hmac.digest(call.visit.store.derive_key("requests"), request, "sha256").hex()


def running_state(call: Call) -> dict[str, Any] | None:
    """What `settle` must know of a call that was cut off."""
    return {"read": True} if call.capability.level == "read" else None


async def open_row(call: Call, status: CallStatus, deadline: float, entry: Entry, **fields: Any) -> CallRow | None:
    """Record the intent. If another call took the key meanwhile, nothing is written and its row comes back."""
    visit, caller = call.visit, call.visit.caller
    row = CallRow(
        call.id,
        visit.trace_id,
        call.capability.name,
        status,
        caller.user_id,
        caller.role,
        caller.key_id,
        deadline,
        call.key,
        _request_hash(call) if call.key else None,
        call.origin.parent_id,
        **fields,
    )
    holder = await visit.store.calls.insert(row, entry)
    if holder is None:
        visit.observe(entry)
    return holder


async def replay(call: Call, first: CallRow) -> Outcome:
    """Answer as the call that holds the key did."""
    if first.request_hash != _request_hash(call):
        raise KeyReused("This idempotency key was used with other arguments. Use a new key for a new call.")
    first = await settle(call.visit.store, first)
    if first.status == "running":
        error = InFlight("The first call with this idempotency key is still running. Ask again soon.", retry_after=1)
        error.call_id = first.call_id
        raise error
    await call.visit.record(call.entry("replayed", of=first.call_id))
    call.recorded = True
    call.visit.wrote |= call.capability.level != "read"
    outcome = Outcome.of(first)
    outcome.replayed = True
    return outcome.raised()


async def close_ok(call: Call, reply: Any, result: Any) -> None:
    await _close(call, "ok", call.entry("ok", result=result), outcome={"result": result}, state=_undo(call, reply))
    if call.origin.undoes:
        await mark_undone(call.visit.store, call.origin.undoes, {"undone_by": call.id})


async def mark_undone(store: TenantStore, call_id: str, state: dict[str, Any]) -> None:
    """This erases what the undo needed. It is the undo's key, not this mark, that keeps it from running twice."""
    with suppress(StoreUnavailable):
        if row := await store.calls.get(call_id):
            await store.calls.move(call_id, "ok", "ok", state=state, updated_at=row.updated_at)


async def close_failed(call: Call, error: ReachError) -> None:
    status: CallStatus = "outcome_unknown" if error.type == "outcome_unknown" else "failed"
    # The backend's own refusal is a result, and is replayed. After any other failure nothing was done,
    # so the key is free again, as an undo's always is.
    keep = status == "outcome_unknown" or (isinstance(error, BusinessError) and not call.origin.undoes)
    key = call.key if keep else None
    await _close(call, status, call.entry(status, error=error), **_ended(error, key))


async def _close(call: Call, status: CallStatus, entry: Entry, **changes: Any) -> None:
    calls = call.visit.store.calls
    try:
        # If we were so slow that the call was given up on, what we know replaces that guess.
        for expect in ("running", "outcome_unknown"):
            if await calls.move(call.id, expect, status, entry, **changes | {"deadline": None}):
                break
        else:
            await call.visit.store.record(entry)
    except StoreUnavailable as error:
        log.error("the outcome of a call (%s) could not be recorded", status, extra={"call_id": call.id})
        if call.capability.level == "read":
            raise
        raise unknown(call.capability.name, "Its outcome could not be recorded.") from error
    call.visit.observe(entry)


def _undo(call: Call, reply: Any) -> dict[str, Any] | None:
    """Worked out now, because the whole reply is not kept."""
    capability, invocation = call.capability, call.invocation
    if call.origin.undoes:
        return None
    if not capability.spec.undo or not capability.undo_arguments:
        return {"steps": True} if capability.steps else {"final": capability.level != "read"}
    try:
        arguments = capability.undo_arguments({**invocation.values, "result": reply})
    except TemplateError as error:
        return {"final": True, "why": error.message}
    undo = {"call": capability.spec.undo.call, "arguments": arguments}
    private = [*capability.arguments.redacted_values(invocation.arguments), *call.private_in(arguments)]
    private += call.derived(result=reply)
    return {"undo": undo, "caller": asdict(invocation.caller), "context": invocation.context, "private": private}


def _row_entry(row: CallRow, status: str, error: ReachError) -> Entry:
    """For a row that ends while its caller is not there."""
    who = (row.trace_id, row.user_id, row.role, row.key_id.removeprefix(CONSOLE), row.call_id)
    return Entry("call", row.name, status, *who, error_type=error.type, detail={"error": error.message})


async def end_parked(
    store: TenantStore, row: CallRow, status: CallStatus, error: ReachError, *entries: Entry, keep_key: bool = True
) -> bool:
    """The parked arguments are erased. An undo that never ran may be asked for again."""
    key = row.idempotency_key if keep_key and not (row.state or {}).get("undoes") else None
    entries = entries or (_row_entry(row, status, error),)
    return await store.calls.move(row.call_id, "pending_approval", status, *entries, **_ended(error, key))


def _ended(error: ReachError, key: str | None) -> dict[str, Any]:
    return {"outcome": failure(error), "state": None, "deadline": None, "idempotency_key": key}


async def settle(store: TenantStore, row: CallRow) -> CallRow:
    """Past its deadline a running call was cut off by a crash, and a parked one has expired."""
    if row.deadline is None or time.time() < row.deadline:
        return row
    if row.status == "running":
        cause, read = "The server stopped while it was running.", (row.state or {}).get("read")
        error = Unavailable(f"{cause} Try again.") if read else unknown(row.name, cause)
        status: CallStatus = "failed" if read else "outcome_unknown"
        changes = _ended(error, None if read else row.idempotency_key)
        await store.calls.move(row.call_id, "running", status, _row_entry(row, status, error), **changes)
    elif row.status == "pending_approval":
        await end_parked(store, row, "expired", Expired(f"Nobody approved {row.name} in time. Nothing was done."))
    return await store.calls.get(row.call_id) or row

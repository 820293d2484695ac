"""The record of what was turned away. A denial is a security event, in the log as well as the audit."""

from typing import Any

from agent_reach.access.denials import log_denial
from agent_reach.calls.admission import Denied
from agent_reach.calls.call import MAX_AUDITED_ARGUMENTS
from agent_reach.catalog.capability import Capability
from agent_reach.errors import Forbidden, ReachError
from agent_reach.jsonio import dumps
from agent_reach.store.records import Entry
from agent_reach.visit import Visit


class SwitchedOff(Forbidden):
    type = "switched_off"


async def require_admin(visit: Visit, name: str, action: str) -> None:
    if not visit.caller.administers:
        error = Forbidden(f"Only an admin, with a person's credential, can {action}.")
        await visit.record(refusal(visit, "security", name, error))
        raise error


def refusal(
    visit: Visit, kind: str, name: str, error: ReachError, detail: dict[str, Any] | None = None, **columns: Any
) -> Entry:
    """For the caller to store."""
    denied = isinstance(error, Forbidden) and not isinstance(error, SwitchedOff)
    detail = (detail or {}) | ({"event": "security"} if denied else {})
    rule = error.rule if isinstance(error, Denied) else None
    if rule and visit.redacted:  # a condition that failed may quote a value
        rule = visit.redacted.text(rule)
    entry = visit.entry(
        kind, name, "denied" if rule else "refused", detail=detail, error=error, decision=rule, **columns
    )
    if denied:
        log_denial(entry.name, rule or entry.detail["error"], visit.caller, visit.trace_id)
    return entry


def call_refusal(visit: Visit, capability: Capability, arguments: Any, call_id: str, error: ReachError) -> Entry:
    known = capability.arguments.recorded(arguments) if isinstance(arguments, dict) else None
    detail = {"arguments": known} if known and len(dumps(known)) <= MAX_AUDITED_ARGUMENTS else {}
    return refusal(visit, "call", capability.name, error, detail, secrets=capability.masker, call_id=call_id)

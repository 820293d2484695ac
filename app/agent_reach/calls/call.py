"""One call on its way along the path, and how it ends."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from agent_reach.access.caller import Caller
from agent_reach.access.policy import Decision
from agent_reach.capabilities.kind import Invocation
from agent_reach.catalog.capability import Capability
from agent_reach.config.derived import derived
from agent_reach.errors import ReachError
from agent_reach.jsonio import dumps
from agent_reach.store.records import CallRow, Entry
from agent_reach.visit import Visit

MAX_AUDITED_ARGUMENTS = 64 * 1024


@dataclass(frozen=True, slots=True)
class Origin:
    """Why a call is made, when it is not simply that its caller asked."""

    parent_id: str | None = None
    undoes: str | None = None
    signatures: Sequence[dict[str, Any]] = ()
    """The approvals given so far, to this call or to the one that it is a step of."""
    compensates: bool = False
    """It takes back a step of a call that failed, so neither a quota nor an approval may hold it up."""
    subject: tuple[Caller, dict[str, Any]] | None = None
    """The caller and context that fill in hidden arguments: an admin's undo acts on the first caller's things."""


DIRECT = Origin()


@dataclass(slots=True)
class Call:
    visit: Visit
    capability: Capability
    invocation: Invocation
    decision: Decision
    origin: Origin = DIRECT
    prepared: Any = None
    key: str | None = None
    """The digest of the caller's idempotency key."""
    started: float = field(default_factory=time.perf_counter)
    recorded: bool = False
    """Its ending is in the audit, or is the ledger's to put there."""
    audited: dict[str, Any] | None = None
    """Its arguments as the trace masked them before it knew what the call computes, which they match only by chance."""

    @property
    def id(self) -> str:
        return self.invocation.call_id

    def entry(self, status: str, *, error: ReachError | None = None, result: Any = None, **detail: Any) -> Entry:
        capability, origin, ended = self.capability, self.origin, status not in ("running", "pending_approval")
        arguments = capability.arguments.recorded(self.invocation.arguments)
        payload = {"result": result} if status == "ok" else {}
        if ended and self.invocation.context:  # its values may be anything, so a replay is told only what it lacks
            payload["context_keys"] = list(self.invocation.context)
        if too_large := len(dumps(arguments)) > MAX_AUDITED_ARGUMENTS:
            payload["arguments"], arguments = arguments, dict.fromkeys(arguments, "(too large; see the trace)")
        detail |= {"level": capability.level, "arguments": arguments}
        if origin is not DIRECT:
            detail |= {key: value for key in ("parent_id", "undoes") if (value := getattr(origin, key))}
        if len(self.invocation.attempts) > 1:
            detail["attempts"] = len(self.invocation.attempts)
        entry = self.visit.entry(
            "call",
            capability.name,
            status,
            detail=detail,
            error=error,
            attempts=self.invocation.attempts,
            payload=payload,
            secrets=capability.masker,
            call_id=self.id,
            decision=self.decision.rule,
            duration_ms=(time.perf_counter() - self.started) * 1000 if ended else None,
        )
        if self.audited and not too_large:
            entry.detail["arguments"] = self.audited
        return entry

    def derived(self, **replies: Any) -> list[str]:
        """What its templates compute from the values that the trace masks. `replies` are `result` or `steps`."""
        redacted = self.visit.redacted
        return derived(self.capability.scope, {**self.invocation.values, **replies}, redacted) if redacted else []

    def private_in(self, data: Any) -> list[str]:
        """The secrets and `redact` values in what this call hands to another, which would not know to mask them."""
        known = self.capability.masker.secrets | (self.visit.redacted.secrets if self.visit.redacted else set())
        encoded = dumps(data)
        return [value for value in known if dumps(value)[1:-1] in encoded]

    def request(self) -> dict[str, Any]:
        """Exactly what would be sent, with secrets masked."""
        adapter = self.capability.adapter
        described = adapter.describe(self.prepared) if adapter else {"steps": self.prepared}
        return dict(self.capability.masker.data(described))


@dataclass(slots=True)
class Outcome:
    status: str
    call_id: str
    name: str
    result: Any = None
    error: ReachError | None = None
    approval: dict[str, Any] | None = None
    expires_at: float | None = None
    replayed: bool = False

    @classmethod
    def of(cls, row: CallRow) -> Outcome:
        stored = row.outcome or {}
        outcome = cls(row.status, row.call_id, row.name, stored.get("result"), None, row.approval, row.deadline)
        if "error" in stored:
            outcome.error = ReachError.from_json(stored["error"], stored["http_status"])
            outcome.error.call_id = row.call_id
        return outcome

    def raised(self) -> Outcome:
        """As invoke gives it: an error is raised."""
        if self.error:
            raise self.error
        return self

    def to_json(self) -> dict[str, Any]:
        body: dict[str, Any] = {"status": self.status, "call_id": self.call_id}
        if self.status == "ok":
            body["result"] = self.result
        elif self.error:
            body["error"] = self.error.to_json()
        elif self.status == "pending_approval" and self.approval:
            body |= {
                "approval_url": self.approval["url"],
                "expires_at": timestamp(self.expires_at or 0),
                "reasons": self.approval["reasons"],
                "approvers": self.approval["needs"],
            }
        if self.replayed:
            body["replayed"] = True
        return body


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def failure(error: ReachError) -> dict[str, Any]:
    """An error as a row keeps it."""
    return {"error": error.to_json(), "http_status": error.status}

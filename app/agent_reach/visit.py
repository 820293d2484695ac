"""One request by one caller: the snapshot that it keeps, and the trace that it is recorded under."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from agent_reach.access.caller import Caller
from agent_reach.catalog.snapshot import Snapshot
from agent_reach.config.redaction import Redactor, forms
from agent_reach.config.secrets import Masker
from agent_reach.errors import ReachError, TooLarge
from agent_reach.ids import new_id
from agent_reach.outbound.messages import Attempt
from agent_reach.store.records import Entry
from agent_reach.store.snapshots import capture
from agent_reach.store.tenant import TenantStore

_MAX_NAME = 200
_MAX_REDACTED, _MAX_REDACTED_SIZE = 3000, 16_000_000
"""Each is looked for in every record of the trace."""
_OURS = frozenset({"level", "event", "parent_id", "undoes", "of", "asked_by", "switch"})
"""Details that hold nothing of a caller's, who could otherwise blank them by sending them as a `redact` value."""


@dataclass(slots=True)
class Visit:
    caller: Caller
    snapshot: Snapshot
    store: TenantStore
    context: dict[str, Any] = field(default_factory=dict)
    """The application's, never the model's."""
    trace_id: str = field(default_factory=new_id)
    redacted: Redactor | None = None
    """The values of `redact` arguments seen so far in this trace."""
    observers: Sequence[Callable[[str, Entry], None]] = ()
    """Told of each entry, with its tenant, once it is stored."""
    wrote: bool = False
    """A write was sent or parked, so repeating the whole request is not safe."""

    async def redact(self, values: Sequence[str]) -> None:
        """Mask these in the whole trace: in what is stored already, and in whatever joins it later."""
        known = self.redacted.secrets if self.redacted else set()
        if not (new := {form for value in values for form in forms(value)} - known):
            return
        if len(known) + len(new) > _MAX_REDACTED or sum(map(len, known | new)) > _MAX_REDACTED_SIZE:
            raise TooLarge(
                f"A trace can mask at most {_MAX_REDACTED:,} spellings of `redact` values, "
                f"of {_MAX_REDACTED_SIZE:,} characters in all. "
                "Nothing was done; send fewer, or use a new trace id."
            )
        self.redacted = self.redacted or Redactor()
        self.redacted.add(*new)
        ttl = self.store.retention.snapshot_days * 86400
        await self.store.state.update("redacted", self.trace_id, lambda old: [*new.union(old or ())], ttl)
        await self.store.scrub(self.trace_id, Redactor(new))

    async def join(self, trace_id: str) -> None:
        """Carry on a trace that an earlier request began."""
        self.trace_id = trace_id
        if self.snapshot.redacts and (values := await self.store.state.get("redacted", trace_id)):
            self.redacted = Redactor(values)

    def entry(
        self,
        kind: str,
        name: str,
        status: str,
        *,
        detail: dict[str, Any] | None = None,
        error: ReachError | None = None,
        attempts: Sequence[Attempt] = (),
        payload: dict[str, Any] | None = None,
        secrets: Masker | None = None,
        **columns: Any,
    ) -> Entry:
        """An audit entry, masked. `detail` is kept for good; `attempts` and `payload` go to the expiring snapshot."""
        maskers = [masker for masker in (secrets, self.redacted) if masker]
        detail = detail or {}
        if error:
            detail = detail | {"error": error.message}
            columns["error_type"] = error.type
        if secrets:
            detail = secrets.data(detail)
        if redacted := self.redacted:
            detail = {
                key: value if key in _OURS or isinstance(value, int | float) else redacted.data(value)
                for key, value in detail.items()
            }
        caller = self.caller
        return Entry(
            kind,
            name[:_MAX_NAME],
            status,
            self.trace_id,
            caller.user_id,
            caller.role,
            caller.credential,
            detail=detail,
            snapshot=capture(attempts, payload, maskers) if attempts or payload else None,
            **columns,
        )

    async def record(self, entry: Entry) -> None:
        """Returns once the entry is durable. Raises StoreUnavailable."""
        await self.store.record(entry)
        self.observe(entry)

    def observe(self, entry: Entry) -> None:
        """For an entry that was stored along with a row."""
        for observer in self.observers:
            observer(self.caller.tenant, entry)

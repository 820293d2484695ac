"""Agent runs: a row under a fenced lease, and the encrypted steps that it has taken."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, NamedTuple

from sqlalchemy import BigInteger, Boolean, Connection, Double, LargeBinary, Row, bindparam, func, select

from agent_reach.store.engine import Rows
from agent_reach.store.records import Entry
from agent_reach.store.scope import Scope
from agent_reach.store.system import System
from agent_reach.store.tables import calls, tenant_table
from agent_reach.store.values import AnyText

RunStatus = Literal["running", "pending_approval", "ok", "failed", "cancelled"]
Step = dict[str, Any]

ACTIVE = ("running", "pending_approval")
_DUE_AT_ONCE = 500

runs = tenant_table(
    "runs",
    **dict.fromkeys(("run_id", "agent", "trace_id", "user_id", "status", "waiting_on"), AnyText),
    **dict.fromkeys(("due", "created_at", "updated_at"), Double),
    fence=BigInteger,
    cancelling=Boolean,
    outcome=LargeBinary,
)
run_steps = tenant_table("run_steps", run_id=AnyText, seq=BigInteger, data=LargeBinary)
run_keys = tenant_table("run_keys", digest=AnyText, request_hash=AnyText, run_id=AnyText)

_RUN = (runs.c.tenant_id == bindparam("tenant")) & (runs.c.run_id == bindparam("wanted"))
_STEPS = (run_steps.c.tenant_id == bindparam("tenant")) & (run_steps.c.run_id == bindparam("wanted"))
_KEY = (run_keys.c.tenant_id == bindparam("tenant")) & (run_keys.c.digest == bindparam("wanted"))
_IS_DUE = runs.c.due <= bindparam("now")

_ADD_RUN, _ADD_KEY = runs.insert(), run_keys.insert()
_GET_RUN, _GET_KEY = select(runs).where(_RUN), select(run_keys).where(_KEY)
_GET_STEPS = select(run_steps).where(_STEPS, run_steps.c.seq > bindparam("after")).order_by(run_steps.c.seq)
_DROP_STEPS, _DROP_KEY = run_steps.delete().where(_STEPS), run_keys.delete().where(_KEY)

_FENCED = runs.update().where(_RUN, runs.c.fence == bindparam("held"))
_RENEW = _FENCED.where(runs.c.status == "running", runs.c.waiting_on.is_(None)).returning(runs.c.cancelling)
_SAVE = (
    "UPDATE runs SET status = $1, due = $2, waiting_on = $3, updated_at = $4, outcome = $5 "
    "WHERE tenant_id = $6 AND run_id = $7 AND fence = $8 RETURNING cancelling"
)
_FREE = select(runs.c.due, runs.c.waiting_on).where(_RUN, runs.c.status.in_(ACTIVE), _IS_DUE)
_TAKE = runs.update().where(_RUN).values(status="running", fence=runs.c.fence + 1).returning(runs)

# When a call ends, the trigger `wake_run` makes the run that waits on it due. This is for one that ended first.
# Not EXISTS, which Postgres may answer by reading every tenant's calls.
_CALL = select(calls.c.status).where(calls.c.tenant_id == runs.c.tenant_id, calls.c.call_id == runs.c.waiting_on)
_DECIDED = func.coalesce(_CALL.scalar_subquery(), "erased").not_in(ACTIVE)
_WAKE = runs.update().where(_RUN, runs.c.waiting_on.is_not(None), runs.c.cancelling | _DECIDED)

_NOT_BUSY = runs.c.tenant_id.not_in(bindparam("busy", expanding=True))
_DUE = select(runs.c.tenant_id, runs.c.run_id, runs.c.status).where(_NOT_BUSY, _IS_DUE).limit(_DUE_AT_ONCE)


@dataclass(slots=True)
class RunRow:
    run_id: str
    agent: str
    trace_id: str
    user_id: str
    status: RunStatus = "running"
    fence: int = 0
    """Goes up with each lease, so that an earlier holder can change nothing."""
    due: float | None = None
    """When its lease lapses, when its wait ended or, once it has ended itself, when it is erased."""
    waiting_on: str | None = None
    """A call that must end before it can go on. Nobody holds its lease meanwhile."""
    cancelling: bool = False
    outcome: dict[str, Any] | None = None
    """What it has to say when parked or ended. Encrypted at rest."""
    created_at: float = field(default_factory=time.time)
    updated_at: float = field(default_factory=time.time)


class RunKey(NamedTuple):
    digest: str
    request_hash: str


async def due_runs(system: System, busy: Collection[str]) -> list[tuple[str, str, str]]:
    """The tenant, id and status of runs to take up or to erase, but for those of `busy` tenants."""
    values = {"now": time.time(), "busy": list(busy)}
    return await system.read(lambda connection: [tuple(row) for row in connection.execute(_DUE, values)])


class Runs:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    async def begin(self, row: RunRow, step: Step, key: RunKey | None) -> bool:
        """Lease a new run, or an ended one to go on with. False if the key is taken, or the run has moved on."""
        scope, fence = self._scope, row.fence
        row.status, row.fence, row.cancelling, row.outcome = "running", fence + 1, False, None
        values = {each.name: getattr(row, each.name) for each in fields(row)} | {"tenant_id": scope.tenant}
        sealed = self._sealed(row, [step])

        def begin(connection: Connection) -> bool:
            if key and connection.execute(_GET_KEY, self._at(key.digest)).first():
                return False
            if not fence:
                connection.execute(_ADD_RUN, values)
            elif not connection.execute(_FENCED, values | self._fence(row, fence)).rowcount:
                return False
            scope.engine.insert(connection, run_steps, sealed)
            if key:
                connection.execute(_ADD_KEY, key._asdict() | {"tenant_id": scope.tenant, "run_id": row.run_id})
            return True

        return await scope.write(begin)

    async def claim(self, run_id: str, until: float) -> tuple[RunRow, float | None] | None:
        """Lease a run that nobody holds, if it can go on. With the row comes when its last lease lapsed, if it did."""
        here, leased = self._at(run_id), {"due": until, "waiting_on": None, "outcome": None}

        def claim(connection: Connection) -> tuple[RunRow, float | None] | None:
            if (found := connection.execute(_FREE, here | {"now": time.time()}).first()) is None:
                return None
            return self._decode(connection.execute(_TAKE, here | leased).one()), None if found.waiting_on else found.due

        return await self._scope.write(claim)

    async def renew(self, row: RunRow, until: float) -> bool:
        """False if the lease is lost. Like `save`, it brings `row.cancelling` up to date."""
        values = self._fence(row, row.fence) | {"due": until}
        found = await self._scope.write(lambda connection: connection.execute(_RENEW, values).all())
        row.cancelling |= any(each.cancelling for each in found)
        return bool(found)

    async def save(
        self,
        row: RunRow,
        steps: Sequence[Step],
        *entries: Entry,
        forget: bool = False,
        free_key: str | None = None,
    ) -> bool:
        """Store the row and new steps, unless the lease is lost. With `forget`, all its steps are erased instead."""
        scope, row.updated_at = self._scope, time.time()
        outcome = scope.cipher.seal(row.outcome, f"outcome of {row.run_id}") if row.outcome else None
        values = row.status, row.due, row.waiting_on, row.updated_at, outcome, scope.tenant, row.run_id, row.fence
        sealed = [] if forget else self._sealed(row, steps)

        def save(connection: Connection) -> Sequence[Any] | Literal[False]:
            if not (found := scope.engine.fetch(connection, _SAVE, *values)):
                return False
            scope.engine.insert(connection, run_steps, sealed)
            if row.waiting_on:
                self._wake(connection, row.run_id)
            if forget:
                connection.execute(_DROP_STEPS, self._at(row.run_id))
            if free_key:
                connection.execute(_DROP_KEY, self._at(free_key))
            return found[0]

        if (saved := await scope.write(save, *entries)) is False:
            return False
        row.cancelling |= bool(saved[0])
        return True

    async def ask_to_cancel(self, run_id: str, entry: Entry) -> bool:
        """Whoever holds the lease, now or next, ends the run."""
        where = self._scope.owns(runs, run_id=run_id), runs.c.status.in_(ACTIVE)
        update = runs.update().where(*where).values(cancelling=True)

        def ask(connection: Connection) -> bool:
            asked = connection.execute(update).rowcount == 1
            self._wake(connection, run_id)
            return asked

        return await self._scope.write(ask, entry)

    async def erase(self, run_ids: Sequence[str], due_before: float, entry: Entry | None = None) -> bool:
        """Only those that have ended."""
        scope = self._scope
        ended = scope.owns(runs), runs.c.run_id.in_(run_ids), runs.c.status.not_in(ACTIVE), runs.c.due < due_before

        def erase(connection: Connection) -> bool:
            gone = connection.scalars(runs.delete().where(*ended).returning(runs.c.run_id)).all()
            for table in (run_steps, run_keys):
                connection.execute(table.delete().where(scope.owns(table), table.c.run_id.in_(gone)))
            return bool(gone)

        return await scope.write(erase, entry)

    async def get(self, run_id: str) -> RunRow | None:
        row = await self._scope.read(lambda connection: connection.execute(_GET_RUN, self._at(run_id)).first())
        return None if row is None else self._decode(row)

    async def waiting_on(self, call_id: str) -> str | None:
        query = select(runs.c.run_id).where(self._scope.owns(runs, waiting_on=call_id))
        run_id: str | None = await self._scope.read(lambda connection: connection.scalar(query))
        return run_id

    async def by_key(self, digest: str) -> tuple[RunRow, str] | None:
        """The run that holds an idempotency key, and the hash of the request that it came with."""
        held = await self._scope.read(lambda connection: connection.execute(_GET_KEY, self._at(digest)).first())
        return (row, held.request_hash) if held and (row := await self.get(held.run_id)) else None

    async def steps(self, run_id: str, after: int = 0) -> list[Step]:
        values = self._at(run_id) | {"after": after}
        rows = await self._scope.read(lambda connection: connection.execute(_GET_STEPS, values).all())
        return [self._scope.cipher.open(row.data, f"step {row.seq} of {row.run_id}") for row in rows]

    async def page(self, *, user_id: str | None, status: str | None, before: str | None, limit: int) -> list[RunRow]:
        """Newest first."""
        query = select(runs).where(self._scope.owns(runs, user_id=user_id, status=status))
        query = (query.where(runs.c.run_id < before) if before else query).order_by(runs.c.run_id.desc()).limit(limit)
        return [self._decode(row) for row in await self._scope.read(lambda connection: connection.execute(query).all())]

    def _at(self, wanted: str) -> dict[str, Any]:
        return {"tenant": self._scope.tenant, "wanted": wanted}

    def _fence(self, row: RunRow, fence: int) -> dict[str, Any]:
        return self._at(row.run_id) | {"held": fence}

    def _wake(self, connection: Connection, run_id: str) -> None:
        """Make it due if it waits and need not."""
        connection.execute(_WAKE, self._at(run_id) | {"due": time.time()})

    def _sealed(self, row: RunRow, steps: Sequence[Step]) -> Rows:
        seal, tenant = self._scope.cipher.seal, self._scope.tenant
        return [(tenant, row.run_id, step["seq"], seal(step, f"step {step['seq']} of {row.run_id}")) for step in steps]

    def _decode(self, row: Row[Any]) -> RunRow:
        values = row._asdict()
        del values["tenant_id"]
        values["outcome"] = row.outcome and self._scope.cipher.open(row.outcome, f"outcome of {row.run_id}")
        return RunRow(**values)

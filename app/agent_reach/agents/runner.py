"""Getting runs going on this replica: new ones, and those that have become runnable anywhere."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from agent_reach.access.caller import Caller
from agent_reach.access.identity import Identities
from agent_reach.agents.lease import DAY, Cancelled, Lease, Listener, RunSettings
from agent_reach.agents.loop import Loop
from agent_reach.agents.transcript import Transcript
from agent_reach.calls.call import failure
from agent_reach.calls.path import Calls
from agent_reach.catalog.agents import AGENT
from agent_reach.completions.path import Completions
from agent_reach.errors import Forbidden, NotFound, Overloaded, ReachError
from agent_reach.outbound.bounds import Bounds
from agent_reach.outbound.gate import Gate
from agent_reach.outbound.resources import Shared
from agent_reach.outbound.tasks import Tasks, shield
from agent_reach.store.database import Store
from agent_reach.store.records import Entry
from agent_reach.store.runs import ACTIVE, RunKey, RunRow, Runs, Step, due_runs
from agent_reach.visit import Visit

_QUEUE_SECONDS = 30
_TURN_SECONDS = 0.5
_MAX_TAKEOVERS = 5


class Abandoned(ReachError):
    type = "run_abandoned"


@dataclass(slots=True)
class Started:
    row: RunRow
    loop: Loop | None = None
    task: asyncio.Task[None] | None = None
    """None when an idempotency key led to a run that was there already."""

    async def wait(self) -> None:
        """Until it is parked or has ended. The run goes on if the waiter is cancelled."""
        if self.task:
            await shield(self.task)


class Runner:
    def __init__(
        self,
        calls: Calls,
        completions: Completions,
        identities: Identities,
        tasks: Tasks,
        store: Store,
        visit: Callable[[Caller], Visit],
        bounds: Shared[Bounds],
    ) -> None:
        self._calls, self._completions, self.identities = calls, completions, identities
        self._tasks, self._store, self._visit = tasks, store, visit
        self._settings, self._bounds = RunSettings.load(), bounds
        self._gates: dict[str, Gate] = {}
        self._working: dict[str, Started] = {}

    async def begin(
        self, visit: Visit, row: RunRow, earlier: list[Step], step: Step, key: RunKey | None, listener: Listener | None
    ) -> Started | None:
        """None if another request took the key or the run first."""
        tenant, gate = visit.caller.tenant, self._gate(visit.caller.tenant)
        step |= {"seq": len(earlier) + 1, "type": "input", "key": key and key.digest}
        step |= {"caller": asdict(visit.caller), "context": visit.context}
        transcript = Transcript([*earlier, step])
        await _redact(visit, transcript)
        await gate.acquire(tenant, 1, _QUEUE_SECONDS)
        try:
            row.due = time.time() + self._settings.run_lease_seconds
            if await Runs(visit.store.scope).begin(row, step, key):
                return self._start(Lease(visit, row, transcript, self._settings, listener), gate, None)
        except BaseException:
            gate.release(tenant)
            raise
        gate.release(tenant)
        return None

    async def pick_up(self) -> None:
        expired = defaultdict[str, list[str]](list)
        resuming, busy = [], [*filter(self._full, self._gates)]
        for tenant, run_id, status in await due_runs(self._store.system, busy):
            if status not in ACTIVE:
                expired[tenant].append(run_id)
            elif run_id not in self._working and tenant not in busy and not self._full(tenant):
                try:
                    await self._gate(tenant).acquire(tenant, 1, _TURN_SECONDS)
                except Overloaded:  # other replicas hold all the slots of a gate too narrow to divide
                    busy.append(tenant)
                else:
                    resuming.append(self._tasks.start(self._resume(tenant, run_id, self._gate(tenant))))
        for tenant, run_ids in expired.items():
            await Runs(self._store.tenant(tenant).scope).erase(run_ids, time.time())
        if resuming:
            await asyncio.wait(resuming)

    async def take_up(self, tenant: str, run_id: str) -> Started | None:
        """One run, if it can go on here: for a program with no server, which picks up no other's."""
        if run_id not in self._working:
            await self._gate(tenant).acquire(tenant, 1, _QUEUE_SECONDS)
            await self._resume(tenant, run_id, self._gate(tenant))
        return self._working.get(run_id)

    async def stop(self, tenant: str, run_id: str) -> None:
        """End a run that is marked as cancelling, unless it is another replica's to end."""
        if working := self._working.get(run_id):
            assert working.loop
            working.loop.lease.cancel()
            await working.wait()
        if started := await self._resume(tenant, run_id, None):
            await started.wait()

    def _gate(self, tenant: str) -> Gate:
        if tenant not in self._gates:
            name, limit = "one of the tenant's active runs", self._settings.active_runs
            self._gates[tenant] = self._bounds.get().gate(tenant, name, limit)
        return self._gates[tenant]

    def _full(self, tenant: str) -> bool:
        return self._gate(tenant).active >= self._gate(tenant).limit

    async def _resume(self, tenant: str, run_id: str, gate: Gate | None) -> Started | None:
        """The slot that is held in `gate` goes to the run, or is released."""
        started, runs = None, Runs(self._store.tenant(tenant).scope)
        try:
            if claimed := await runs.claim(run_id, time.time() + self._settings.run_lease_seconds):
                row, lapsed = claimed
                if lease := await self._revive(runs, row):
                    started = self._start(lease, gate, await self._refusal(lease, lapsed))
        finally:
            if gate and not started:
                gate.release(tenant)
        return started

    async def _revive(self, runs: Runs, row: RunRow) -> Lease | None:
        transcript = Transcript(await runs.steps(row.run_id))
        opening = transcript.now.opening
        caller = Caller(**opening["caller"])
        try:
            visit = self._visit(caller)
        except NotFound:
            error = Abandoned("The run's tenant is no longer in the config.")
            row.status, row.outcome, row.due = "failed", failure(error), time.time() + DAY
            who: tuple[Any, ...] = (row.trace_id, caller.user_id, caller.role, caller.key_id)
            entry = Entry("run", AGENT + row.agent, "failed", *who)
            entry.error_type, entry.detail = error.type, {"run_id": row.run_id, "error": error.message}
            await runs.save(row, [], entry, forget=True)
            return None
        visit.context = opening["context"]
        await visit.join(row.trace_id)
        await _redact(visit, transcript)
        return Lease(visit, row, transcript, self._settings)

    async def _refusal(self, lease: Lease, lapsed: float | None) -> ReachError | None:
        """Why a run that has been claimed must not go on."""
        now = lease.transcript.now
        if not await self.identities.still_valid(lease.visit.caller):
            return Forbidden("The key that started this run has been revoked or has expired.")
        if lapsed is None:
            return None
        lease.add("taken_over")
        await lease.save()
        if unwanted(lease):
            return Cancelled("The run was cancelled: its replica stopped, and its client has gone.")
        # After a day, the record that shows a write to be done may have expired.
        if now.takeovers > _MAX_TAKEOVERS or lapsed < time.time() - DAY:
            return Abandoned("The run was cut off too often, or too long ago, to go on with. Ask again.")
        return None

    def _start(self, lease: Lease, gate: Gate | None, refusal: ReachError | None) -> Started:
        loop, run_id = Loop(self._calls, self._completions, lease), lease.row.run_id
        task = self._tasks.start(loop.run(refusal))
        started = self._working[run_id] = Started(lease.row, loop, task)

        def finished(_: object) -> None:
            if self._working.get(run_id) is started:
                del self._working[run_id]
            if gate:
                gate.release(lease.visit.caller.tenant)

        task.add_done_callback(finished)
        return started


def unwanted(lease: Lease) -> bool:
    """Whether to drop a run whose client has gone: it cannot ask for the answer again, and nothing is half done."""
    now = lease.transcript.now
    return not (now.opening["keep"] or now.opening["key"] or now.began_writing or now.wrote)


async def _redact(visit: Visit, transcript: Transcript) -> None:
    """A run can outlive its trace's own list of values to mask."""
    if transcript.redacted:
        await visit.redact(transcript.redacted)

"""What a caller can do with runs: start, continue, read, follow, cancel and erase them."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator
from dataclasses import replace
from typing import Any

from agent_reach.agents.codec import encode
from agent_reach.agents.lease import Listener
from agent_reach.agents.loop import find_agent
from agent_reach.agents.replays import key_of, reused
from agent_reach.agents.runner import Runner, Started
from agent_reach.agents.views import describe, event_of, masked
from agent_reach.catalog.agents import AGENT
from agent_reach.config.redaction import Redactor
from agent_reach.errors import BadRequest, Conflict, Forbidden, NotFound, ReachError, StoreUnavailable, TooLarge
from agent_reach.ids import new_id
from agent_reach.providers.types import ChatRequest
from agent_reach.store.records import Entry
from agent_reach.store.runs import ACTIVE, RunKey, RunRow, Runs, Step
from agent_reach.visit import Visit

Events = AsyncGenerator[list[dict[str, Any]]]

MAX_STEPS = 2000
_POLL_SECONDS = 0.5
_FOLLOW_SECONDS = 600
"""A token cannot be checked again, so a follower must come back with its credential now and then."""


class Feed:
    """The events of a run on this replica, as they happen, the pieces of its text among them."""

    def __init__(self) -> None:
        self._queue: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()
        self.listener: Listener = self._queue.put_nowait

    async def events(self, started: Started) -> Events:
        if started.task:
            started.task.add_done_callback(lambda _: self._queue.put_nowait(None))
            batch: list[dict[str, Any] | None] = []
            while None not in batch:
                batch = [await self._queue.get(), *(self._queue.get_nowait() for _ in range(self._queue.qsize()))]
                yield [event for event in batch if event]
        await started.wait()


class AgentRuns:
    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    async def start(
        self,
        visit: Visit,
        request: ChatRequest,
        *,
        continuing: str | None = None,
        key: str | None = None,
        keep: bool = True,
        doubtful: bool | None = None,
        listener: Listener | None = None,
    ) -> Started:
        """`request.model` is `agent/NAME`, unless `continuing` names a run.

        Without `keep`, the conversation is erased when the run ends, and so cannot be continued.
        `doubtful` is what `retries.attempt` gave.
        """
        runs, name = Runs(visit.store.scope), request.model
        try:
            if continuing:
                row = await self._own(visit, continuing)
                name = AGENT + row.agent
            else:
                row = RunRow(new_id("run_"), name.removeprefix(AGENT), visit.trace_id, visit.caller.user_id)
            _check(visit, row.agent, request)
            step = {"request": encode(replace(request, model=name)), "keep": keep}
            step |= {} if doubtful is None else {"doubtful": doubtful}
            held = None if key is None else key_of(visit, key, step, visit.context, continuing)
            if held and (first := await self._replay(visit, runs, held)):
                return first
            earlier = await _history(runs, row) if continuing else []
            if started := await self._runner.begin(visit, row, earlier, step, held, listener):
                return started
            if held and (first := await self._replay(visit, runs, held)):
                return first
            raise Conflict("Another request got to this run first. Read it, then try again.")
        except ReachError as error:
            if not isinstance(error, StoreUnavailable):
                await visit.record(visit.entry("run", name, "refused", error=error))
            raise

    async def read(self, visit: Visit, run_id: str) -> dict[str, Any]:
        """With its steps, while they are kept. Only its own user's answer is left unmasked."""
        row = await self._find(visit, run_id)
        steps = [] if _withheld(visit, row) else await Runs(visit.store.scope).steps(run_id)
        redacted = await _redacted(visit, row, steps)
        run = masked(describe(row), None if visit.caller.user_id == row.user_id else redacted)
        return run | {"steps": [masked(event_of(step), redacted) for step in steps]}

    async def wake(self, visit: Visit, call_id: str) -> None:
        """Set going the run that waits on this call, if there is one and the call has ended."""
        if run_id := await Runs(visit.store.scope).waiting_on(call_id):
            await self._runner.take_up(visit.caller.tenant, run_id)

    async def carry_on(self, visit: Visit, run_id: str) -> dict[str, Any]:
        """Read it once it has gone as far as it can here."""
        await self._find(visit, run_id)
        if started := await self._runner.take_up(visit.caller.tenant, run_id):
            await started.wait()
        return await self.read(visit, run_id)

    async def page(self, visit: Visit, status: str | None, before: str | None, limit: int) -> list[dict[str, Any]]:
        """Newest first, without what they said: an admin's are all, and another's are their own."""
        user_id = None if visit.caller.administers else visit.caller.user_id
        rows = await Runs(visit.store.scope).page(user_id=user_id, status=status, before=before, limit=limit)
        return [describe(replace(row, outcome=None)) for row in rows]

    async def follow(self, visit: Visit, run_id: str, after: int = 0) -> Events:
        """Stored steps from any replica, and the run itself each time it parks or ends. A batch may be empty."""
        runs, until, told = Runs(visit.store.scope), time.monotonic() + _FOLLOW_SECONDS, None
        while time.monotonic() < until:
            row = await self._find(visit, run_id)  # first, so that no step before its end is missed
            steps = [] if _withheld(visit, row) else await runs.steps(run_id, after)
            events = [*map(event_of, steps)]
            after = events[-1]["seq"] if events else after
            if row.status != "running" and told != row.updated_at:
                events, told = [*events, {"type": "run"} | describe(row)], row.updated_at
            if events and not await self._runner.identities.still_valid(visit.caller):
                raise Forbidden("This key has been revoked or has expired.")
            redacted = await _redacted(visit, row, steps) if events else None
            yield [masked(event, redacted) for event in events]
            if row.status not in ACTIVE:
                return
            await asyncio.sleep(_POLL_SECONDS)

    async def cancel(self, visit: Visit, run_id: str) -> dict[str, Any]:
        """A write that was sent is waited for, and a parked call is withdrawn."""
        row = await self._find(visit, run_id)
        entry = _entry(visit, row, "cancel_asked")
        if await Runs(visit.store.scope).ask_to_cancel(run_id, entry):
            visit.observe(entry)
            await self._runner.stop(visit.caller.tenant, run_id)
        return await self.read(visit, run_id)

    async def erase(self, visit: Visit, run_id: str) -> None:
        row = await self._find(visit, run_id)
        entry = _entry(visit, row, "erased")
        if not await Runs(visit.store.scope).erase([run_id], math.inf, entry):
            raise Conflict("This run has not ended. Cancel it first.")
        visit.observe(entry)

    async def _find(self, visit: Visit, run_id: str) -> RunRow:
        row = await Runs(visit.store.scope).get(run_id)
        if row is None or not (visit.caller.administers or visit.caller.user_id == row.user_id):
            raise NotFound(f"There is no run '{run_id[:64]}'.")
        return row

    async def _own(self, visit: Visit, run_id: str) -> RunRow:
        row = await self._find(visit, run_id)
        if row.user_id != visit.caller.user_id:
            raise Forbidden("Only the user who started a run can continue it.")
        await visit.join(row.trace_id)
        return row

    async def _replay(self, visit: Visit, runs: Runs, key: RunKey) -> Started | None:
        if (found := await runs.by_key(key.digest)) is None:
            return None
        row, request_hash = found
        if request_hash != key.request_hash:
            raise reused()
        await visit.record(_entry(visit, row, "replayed"))
        return Started(row)


def _entry(visit: Visit, row: RunRow, status: str) -> Entry:
    return visit.entry("run", AGENT + row.agent, status, detail={"run_id": row.run_id})


def _check(visit: Visit, name: str, request: ChatRequest) -> None:
    model = find_agent(visit, name).spec.model
    if request.tools:
        names = ", ".join(tool.name[:64] for tool in request.tools[:5])
        raise BadRequest(
            f"tools: the agent '{name}' runs its own tools on the server, and takes none from the client ({names}). "
            f"Leave `tools` out, or send them to the model '{model}'."
        )


async def _history(runs: Runs, row: RunRow) -> list[Step]:
    if row.status in ACTIVE:
        raise Conflict(f"This run is {row.status}. Wait for it to end, or cancel it, before you continue it.")
    if not (steps := await runs.steps(row.run_id)):
        raise Conflict("This run's conversation was not kept. Send the whole conversation, or start at /v1/runs.")
    if len(steps) >= MAX_STEPS:
        raise TooLarge(f"This run has reached the limit of {MAX_STEPS:,} steps. Start a new one.")
    return steps


def _withheld(visit: Visit, row: RunRow) -> bool:
    """Until a run ends, its steps may hold a `redact` value that the model has yet to name, and so to get masked."""
    return row.status in ACTIVE and visit.caller.user_id != row.user_id and visit.snapshot.redacts


async def _redacted(visit: Visit, row: RunRow, steps: list[Step]) -> Redactor:
    """The trace's values, and the run's own copy of them, which may outlive the trace's."""
    theirs = replace(visit, redacted=None)
    await theirs.join(row.trace_id)
    values = {value for each in (*steps, row.outcome or {}) for value in each.get("redacted", ())}
    return Redactor(values.union(theirs.redacted.secrets if theirs.redacted else ()))

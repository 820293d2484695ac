"""Holding a run: adding its steps under the fence, keeping the lease alive, and being told to stop."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

from pydantic import Field, PositiveFloat, PositiveInt

from agent_reach.agents.sharing import RunVisit
from agent_reach.agents.transcript import Transcript
from agent_reach.agents.views import event_of, masked
from agent_reach.config.settings import EnvSettings
from agent_reach.errors import Conflict, ReachError, StoreUnavailable, Unavailable
from agent_reach.store.records import Entry
from agent_reach.store.runs import RunRow, Runs, RunStatus, Step
from agent_reach.visit import Visit

DAY = 86400

Listener = Callable[[dict[str, Any]], None]


class RunSettings(EnvSettings):
    active_runs: PositiveInt = 50
    """Agent runs at work at once, for each tenant over all workers and replicas."""
    run_lease_seconds: PositiveFloat = 15
    """How long a replica may be silent before another takes over its runs."""
    run_days: float = Field(7, ge=1)
    """How long a run that has ended can be read, continued, and replayed by its idempotency key."""


class Cancelled(Conflict):
    type = "run_cancelled"


class DeadlinePassed(ReachError):
    type, status = "run_timeout", 504


class LeaseLost(Unavailable):
    type, retryable = "run_moved", False


class Lease:
    def __init__(
        self, visit: Visit, row: RunRow, transcript: Transcript, settings: RunSettings, listener: Listener | None = None
    ) -> None:
        self.visit, self.row, self.transcript, self.listener = RunVisit.of(visit), row, transcript, listener
        self._runs, self._settings = Runs(visit.store.scope), settings
        self._unsaved: list[Step] = []
        self._stop: ReachError | None = None
        self._timer: asyncio.Timeout | None = None
        self._started = time.perf_counter() - transcript.now.times["total_ms"] / 1000

    def add(self, kind: str, **content: Any) -> None:
        """It is stored by the next `save`."""
        step = {"seq": self.transcript.length + 1, "type": kind, **content}
        self.transcript.apply(step)
        self._unsaved.append(step)

    @property
    def times(self) -> dict[str, float]:
        times = self.transcript.now.times | {"total_ms": (time.perf_counter() - self._started) * 1000}
        return {name: round(value, 3) for name, value in times.items()}

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self.transcript.now.times[name] += (time.perf_counter() - started) * 1000

    async def save(self) -> None:
        await self._save(time.time() + self._settings.run_lease_seconds, None, None)

    async def wait_for(self, call_id: str, status: RunStatus, entry: Entry | None) -> None:
        """Give the lease up until that call has ended."""
        self.row.status = status
        await self._save(None, call_id, entry)

    async def end(self, status: RunStatus, entry: Entry) -> None:
        now = self.transcript.now
        self.row.status = status
        # A failure that did nothing may be tried again under the same key.
        free_key = None if status == "ok" or now.wrote else now.opening["key"]
        erased_at = time.time() + self._settings.run_days * DAY
        await self._save(erased_at, None, entry, forget=not now.opening["keep"], free_key=free_key)

    async def _save(self, due: float | None, waiting_on: str | None, entry: Entry | None, **options: Any) -> None:
        held = await self.visit.take()
        steps, redacted, entries = self._unsaved, self.visit.redacted, [*held, entry] if entry else held
        self.row.due, self.row.waiting_on, self._unsaved = due, waiting_on, []
        to_mask = {"redacted": sorted(redacted.secrets)} if redacted else {}
        if steps:
            steps[-1]["times"] = self.times
            if to_mask and to_mask["redacted"] != self.transcript.redacted:
                steps[-1]["redacted"] = self.transcript.redacted = to_mask["redacted"]
        if self.row.outcome:
            self.row.outcome |= to_mask
        if not await self._runs.save(self.row, steps, *entries, **options):
            if held:  # they tell of what was done all the same
                await self.visit.store_alone(held)
            raise self._lost()
        for each in entries:
            self.visit.observe(each)
        if self.listener:
            for step in steps:
                self.listener(masked(event_of(step), redacted))

    async def keep_alive(self) -> None:
        seconds = self._settings.run_lease_seconds
        while True:
            await asyncio.sleep(seconds / 3)
            with suppress(StoreUnavailable):  # the fence still holds
                if not await self._runs.renew(self.row, time.time() + seconds):
                    self._interrupt(self._lost())
                elif self.row.cancelling:
                    self.cancel()

    async def hand_over(self) -> None:
        """Let the lease lapse now, so that another replica need not wait for it."""
        with suppress(StoreUnavailable):
            await self._runs.renew(self.row, time.time())

    def cancel(self) -> None:
        self._interrupt(Cancelled("The run was cancelled."))

    def check(self, timeout: float) -> float:
        """Raises if the run must stop. Gives the seconds that it has left."""
        if self.row.cancelling:
            self.cancel()
        if self._stop:
            raise self._stop
        if (left := self._started + timeout - time.perf_counter()) <= 0:
            raise _late(timeout)
        return left

    @asynccontextmanager
    async def interruptible(self, timeout: float) -> AsyncIterator[None]:
        """For a model's turn or a read. A write is always waited for, so that the run knows what became of it."""
        try:
            async with asyncio.timeout(self.check(timeout)) as self._timer:
                self.visit.holding = True
                yield
        except TimeoutError:
            raise self._stop or _late(timeout) from None
        finally:
            self._timer, self.visit.holding = None, False

    def _interrupt(self, reason: ReachError) -> None:
        self._stop = self._stop or reason
        if self._timer and not self._timer.expired():
            self._timer.reschedule(0)

    def _lost(self) -> LeaseLost:
        return LeaseLost(f"Another replica has taken this run over. Read it at /v1/runs/{self.row.run_id}.")


def _late(timeout: float) -> DeadlinePassed:
    return DeadlinePassed(f"The agent did not finish within {timeout:g} s. Ask for less, or raise its `timeout`.")

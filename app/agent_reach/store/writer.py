"""Group commit: whatever is submitted while one transaction is under way shares the next."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, select

from agent_reach.errors import StoreUnavailable
from agent_reach.store.chain import Chain
from agent_reach.store.engine import WRITE_TIMEOUT, Engine, unavailable
from agent_reach.store.records import Entry
from agent_reach.store.tables import tenants

_MAX_BATCH = 512

Bulk = Callable[[Connection, list[Any]], Sequence[Any]]
"""Gives a result for each item. False means that the item's entries are not to be written."""


@dataclass(slots=True)
class _Job:
    tenant: str
    entries: Sequence[Entry]
    bulk: Bulk | None
    item: Any
    done: asyncio.Future[Any]
    result: Any = None


class _Rejected(Exception):
    """The batch failed before its commit was sent, so it is safe to run its jobs again."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Writer:
    def __init__(self, engine: Engine, chain: Chain) -> None:
        self._engine = engine
        self.chain = chain
        self.failing = False
        """Whether a write has failed since an entry was last stored."""
        self._queues: dict[str, list[_Job]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._known: set[str] = set()
        self._closed = False

    def submit(
        self, tenant: str, entries: Sequence[Entry], bulk: Bulk | None = None, item: Any = None
    ) -> asyncio.Future[Any]:
        """The job is queued on return, and cancelling the future does not take it back."""
        if self._closed:
            raise StoreUnavailable("The server is shutting down. Try again shortly.", retry_after=1)
        loop = asyncio.get_running_loop()
        lane = "" if self._engine.one_writer else tenant
        queue = self._queues.get(lane)
        if queue is None:
            queue = self._queues[lane] = []
            task = loop.create_task(self._drain(lane, queue))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        job = _Job(tenant, entries, bulk, item, loop.create_future())
        queue.append(job)
        return job.done

    async def close(self) -> None:
        self._closed = True
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def _drain(self, lane: str, queue: list[_Job]) -> None:
        batch: list[_Job] = []
        try:
            while queue:
                batch = queue[:_MAX_BATCH]
                del queue[:_MAX_BATCH]
                try:
                    await self._commit(batch)
                except Exception as error:
                    # The database itself is failing. Those who queued meanwhile would only wait as long again.
                    self._fail(batch + queue, error)
                    queue.clear()
        finally:
            del self._queues[lane]
            for job in batch + queue:
                job.done.cancel()

    async def _commit(self, batch: list[_Job]) -> None:
        for tenant in {job.tenant for job in batch} - self._known:
            await self._register(tenant)
        try:
            await self._engine.write(batch[0].tenant, lambda connection: self._apply(connection, batch))
        except _Rejected as rejected:
            if len(batch) == 1:
                self._fail(batch, rejected.error)
            else:
                await self._commit(batch[: len(batch) // 2])
                await self._commit(batch[len(batch) // 2 :])
            return
        for job in batch:
            if job.entries and job.result is not False:
                self.failing = False
            if not job.done.done():
                job.done.set_result(job.result)

    def _apply(self, connection: Connection, batch: list[_Job]) -> None:
        """No job has been answered, so any order among them is one in which they might have come."""
        alike: dict[Bulk, list[_Job]] = {}
        entries: dict[str, list[Entry]] = {}
        for job in batch:
            if job.bulk:
                alike.setdefault(job.bulk, []).append(job)
        try:
            for bulk, jobs in alike.items():
                for job, result in zip(jobs, bulk(connection, [job.item for job in jobs]), strict=True):
                    job.result = result
            for job in batch:
                if job.entries and job.result is not False:
                    entries.setdefault(job.tenant, []).extend(job.entries)
            for tenant, some in entries.items():
                self.chain.append(connection, tenant, some)
        except Exception as error:
            raise _Rejected(error) from error

    async def _register(self, tenant: str) -> None:
        def register(connection: Connection) -> None:
            if not connection.scalar(select(tenants.c.tenant_id).where(tenants.c.tenant_id == tenant)):
                connection.execute(tenants.insert().values(tenant_id=tenant, folded_seq=0))
                self._engine.add_partition(connection, tenant)

        async with asyncio.timeout(WRITE_TIMEOUT):
            await self._engine.alter(register, tenant)
        self._known.add(tenant)

    def _fail(self, jobs: list[_Job], error: Exception) -> None:
        failure = unavailable(error)
        self.failing |= isinstance(failure, StoreUnavailable)
        for job in jobs:
            if not job.done.done():
                # Each waiter gets an error of its own, because the call path writes its call id on it.
                job.done.set_exception(failure if len(jobs) == 1 else StoreUnavailable(str(failure), retry_after=1))

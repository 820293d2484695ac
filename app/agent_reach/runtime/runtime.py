"""The object that doors are given. It builds every part, and closes them in reverse."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from agent_reach.access.caller import Caller
from agent_reach.access.identity import Identities
from agent_reach.access.quotas import Quotas
from agent_reach.agents.runner import Runner
from agent_reach.agents.service import Agents
from agent_reach.calls import ledger
from agent_reach.calls.approvals import Approvals
from agent_reach.calls.path import Calls
from agent_reach.calls.webhook import Webhooks
from agent_reach.catalog.compiler import Catalog, Compiler
from agent_reach.catalog.snapshot import Snapshot
from agent_reach.completions.path import Completions
from agent_reach.config.problems import suggest
from agent_reach.config.settings import Settings
from agent_reach.errors import NotFound, StoreUnavailable
from agent_reach.ids import new_id
from agent_reach.outbound.bounds import bounds_of
from agent_reach.outbound.engine import open_engine
from agent_reach.outbound.gate import Gate
from agent_reach.outbound.messages import Transport, TransportOptions
from agent_reach.outbound.resources import Resources
from agent_reach.outbound.tasks import Tasks, stop
from agent_reach.runtime.live import First, LiveConfig
from agent_reach.runtime.loading import ConfigOrigin
from agent_reach.runtime.watching import Watcher
from agent_reach.store.database import DATABASE_FILE, Store
from agent_reach.store.records import Entry
from agent_reach.visit import Visit

UPKEEP_SECONDS = 10

log = logging.getLogger(__name__)


class Runtime:
    def __init__(self, settings: Settings, config: LiveConfig, resources: Resources, store: Store) -> None:
        self.settings, self.config, self.resources, self.store = settings, config, resources, store
        self.observers: list[Callable[[str, Entry], None]] = []
        self.tasks = Tasks()
        self.identities = Identities(store)
        self.quotas = Quotas(settings)
        self.webhooks = Webhooks(store.derive_key, self.tasks)
        self.gate = Gate("a free slot", settings.concurrency)
        self.calls = Calls(settings, self.quotas, self.webhooks, self.tasks, self.gate)
        self.approvals = Approvals(self.calls, self.identities)
        self.completions = Completions(self.quotas)
        runner = Runner(
            self.calls, self.completions, self.identities, self.tasks, store, self.visit, bounds_of(resources)
        )
        self.agents = Agents(runner, self.completions)
        self.draining = False

    @property
    def catalog(self) -> Catalog:
        return self.config.catalog

    def snapshot(self, tenant: str) -> Snapshot:
        if (snapshot := self.catalog.tenants.get(tenant)) is None:
            raise NotFound(f"There is no tenant '{tenant}'; {suggest(tenant, self.catalog.tenants)}")
        return snapshot

    def visit(self, caller: Caller, context: dict[str, Any] | None = None, trace_id: str | None = None) -> Visit:
        snapshot, store = self.snapshot(caller.tenant), self.store.tenant(caller.tenant)
        return Visit(caller, snapshot, store, context or {}, trace_id or new_id(), observers=self.observers)

    async def pick_up_runs(self) -> None:
        if not self.draining:  # a server that is stopping leaves them to the others
            await self.agents.pick_up()

    async def upkeep(self) -> None:
        """One round of what no request does. Every replica may do it at once."""
        for tenant, call_id in await self.store.system.overdue_calls(time.time()):
            store = self.store.tenant(tenant)
            if row := await store.calls.get(call_id):
                await ledger.settle(store, row)
        for tenant, snapshot in self.catalog.tenants.items():
            await self.webhooks.catch_up(snapshot, self.store.tenant(tenant))
        await self.store.sweep()
        await self.resources.sweep()


@asynccontextmanager
async def open_runtime(
    settings: Settings,
    *,
    serving: bool = False,
    variables: Mapping[str, str] | None = None,
    transport: Callable[[TransportOptions], Transport] = open_engine,
) -> AsyncIterator[Runtime]:
    """Raises SetupError. With `serving`, it also does a server's background work."""
    async with AsyncExitStack() as stack:
        origin = ConfigOrigin(settings, variables)
        settings = origin.settings
        resources = Resources(settings, transport)
        stack.push_async_callback(resources.close)
        compiler = Compiler(resources)
        first = First(origin, compiler)
        if first.refusal and not (serving and (settings.database_url or (settings.data_dir / DATABASE_FILE).exists())):
            raise first.refusal
        store = await Store.open(settings)
        stack.push_async_callback(store.close)
        config = LiveConfig(origin, compiler, store)
        stack.callback(config.close)
        await config.start(first, serving=serving)
        runtime = Runtime(settings, config, resources, store)
        stack.push_async_callback(runtime.quotas.close)
        stack.push_async_callback(runtime.tasks.drain, settings.drain_timeout)
        if serving:
            chores = ((runtime.upkeep, UPKEEP_SECONDS), (runtime.pick_up_runs, 1), (Watcher(config).look, 0))
            for work, seconds in chores:
                stack.push_async_callback(stop, asyncio.create_task(_every(seconds, work)))
        yield runtime


async def _every(seconds: float, work: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await work()
        except StoreUnavailable:
            log.warning("background work is waiting for the store")
        except Exception:
            log.exception("background work failed")
        await asyncio.sleep(seconds)

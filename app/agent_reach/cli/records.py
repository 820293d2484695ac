"""Opening the store for a command. It works even while the config is broken."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING

from agent_reach.cli.common import choose_tenant, run, settings

if TYPE_CHECKING:
    from agent_reach.config.settings import Settings
    from agent_reach.store.database import Store
    from agent_reach.store.tenant import TenantStore


def with_store[T](given: Settings, work: Callable[[Store], Awaitable[T]], *, create: bool = False) -> T:
    from agent_reach.store.database import Store, database_file

    async def opened() -> T:
        async with await Store.open(given) as store:
            return await work(store)

    if not (create or given.database_url):
        database_file(given)  # opening would make an empty one, which any check would pass
    return run(opened())


def with_records[T](config: str | None, tenant: str | None, work: Callable[[TenantStore], Awaitable[T]]) -> T:
    given = settings(config)

    async def chosen(store: Store) -> T:
        # A tenant that left the config keeps its records, and a new one has none yet.
        configured = (path.stem for path in Path(given.config).glob("tenants/[!.]*.y*ml"))
        known = {*await store.system.tenants(reserved=tenant is not None), *configured}
        return await work(store.tenant(choose_tenant(tenant, sorted(known))))

    return with_store(given, chosen)

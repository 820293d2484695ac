"""The one handle that reaches across tenants. It only reads, and on Postgres only the tables opened to it."""

from sqlalchemy import select, text

from agent_reach.store.engine import Engine, Work, guarded
from agent_reach.store.keys import key_row
from agent_reach.store.records import KeyRow
from agent_reach.store.tables import calls, keys, tenants

# Spelt out, because a planner matches a partial index only against literals.
_OPEN = text("status IN ('running', 'pending_approval')")
_OVERDUE_AT_ONCE = 1000


class System:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def read[T](self, work: Work[T]) -> T:
        """For a table whose migration said `isolate(..., system=True)`."""
        return await guarded(self._engine.read(None, work))

    async def find_key(self, digest: str) -> KeyRow | None:
        query = select(keys).where(keys.c.digest == digest)
        row = await self.read(lambda connection: connection.execute(query).first())
        return None if row is None else key_row(row)

    async def overdue_calls(self, now: float) -> list[tuple[str, str]]:
        """The tenant and id of running or parked calls past their deadline, the longest overdue first."""
        query = select(calls.c.tenant_id, calls.c.call_id).where(_OPEN, calls.c.deadline < now)
        query = query.order_by(calls.c.deadline).limit(_OVERDUE_AT_ONCE)
        return await self.read(lambda connection: [(tenant, call_id) for tenant, call_id in connection.execute(query)])

    async def tenants(self, *, reserved: bool = False) -> list[str]:
        """Every tenant that has ever written, whether or not the config still has it.

        The platform's own records are under `reserved` names, which start with `_`.
        """
        names = await self.read(lambda connection: sorted(connection.scalars(select(tenants.c.tenant_id))))
        return [name for name in names if reserved or not name.startswith("_")]

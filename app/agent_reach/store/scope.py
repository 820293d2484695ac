"""Transactions bound to one tenant: what the code for any table is built on."""

from collections.abc import Awaitable
from typing import Any, cast

from sqlalchemy import ColumnElement, Connection, Table, and_, func

from agent_reach.store.engine import Engine, Work, guarded
from agent_reach.store.records import Entry
from agent_reach.store.secret import Cipher, Secret
from agent_reach.store.writer import Bulk, Writer


class Scope:
    def __init__(self, tenant: str, engine: Engine, writer: Writer, secret: Secret) -> None:
        self.tenant = tenant
        self.cipher = Cipher(secret.derive(f"state of {tenant}"))
        self.engine = engine
        self._writer = writer

    def owns(self, table: Table, by: str | None = None, /, **equal: Any) -> ColumnElement[bool]:
        """The filter that every query needs, and further columns that must match where a value is given.

        `by` is the one of them whose index is the best way in. The others are hidden from the planner.
        """
        columns = {name: table.c[name] if by in (None, name) else unindexed(table.c[name]) for name in equal}
        given = (columns[name] == value for name, value in equal.items() if value is not None)
        return and_(table.c.tenant_id == self.tenant, *given)

    async def read[T](self, work: Work[T]) -> T:
        return await guarded(self.engine.read(self.tenant, work))

    async def write[T](self, work: Work[T], *entries: Entry | None) -> T:
        """Commit `work` and, unless it returns False, the entries with it.

        A tenant's writes run one at a time across all replicas, so `work` may look and then change. It may run in
        another thread, and again after a rollback, so it must touch nothing but the connection. A ReachError
        that it raises undoes it and reaches the caller; any other failure is StoreUnavailable.
        """
        return cast(T, await self.write_with_others(_in_turn, work, *entries))

    def write_with_others(self, bulk: Bulk, item: Any, *entries: Entry | None) -> Awaitable[Any]:
        """As `write`, for work that can be done in one go for all the items that share a commit."""
        return self._writer.submit(self.tenant, [entry for entry in entries if entry], bulk, item)


def unindexed[T](column: ColumnElement[T]) -> ColumnElement[T]:
    """The same value, of which a planner cannot even tell that it is not null, as a partial index may ask."""
    return func.coalesce(column, column)


def _in_turn(connection: Connection, works: list[Work[Any]]) -> list[Any]:
    return [work(connection) for work in works]

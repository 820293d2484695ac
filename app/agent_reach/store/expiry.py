"""Deleting what has had its time. The audit never expires."""

import time
from typing import Any

from pydantic import Field, PositiveFloat
from sqlalchemy import Column, ColumnElement, Connection, Delete, func, select

from agent_reach.config.settings import EnvSettings
from agent_reach.store.scope import Scope, unindexed
from agent_reach.store.tables import calls, snapshots, state

_DAY = 86400
_AT_ONCE = 500
"""Rows deleted under one hold of the write lock."""


class Retention(EnvSettings):
    snapshot_days: PositiveFloat = 7
    """How long a trace keeps its requests and replies."""
    call_days: float = Field(7, ge=1)
    """How long a finished call can be replayed by its idempotency key, fetched and undone."""


async def expire(scope: Scope, retention: Retention) -> None:
    now = time.time()
    finished = unindexed(calls.c.status).not_in(("pending_approval", "running", "outcome_unknown"))
    deletes = [
        # Snapshots are in time order, near enough, so the oldest are found without an index of their own.
        _first(scope, snapshots.c.seq).where(snapshots.c.at < now - retention.snapshot_days * _DAY),
        _first(scope, calls.c.updated_at, calls.c.updated_at < now - retention.call_days * _DAY, finished),
        _first(scope, state.c.expires_at, state.c.expires_at < now),
    ]

    def delete_some(connection: Connection) -> list[Delete]:
        return [delete for delete in deletes if connection.execute(delete).rowcount]

    while deletes:
        deletes = await scope.write(delete_some)


def _first(scope: Scope, order: Column[Any], *conditions: ColumnElement[bool]) -> Delete:
    """By a range. With `IN (SELECT …)`, Postgres may run the inner query again for each of the tenant's rows."""
    where = scope.owns(order.table), *conditions
    first = select(order).where(*where).order_by(order).limit(_AT_ONCE).subquery()
    return order.table.delete().where(*where, order <= select(func.max(first.c[0])).scalar_subquery())

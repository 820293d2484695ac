"""Reading a tenant's audit."""

import builtins
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

from sqlalchemy import Connection, Row, Select, func, literal_column, select

from agent_reach.jsonio import loads
from agent_reach.store import rollup
from agent_reach.store.chain import MAX_LABEL
from agent_reach.store.records import Entry, Step, Usage
from agent_reach.store.scope import Scope
from agent_reach.store.snapshots import decode, unpacked_size
from agent_reach.store.tables import audit, snapshots

FILTERS = ("kind", "name", "status", "user_id", "role", "key_id", "trace_id", "call_id")

MAX_STEPS = 2000
MAX_TRACE_BYTES = 32 * 1024 * 1024

# Not a join, for which a planner that takes the tenant to be small reads all its snapshots for each entry.
_ITS_SNAPSHOT = snapshots.c.tenant_id == audit.c.tenant_id, snapshots.c.seq == audit.c.seq
_DATA = select(snapshots.c.data).where(*_ITS_SNAPSHOT).scalar_subquery().label("data")
_SIZE = select(func.length(snapshots.c.data)).where(*_ITS_SNAPSHOT).scalar_subquery().label("size")
_LAST = 2**62
_USUAL = {"kind": "call", "status": "ok"}
"""The indexes on these columns leave the usual value out, so that the usual entry does not pay for them."""


def to_entry(row: Row[Any]) -> Entry:
    values = {name: value for name, value in row._asdict().items() if name not in ("tenant_id", "hash", "data")}
    return Entry(**values | {"detail": loads(row.detail)})


class Audit:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    async def list(
        self,
        *,
        since: float | None = None,
        until: float | None = None,
        before_seq: int | None = None,
        after_seq: int | None = None,
        limit: int = 100,
        **filters: str | None,
    ) -> builtins.list[Entry]:
        """Newest first, or oldest first from `after_seq`. Each of `FILTERS` that is given must match exactly."""
        equal = _given(filters)
        # An id matches a handful of rows. Any other index is then a worse way in, so expressions hide them all.
        by_id = next((name for name in ("call_id", "trace_id") if name in equal), None)
        seq = audit.c.seq + 0 if by_id else audit.c.seq
        query = self._in_order(by_id, equal, newest_first=after_seq is None).add_columns(audit)
        for name, value in equal.items():
            if not by_id and _USUAL.get(name, value) != value:
                query = query.where(audit.c[name] != literal_column(f"'{_USUAL[name]}'"))
        if since is not None:
            query = query.where(audit.c.at >= since)
        if until is not None:
            query = query.where(audit.c.at < until)
        unindexed = since is not None or until is not None or equal.keys() & {"role", "key_id", "kind"}

        low, high = (after_seq or 0) + 1, _LAST if before_seq is None else before_seq - 1

        def read(connection: Connection) -> builtins.list[Row[Any]]:
            spans = [(low, high)]
            if unindexed and not by_id:
                # The hourly totals know between which places to look.
                folded = rollup.span(connection, self._scope, since, until, equal)
                spans = [*([folded] if folded else []), (rollup.watermark(connection, self._scope) + 1, high)]
            rows: builtins.list[Row[Any]] = []
            for first, last in spans[:: -1 if after_seq is None else 1]:
                first, last = max(first, low), min(last, high)
                # A bound that excludes nothing is left out: Postgres would take it for a narrow range.
                within = [*([seq >= first] if first > 1 else []), *([seq <= last] if last < _LAST else [])]
                rows += connection.execute(query.where(*within).limit(limit - len(rows)))
            return rows

        return [to_entry(row) for row in await self._scope.read(read)]

    async def trace(self, trace_id: str, after_seq: int = 0) -> builtins.list[Step]:
        """Oldest first. Clients can add to a trace without end, so a very long one comes in parts."""
        rows = await self._scope.read(lambda connection: self.part_of_trace(connection, trace_id, after_seq, audit))
        fitting = _fitting(rows, lambda row: row.data and unpacked_size(row.data))
        return [Step(to_entry(row), row.data and decode(row.data)) for row in fitting]

    async def snapshot(self, seq: int) -> dict[str, Any] | None:
        """One entry's, until it expires."""
        query = select(snapshots.c.data).where(self._scope.owns(snapshots, seq=seq))
        data = await self._scope.read(lambda connection: connection.scalar(query))
        return decode(data) if data else None

    def part_of_trace(self, connection: Connection, trace_id: str, after_seq: int, what: Any) -> Sequence[Row[Any]]:
        """`what`, which has `seq`, and the snapshot's `data`, of as many next steps as may be in memory together."""
        seq = audit.c.seq + 0
        later = self._in_order("trace_id", {"trace_id": trace_id}).where(seq > after_seq)
        sizes = connection.execute(later.add_columns(audit.c.seq, _SIZE).limit(MAX_STEPS)).all()
        fitting = len(_fitting(sizes, lambda row: row.size))
        return connection.execute(later.add_columns(what, _DATA).limit(fitting)).all() if fitting else []

    def _in_order(self, by_id: str | None, equal: dict[str, str], *, newest_first: bool = False) -> Select[Any]:
        order = [audit.c[by_id], audit.c.seq] if by_id else [audit.c.seq]
        query = select().order_by(*(column.desc() if newest_first else column for column in order))
        query = query.where(self._scope.owns(audit, by_id, **{name: equal[name] for name in equal if name != by_id}))
        # As a range, the id stays part of the order, which only its own index gives. In a partition that has no
        # statistics yet, any other index would look as good.
        return query.where(audit.c[by_id] >= equal[by_id], audit.c[by_id] <= equal[by_id]) if by_id else query

    async def totals(self, since: float, *by: str, **filters: str | None) -> dict[tuple[Any, ...], rollup.Totals]:
        """Exact totals, keyed by the values of `by`. A `since` on the hour is the quickest.

        Group by `hour`, and group or filter by `kind`, `role` and any one of `name`, `user_id` and `key_id`.
        """
        equal = _given(filters)
        return await self._scope.read(lambda connection: rollup.totals(connection, self._scope, since, by, equal))

    async def usage(self, since: float, *, role: str | None = None, key_id: str | None = None) -> Usage:
        by_kind = await self.totals(since, "kind", role=role, key_id=key_id)
        tools, models = (by_kind.get((kind,), rollup.Totals()) for kind in ("call", "model"))
        return Usage(tools.calls, models.tokens, models.cost, models.calls)


def _fitting(rows: Sequence[Row[Any]], size: Callable[[Row[Any]], int | None]) -> list[Row[Any]]:
    totals = accumulate(size(row) or 0 for row in rows)
    return [row for row, total in zip(rows, totals, strict=True) if total <= MAX_TRACE_BYTES]


def _given(filters: dict[str, str | None]) -> dict[str, str]:
    if unknown := filters.keys() - FILTERS:
        raise TypeError(f"The audit has no filter named {unknown.pop()}")
    return {name: value[:MAX_LABEL] for name, value in filters.items() if value is not None}

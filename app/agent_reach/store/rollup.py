"""Hourly totals of the audit, so that no question about a period reads that period's rows.

The sweep folds entries in, up to a watermark. An answer is the folded hours plus the few entries past it.
Each facet is totalled on its own: their product could be as large as the audit.
It is totalled by the day too, so that a month of it is a few rows for each value.
"""

import math
from collections.abc import Iterator
from dataclasses import astuple, dataclass, fields
from functools import partial
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Connection, FromClause, and_, case, cast, exists, func, select, text

from agent_reach.store.chain import head
from agent_reach.store.scope import Scope, unindexed
from agent_reach.store.tables import audit, rollup, tenants

HOUR = 3600
DAY = 24 * HOUR
FACETS = ("name", "user_id", "key_id")

_UNFINISHED = ("pending_approval", "running")
_REFUSALS = ("refused", "denied")
_ERRORS = ("failed", "outcome_unknown")
_FOLD = 20_000
_DAILY = " by day"


@dataclass(slots=True)
class Totals:
    finished: int = 0
    """Entries with a final status, of any sort."""
    errors: int = 0
    """Of those, the failed and the unknown."""
    refusals: int = 0
    """Of those, the refused and the denied."""
    calls: int = 0
    """Capability and model calls that were admitted, each counted once however often it was replayed."""
    timed: int = 0
    duration_ms: float = 0
    """The sum over the `timed` entries, which are those that were finished and not refused."""
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0
    """Tokens and cost are those of model entries. A run's entry only repeats them."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def mean_ms(self) -> float | None:
        return self.duration_ms / self.timed if self.timed else None

    def add(self, row: Any) -> None:
        for name in _MEASURES:
            amount = getattr(row, name) or 0
            setattr(self, name, getattr(self, name) + (float(amount) if name in _FRACTIONS else int(amount)))


_MEASURES = [field.name for field in fields(Totals)]
_FRACTIONS = ("duration_ms", "cost")


def _admitted(table: FromClause) -> ColumnElement[bool]:
    return table.c.status.not_in((*_UNFINISHED, *_REFUSALS, "replayed"))


def _sums(tenant: str) -> list[ColumnElement[Any]]:
    """`Totals`, from audit rows."""
    row, earlier = audit.c, audit.alias("earlier")
    repeat = exists().where(
        earlier.c.tenant_id == tenant,
        earlier.c.call_id == row.call_id,
        # The sum keeps planners off the index on seq, which would have them read all that came before.
        earlier.c.seq + 0 < row.seq,
        earlier.c.kind == row.kind,
        _admitted(earlier),
    )
    timed, model = _admitted(audit) & row.duration_ms.is_not(None), row.kind == "model"
    measures: dict[str, tuple[ColumnElement[bool], Any]] = {
        "finished": (row.status.not_in(_UNFINISHED), 1),
        "errors": (row.status.in_(_ERRORS), 1),
        "refusals": (row.status.in_(_REFUSALS), 1),
        "calls": (and_(row.kind.in_(("call", "model")), _admitted(audit), ~repeat), 1),
        "timed": (timed, 1),
        "duration_ms": (timed, row.duration_ms),
        "input_tokens": (model, row.input_tokens),
        "output_tokens": (model, row.output_tokens),
        "cost": (model, row.cost),
    }
    return [func.sum(case(measure)).label(name) for name, measure in measures.items()]


def _hour(connection: Connection) -> ColumnElement[int]:
    """Postgres rounds when it casts, and not every build of SQLite has floor()."""
    seconds = func.floor(audit.c.at) if connection.dialect.name == "postgresql" else audit.c.at
    return (cast(seconds, BigInteger) // HOUR * HOUR).label("hour")


def watermark(connection: Connection, scope: Scope) -> int:
    return connection.scalar(select(tenants.c.folded_seq).where(scope.owns(tenants))) or 0


def _folded(scope: Scope, facet: str, equal: dict[str, str], grain: str = "") -> ColumnElement[bool]:
    kind, role = equal.get("kind"), equal.get("role")
    return scope.owns(rollup, facet=facet + grain, value=equal.get(facet), kind=kind, role=role)


def span(
    connection: Connection, scope: Scope, since: float | None, until: float | None, equal: dict[str, str]
) -> tuple[int, int] | None:
    """The first and last place at which a folded entry of this period and these columns can be."""
    facet = next((name for name in reversed(FACETS) if name in equal), "")
    query = select(func.min(rollup.c.first_seq), func.max(rollup.c.last_seq)).where(_folded(scope, facet, equal))
    if since is not None:
        query = query.where(rollup.c.hour >= int(since // HOUR) * HOUR)
    if until is not None:
        query = query.where(rollup.c.hour < math.ceil(until))
    first, last = connection.execute(query).one()
    return None if first is None else (first, last)


def totals(
    connection: Connection, scope: Scope, since: float, by: tuple[str, ...], equal: dict[str, str]
) -> dict[tuple[Any, ...], Totals]:
    facet, *others = [name for name in FACETS if name in by or name in equal] or [""]
    if others:
        raise ValueError(f"Totals are kept by one of {', '.join(FACETS)} at a time")
    whole, mark = math.ceil(since / HOUR) * HOUR, watermark(connection, scope)

    groups = [rollup.c["value" if name == facet else name] for name in by]
    sums = [func.sum(rollup.c[name]).label(name) for name in _MEASURES]
    folded = select(*groups, *sums).group_by(*groups)
    hours = folded.where(_folded(scope, facet, equal), rollup.c.hour >= whole)
    queries = [hours]
    if facet and "hour" not in by:
        midnight = math.ceil(since / DAY) * DAY
        days = folded.where(_folded(scope, facet, equal, _DAILY), rollup.c.hour >= midnight)
        queries = [hours.where(rollup.c.hour < midnight), days]

    # Or a planner may read the whole of a column's index, for the sake of its order.
    columns = [_hour(connection) if name == "hour" else unindexed(audit.c[name]) for name in by]
    raw = select(*columns, *_sums(scope.tenant)).where(scope.owns(audit, **equal), audit.c.at >= since)
    queries.append(raw.where(audit.c.seq > mark).group_by(*columns))
    if since < whole and (edge := span(connection, scope, since, whole, equal)):
        queries.append(raw.where(audit.c.seq.between(*edge), audit.c.at < whole).group_by(*columns))

    found: dict[tuple[Any, ...], Totals] = {}
    for query in queries:
        for row in connection.execute(query):
            found.setdefault(tuple("" if part is None else part for part in row[: len(by)]), Totals()).add(row)
    return found


async def fold(scope: Scope) -> None:
    """The counting is a read; only the merge takes the write lock. Of replicas that race, one merges."""
    while True:
        mark, end, rows = await scope.read(lambda connection: _count(connection, scope))
        if end <= mark or not await scope.write(partial(_merge, scope=scope, mark=mark, end=end, rows=rows)):
            return
        if end - mark < _FOLD:
            return


def _count(connection: Connection, scope: Scope) -> tuple[int, int, list[dict[str, Any]]]:
    mark = watermark(connection, scope)
    end = min(head(scope.engine, connection, scope.tenant)[0], mark + _FOLD)
    if end <= mark:
        return mark, end, []
    groups = [_hour(connection), audit.c.kind, audit.c.role, *(audit.c[name] for name in FACETS)]
    places = func.min(audit.c.seq).label("first_seq"), func.max(audit.c.seq).label("last_seq")
    query = select(*groups, *places, *_sums(scope.tenant)).where(scope.owns(audit), audit.c.seq.between(mark + 1, end))
    merged: dict[tuple[Any, ...], tuple[Totals, list[int]]] = {}
    for row in connection.execute(query.group_by(*groups)):
        for key in _keys(row):
            total, seqs = merged.setdefault(key, (Totals(), []))
            total.add(row)
            seqs += row.first_seq, row.last_seq
    names = rollup.c.keys()
    return (
        mark,
        end,
        [
            dict(zip(names, (scope.tenant, *key, *astuple(total), min(seqs), max(seqs)), strict=True))
            for key, (total, seqs) in merged.items()
        ],
    )


def _keys(row: Any) -> Iterator[tuple[Any, ...]]:
    for facet in ("", *FACETS):
        yield facet, row.hour, (facet and getattr(row, facet)) or "", row.kind, row.role or ""
    for facet in FACETS:
        yield facet + _DAILY, row.hour // DAY * DAY, getattr(row, facet) or "", row.kind, row.role or ""


def _merge(connection: Connection, scope: Scope, mark: int, end: int, rows: list[dict[str, Any]]) -> bool:
    if not connection.execute(
        tenants.update().where(scope.owns(tenants, folded_seq=mark)).values(folded_seq=end)
    ).rowcount:
        return False
    if rows:
        connection.execute(_MERGE, rows)
    return True


# Both databases spell an upsert this way, though SQLAlchemy has a construct for each.
_MERGE = text(
    f"INSERT INTO audit_hours ({', '.join(rollup.c.keys())}) VALUES (:{', :'.join(rollup.c.keys())})"
    " ON CONFLICT (tenant_id, facet, hour, value, kind, role) DO UPDATE SET last_seq = excluded.last_seq, "
    + ", ".join(f"{name} = audit_hours.{name} + excluded.{name}" for name in _MEASURES)
)

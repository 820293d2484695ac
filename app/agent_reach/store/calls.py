"""Call rows, which make a write happen once."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Column, Connection, select

from agent_reach.jsonio import loads
from agent_reach.store.records import CallRow, CallStatus, Entry
from agent_reach.store.scope import Scope
from agent_reach.store.tables import calls
from agent_reach.store.values import storable, to_json

_COLUMNS = calls.c.keys()
_SEALED = ("state", "outcome")
_MOVING = ("status", "deadline", "idempotency_key", "updated_at", "approval", *_SEALED)
_REPLACE = (
    f"ON CONFLICT (tenant_id, call_id) DO UPDATE SET {', '.join(f'{name} = excluded.{name}' for name in _MOVING)}"
)

Values = dict[str, Any]
"""A row as it is stored, with its columns in order."""


@dataclass(slots=True)
class _Insert:
    row: Values
    holder: Values | None = None


@dataclass(slots=True)
class _Move:
    call_id: str
    expect: CallStatus
    as_of: float | None
    changes: Values


class CallRows:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    async def insert(self, row: CallRow, entry: Entry | None) -> CallRow | None:
        """If the row's idempotency key is taken, nothing is written and its holder comes back."""
        values = {"tenant_id": self._scope.tenant} | {name: getattr(row, name) for name in _COLUMNS[1:]}
        insert = _Insert(self._encode(row.call_id, values))
        await self._scope.write_with_others(self._insert_all, insert, entry)
        return None if insert.holder is None else self._decode(insert.holder)

    async def move(
        self,
        call_id: str,
        expect: CallStatus,
        status: CallStatus,
        *entries: Entry | None,
        as_of: float | None = None,
        **changes: Any,
    ) -> bool:
        """Compare-and-set, on `updated_at` too if `as_of` is given. The entries are written only if it wins.

        A change to None clears that field.
        """
        values = self._encode(call_id, {"updated_at": time.time(), "status": status} | changes)
        move = _Move(storable(call_id), expect, as_of, values)
        return bool(await self._scope.write_with_others(self._move_all, move, *entries))

    async def get(self, call_id: str) -> CallRow | None:
        return await self._one(calls.c.call_id, call_id)

    async def by_key(self, digest: str) -> CallRow | None:
        return await self._one(calls.c.idempotency_key, digest)

    async def list(
        self,
        *,
        status: CallStatus | None = None,
        user_id: str | None = None,
        trace_id: str | None = None,
        parent_id: str | None = None,
        before: str | None = None,
        limit: int = 100,
    ) -> list[CallRow]:
        """Newest first. For the next page, pass the last call's id as `before`."""
        equal = {"parent_id": parent_id, "trace_id": trace_id, "status": status, "user_id": user_id}
        narrowest = next((name for name, value in equal.items() if value and (name, value) != ("status", "ok")), None)
        where = self._scope.owns(calls, narrowest, **equal)
        if before:
            where &= calls.c.call_id < before
        query = select(calls).where(where).order_by(calls.c.call_id.desc()).limit(limit)
        rows = await self._scope.read(lambda connection: connection.execute(query).all())
        return [self._decode(row._asdict()) for row in rows]

    async def _one(self, column: Column[str], wanted: str) -> CallRow | None:
        found = await self._scope.read(lambda connection: self._find(connection, column, [storable(wanted)]))
        return next(map(self._decode, found.values()), None)

    def _find(self, connection: Connection, column: Column[str], wanted: Sequence[str]) -> dict[str, Values]:
        rows = self._scope.engine.find(connection, column, wanted, tenant_id=self._scope.tenant) if wanted else ()
        return {values[column.name]: values for row in rows if (values := dict(zip(_COLUMNS, row, strict=True)))}

    def _insert_all(self, connection: Connection, inserts: Sequence[_Insert]) -> Sequence[bool]:
        keyed = [(key, insert) for insert in inserts if (key := insert.row["idempotency_key"]) is not None]
        holders = self._find(connection, calls.c.idempotency_key, [key for key, _ in keyed])
        for key, insert in keyed:
            insert.holder = holders.get(key)
            holders.setdefault(key, insert.row)
        self._scope.engine.insert(connection, calls, [(*each.row.values(),) for each in inserts if not each.holder])
        return [not insert.holder for insert in inserts]

    def _move_all(self, connection: Connection, moves: Sequence[_Move]) -> Sequence[bool]:
        """The tenant's write lock is held, so no row changes between the look and the change."""
        rows, moved, won = self._find(connection, calls.c.call_id, [move.call_id for move in moves]), {}, []
        for move in moves:
            row = rows.get(move.call_id)
            won.append(bool(row and row["status"] == move.expect and move.as_of in (None, row["updated_at"])))
            if row and won[-1]:
                row |= move.changes
                moved[move.call_id] = (*row.values(),)
        self._scope.engine.insert(connection, calls, [*moved.values()], _REPLACE)
        return won

    def _encode(self, call_id: str, values: dict[str, Any]) -> Values:
        for name, value in values.items():
            if isinstance(value, str):
                values[name] = storable(value)
            elif value is not None and name in _SEALED:
                values[name] = self._scope.cipher.seal(value, f"{name} of call {storable(call_id)}")
            elif value is not None and name == "approval":
                values[name] = to_json(value).decode()
        return values

    def _decode(self, row: Values) -> CallRow:
        values = {name: row[name] for name in _COLUMNS[1:]}
        for name in _SEALED:
            values[name] = row[name] and self._scope.cipher.open(row[name], f"{name} of call {row['call_id']}")
        values["approval"] = row["approval"] and loads(row["approval"])
        return CallRow(**values)

"""The audit's hash chain. A row's hash covers its every column and the hash of the row before."""

import hmac
import math
from collections.abc import Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection

from agent_reach.store.engine import Engine
from agent_reach.store.records import Entry
from agent_reach.store.tables import audit, snapshots
from agent_reach.store.values import storable, to_json

MAX_LABEL = 256
"""Labels are indexed, and Postgres limits the size of an index entry."""

_MAX_TOKENS = 2**40

# MessagePack, because it spells a float one way in every version.
_pack = msgspec.msgpack.Encoder().encode

_HEAD = "SELECT seq, hash FROM audit WHERE tenant_id = $1 ORDER BY seq DESC LIMIT 1"


def head(engine: Engine, connection: Connection, tenant: str) -> Sequence[Any]:
    """The last row's place and hash."""
    return next(iter(engine.fetch(connection, _HEAD, tenant)), (0, b""))


class Chain:
    def __init__(self, key: bytes, engine: Engine) -> None:
        self._mac = hmac.new(key, digestmod="sha256")
        self._engine = engine

    def link(self, previous: bytes, columns: Sequence[Any]) -> bytes:
        mac = self._mac.copy()
        mac.update(_pack((previous, columns)))
        return mac.digest()

    def append(self, connection: Connection, tenant: str, entries: Sequence[Entry]) -> None:
        """The caller holds the tenant's write lock, so the head cannot move."""
        seq, digest = head(self._engine, connection, tenant)
        rows, payloads = [], []
        for entry in entries:
            entry.seq = seq = seq + 1
            columns = _columns(tenant, entry)
            digest = self.link(digest, columns)
            rows.append((*columns, digest))
            if entry.snapshot:
                payloads.append((tenant, seq, entry.at, entry.snapshot))
        self._engine.insert(connection, audit, rows)
        self._engine.insert(connection, snapshots, payloads)


def _columns(tenant: str, entry: Entry) -> tuple[Any, ...]:
    """In the table's order, and exactly as either database will give them back."""
    return (
        tenant,
        entry.seq,
        float(entry.at),
        _label(entry.kind),
        _label(entry.name),
        _label(entry.status),
        _label(entry.trace_id),
        _label(entry.user_id),
        _label(entry.role),
        _label(entry.key_id),
        _label(entry.call_id),
        entry.decision and storable(entry.decision),
        _label(entry.error_type),
        _amount(entry.duration_ms),
        _tokens(entry.input_tokens),
        _tokens(entry.output_tokens),
        _amount(entry.cost),
        to_json(entry.detail).decode(),
    )


def _label(text: str | None) -> str | None:
    return text and storable(text[:MAX_LABEL])


def _amount(value: float | None) -> float | None:
    # Adding 0.0 makes a float of an integer, and drops the sign of a zero as SQLite does.
    return float(value) + 0.0 if value is not None and math.isfinite(value) else None


def _tokens(count: int | None) -> int | None:
    """Counts are the provider's word, and a wild one must not overflow the sums."""
    return None if count is None else max(0, min(int(count), _MAX_TOKENS))

"""Postgres, through asyncpg. Nothing outlasts a transaction, so PgBouncer's transaction mode works."""

import json
import ssl
from base64 import b64decode
from collections.abc import Callable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any

import asyncpg  # type: ignore[import-untyped]

from agent_reach.capabilities.sql.driver import Driver, Meter, Query, Rows, refused, scalar
from agent_reach.config.operations import as_text
from agent_reach.errors import BackendError, InvalidArguments
from agent_reach.jsonio import dumps_text

# Connection trouble, deadlock or serialisation failure, lack of resources, a lock, shutdown or start-up.
_PASSING = ("08", "40", "53", "55P03", "57P")


class Postgres(Driver):
    async def connect(self, tls: ssl.SSLContext | None) -> Any:
        address = self.address
        connection = await asyncpg.connect(
            host=address.socket or address.host,
            port=address.port,
            user=address.user,
            password=address.password,
            database=address.database,
            ssl=tls or False,
            server_settings={"application_name": "agent-reach", **dict(address.settings)},
            statement_cache_size=0,
        )
        # In binary, a month becomes 30 days and the real 1.1 becomes 1.100000023841858.
        for name, decoder in (("interval", str), ("float4", float)):
            await connection.set_type_codec(name, schema="pg_catalog", encoder=as_text, decoder=decoder, format="text")
        for name, version in (("json", b""), ("jsonb", b"\x01")):
            await connection.set_type_codec(
                name,
                schema="pg_catalog",
                encoder=lambda text, version=version: version + text.encode(),
                decoder=lambda data, version=version: json.loads(data[len(version) :]),
                format="binary",
            )
        return connection

    async def begin(self, connection: Any, query: Query) -> Any:
        mode, limit = "read only" if query.read_only else "", max(1, round(query.timeout * 1000))
        await connection.execute(f"begin {mode}; set local statement_timeout = {limit}")
        return await connection.prepare(query.statement.text, name="")

    async def execute(self, connection: Any, prepared: Any, query: Query, values: list[Any]) -> Rows:
        with Meter.on(connection._transport, self.max_bytes):
            bound = list(map(_bind, query.statement.names, prepared.get_parameters(), values, strict=True))
            columns = [column.name for column in prepared.get_attributes()]
            if not query.read_only:
                rows = await prepared.fetch(*bound)
                count = (prepared.get_statusmsg() or "").rpartition(" ")[2]
                return Rows(columns, rows, int(count) if count.isdigit() else 0)
            rows = []
            async for row in prepared.cursor(*bound, prefetch=query.max_rows + 1):
                rows.append(row)
                if len(rows) > query.max_rows:
                    break
            return Rows(columns, rows)

    def refusal(self, error: Exception) -> BackendError | None:
        # asyncpg raises these classes for faults that it finds itself too, but only the server gives a severity.
        if isinstance(error, asyncpg.DataError) and not error.severity:
            return refused(error.sqlstate, str(error), timed_out=False, passing=False)
        if not isinstance(error, asyncpg.PostgresError) or not error.severity:
            return None
        code = error.sqlstate
        # Its `detail` is left out, because it quotes rows that the statement never selected.
        return refused(code, f"{error.message}.", timed_out=code == "57014", passing=code.startswith(_PASSING))

    def abandon(self, connection: Any) -> None:
        connection.terminate()


def _whole(value: Any) -> int:
    number = Decimal(as_text(value))
    if number.adjusted() > 20 or number != int(number):  # asyncpg would cut 2.5 to 2
        raise ValueError
    return int(number)


def _instant(value: Any) -> datetime:
    moment = datetime.fromisoformat(value)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


_READERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("int2", "int4", "int8"), _whole),
    **dict.fromkeys(("text", "varchar", "bpchar"), lambda value: scalar(as_text(value))),
    **dict.fromkeys(("json", "jsonb"), dumps_text),
    **dict.fromkeys(("time", "timetz"), time.fromisoformat),
    "float8": float,
    "numeric": lambda value: Decimal(as_text(value)),
    "date": date.fromisoformat,
    "timestamptz": _instant,
    "timestamp": lambda value: _instant(value).replace(tzinfo=None),
    "bytea": lambda value: b64decode(value, validate=True),
}


def _bind(name: str, kind: Any, value: Any) -> Any:
    """asyncpg wants the Python type of each parameter, and JSON has no dates, decimals or bytes."""
    read = _READERS.get(kind.name.removesuffix("[]").removeprefix("_"), scalar)

    def convert(item: Any) -> Any:
        if isinstance(item, list) and kind.kind == "array":
            return [convert(inner) for inner in item]
        return None if item is None else read(item)

    try:
        return convert(value)
    except ValueError, TypeError, ArithmeticError:
        hint = "; write dates and times in ISO 8601" if kind.name.startswith(("date", "time")) else ""
        raise InvalidArguments(f"'{name}' is not a valid {kind.name}{hint}.") from None


DRIVER = Postgres

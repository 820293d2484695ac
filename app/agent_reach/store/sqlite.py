"""SQLite: a whole transaction is one hop to a thread."""

import asyncio
import contextlib
import sqlite3
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain
from operator import length_hint
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Column, Connection, NullPool, Table, create_engine

from agent_reach.store.engine import WRITE_TIMEOUT, Rows, Work, names

_READERS = 4
_ROWS_PER_INSERT = 64
_BYTES_PER_INSERT = 256 * 1024
"""A cached statement keeps a copy of its last values, and there is one for each number of rows."""


class Sqlite:
    one_writer = True

    def __init__(self, path: Path) -> None:
        self.where = str(path)
        # Only a new file is opened here: closing a descriptor would drop the locks that this process holds on it.
        with contextlib.suppress(FileExistsError):
            path.touch(0o600, exist_ok=False)
        self._writer = _Threads(path.absolute(), 1, "BEGIN IMMEDIATE")
        self._readers = _Threads(path.absolute(), _READERS, "BEGIN")

    async def read[T](self, tenant: str | None, work: Work[T]) -> T:
        return await self._readers.run(work)

    async def write[T](self, tenant: str, work: Work[T]) -> T:
        return await self._writer.run(work)

    async def alter[T](self, work: Work[T], tenant: str = "") -> T:
        return await self._writer.run(work)

    def add_partition(self, connection: Connection, tenant: str) -> None:
        """Tenants share the one audit table."""

    def fetch(self, connection: Connection, sql: str, *values: Any) -> Rows:
        return _driver(connection).execute(_placeholders(sql), values).fetchall()

    def find(self, connection: Connection, column: Column[Any], wanted: Sequence[Any], **equal: str) -> Rows:
        sql = _find_sql(column, len(wanted), *equal)
        return _driver(connection).execute(sql, (*equal.values(), *wanted)).fetchall()

    def insert(self, connection: Connection, table: Table, rows: Rows, conflict: str = "") -> None:
        # Not executemany, which gives up the interpreter's lock for each row and then waits to get it back.
        values, half = tuple(chain.from_iterable(rows)), len(rows) // 2
        if half and (len(rows) > _ROWS_PER_INSERT or sum(map(length_hint, values)) > _BYTES_PER_INSERT):
            self.insert(connection, table, rows[:half], conflict)
            self.insert(connection, table, rows[half:], conflict)
        elif rows:
            _driver(connection).execute(_insert_sql(table, len(rows), conflict), values)

    async def close(self) -> None:
        await asyncio.to_thread(self._readers.close)
        await asyncio.to_thread(self._writer.close)


class _Threads:
    """Each keeps a connection of its own."""

    def __init__(self, path: Path, size: int, begin: str) -> None:
        self._begin = begin
        self._executor = ThreadPoolExecutor(size, "reach-store")
        self._connections: dict[int, Connection] = {}
        self._engine = create_engine(
            URL.create("sqlite", database=str(path)),
            creator=lambda: _connect(path),
            poolclass=NullPool,
            hide_parameters=True,
        )

    def run[T](self, work: Work[T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._executor, self._transaction, work)

    def _transaction[T](self, work: Work[T]) -> T:
        if (connection := self._connections.get(thread := threading.get_ident())) is None:
            connection = self._connections[thread] = self._engine.connect()
        with connection.begin():
            _driver(connection).execute(self._begin)
            return work(connection)

    def close(self) -> None:
        self._executor.shutdown()
        for connection in self._connections.values():
            connection.close()


def _driver(connection: Connection) -> sqlite3.Connection:
    return connection.connection.dbapi_connection  # type: ignore[return-value]


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(
        path, timeout=WRITE_TIMEOUT, isolation_level=None, check_same_thread=False, cached_statements=512
    )
    deadline = time.monotonic() + WRITE_TIMEOUT
    while True:
        try:
            # FULL syncs the log at each commit, so an acknowledged record outlives a power cut.
            # secure_delete overwrites what was scrubbed or erased, which would otherwise linger in free pages.
            connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON")
            return connection
        except sqlite3.Error as error:
            # The switch to WAL does not wait for another process that is making the same switch.
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                connection.close()
                raise
            time.sleep(0.01)


@cache
def _insert_sql(table: Table, rows: int, conflict: str) -> str:
    row = f"({', '.join('?' * len(table.c))})"
    return f"INSERT INTO {table.name} ({names(table)}) VALUES {', '.join([row] * rows)} {conflict}"


@cache
def _find_sql(column: Column[Any], count: int, *equal: str) -> str:
    where = "".join(f"{name} = ? AND " for name in equal) + f"{column.name} IN ({', '.join('?' * count)})"
    return f"SELECT {names(column.table)} FROM {column.table.name} WHERE {where}"


@cache
def _placeholders(sql: str) -> str:
    """From Postgres's placeholders."""
    return sql.replace("$", "?")

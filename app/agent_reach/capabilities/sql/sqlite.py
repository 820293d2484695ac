"""SQLite, for the operator's own files."""

import asyncio
import sqlite3
import ssl
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from typing import Any

import jsonschema_rs

from agent_reach.capabilities.sql.driver import Driver, Query, Rows, refused, scalar
from agent_reach.errors import BackendError
from agent_reach.outbound.client import ReplyTooLarge

_PASSING = ("SQLITE_BUSY", "SQLITE_LOCKED")


class _Connection:
    """With a thread of its own, which is handed whole steps: a hand-over costs more than most statements."""

    file: sqlite3.Connection

    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1, "sqlite")

    def do[T](self, work: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        return asyncio.wrap_future(self.thread.submit(work, *arguments))


class Sqlite(Driver):
    async def connect(self, tls: ssl.SSLContext | None) -> _Connection:
        connection = _Connection()
        connection.file = await connection.do(self._open)
        return connection

    def _open(self) -> sqlite3.Connection:
        # mode=rw, so that a wrong path is an error and not a new, empty database.
        file = sqlite3.connect(f"{Path(self.address.database).as_uri()}?mode=rw", uri=True, isolation_level=None)
        file.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, min(self.max_bytes, 2**31 - 1))
        file.create_function("regexp", 2, _regexp, deterministic=True)
        file.execute("pragma foreign_keys = on")
        return file

    async def begin(self, connection: _Connection, query: Query) -> None:
        await connection.do(
            connection.file.executescript,
            f"pragma busy_timeout = {round(query.timeout * 1000)}; pragma query_only = {int(query.read_only)};"
            f"begin {'' if query.read_only else 'immediate'}",
        )

    async def execute(self, connection: _Connection, prepared: None, query: Query, values: list[Any]) -> Rows:
        return await connection.do(self._rows, connection.file, query, [scalar(value) for value in values])

    def _rows(self, file: sqlite3.Connection, query: Query, values: list[Any]) -> Rows:
        deadline, before = time.monotonic() + query.timeout, file.total_changes
        file.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
        rows: list[Any] = []
        size = 0
        try:
            with closing(file.execute(query.statement.text, values)) as cursor:
                for row in cursor:
                    if len(rows) <= query.max_rows:
                        rows.append(row)
                        for cell in row:
                            size += len(cell) if isinstance(cell, (str, bytes)) else 8
                        if size > self.max_bytes:
                            raise ReplyTooLarge(self.max_bytes)
                    elif query.read_only:
                        break
                # Python counts rows only for a statement that starts with its verb, and not for `with ... update`.
                affected = cursor.rowcount if cursor.rowcount >= 0 else file.total_changes - before
                return Rows([column[0] for column in cursor.description or ()], rows, affected)
        finally:
            file.set_progress_handler(None, 0)

    def refusal(self, error: Exception) -> BackendError | None:
        if not isinstance(error, sqlite3.Error):
            return None
        code = getattr(error, "sqlite_errorname", "SQLITE_MISUSE")
        if code == "SQLITE_TOOBIG":
            return ReplyTooLarge(self.max_bytes)
        return refused(code, f"{error}.", timed_out=code == "SQLITE_INTERRUPT", passing=code.startswith(_PASSING))

    async def commit(self, connection: _Connection) -> None:
        await connection.do(connection.file.commit)

    async def rollback(self, connection: _Connection) -> None:
        await connection.do(connection.file.rollback)

    def abandon(self, connection: _Connection) -> None:
        connection.file.interrupt()
        connection.thread.submit(connection.file.close)
        connection.thread.shutdown(wait=False)


def _regexp(pattern: str, value: Any) -> bool | None:
    """SQLite has the operator, and leaves its meaning to the application."""
    return None if value is None else _compiled(pattern).is_valid(str(value))


@lru_cache(32)
def _compiled(pattern: str) -> jsonschema_rs.Validator:
    """Not Python's `re`, in which one pattern from a model could stall the whole process."""
    return jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=jsonschema_rs.RegexOptions())


DRIVER = Sqlite

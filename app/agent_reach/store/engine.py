"""The little that differs between SQLite and Postgres.

Queries are written once, as plain functions of a SQLAlchemy connection. An engine runs such a function as one
transaction: SQLite's in a thread, Postgres's on the event loop. The few statements that every request waits for go
straight to the driver, since SQLAlchemy takes longer over one than the database does.
"""

import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Protocol

from sqlalchemy import Column, Connection, Table

from agent_reach.errors import ReachError, StoreUnavailable

type Work[T] = Callable[[Connection], T]
Rows = Sequence[Sequence[Any]]
"""Whole rows, in the order of the table's columns, of values that the driver takes as they are."""

WRITE_TIMEOUT = 10
READ_TIMEOUT = 30

log = logging.getLogger("agent_reach.store")


class Engine(Protocol):
    where: str
    """The database, without credentials."""
    one_writer: bool
    """Whether tenants share one write lock, and so may as well share a commit."""

    async def read[T](self, tenant: str | None, work: Work[T]) -> T:
        """On one consistent view. With no tenant, it sees the tables that are open to the system handle."""

    async def write[T](self, tenant: str, work: Work[T]) -> T:
        """Holding the tenant's write lock, which all processes share. Durable on return."""

    async def alter[T](self, work: Work[T], tenant: str = "") -> T:
        """Holding the lock on the schema, with no time limit."""

    def add_partition(self, connection: Connection, tenant: str) -> None: ...

    def fetch(self, connection: Connection, sql: str, *values: Any) -> Rows:
        """For a statement that both databases take, with $1, $2… for the values, each once and in order."""

    def find(self, connection: Connection, column: Column[Any], wanted: Sequence[Any], **equal: str) -> Rows:
        """The rows that have any of these in a column that is unique together with those in `equal`."""

    def insert(self, connection: Connection, table: Table, rows: Rows, conflict: str = "") -> None:
        """In as few statements as can be. `conflict` is an ON CONFLICT clause."""

    async def close(self) -> None: ...


def names(table: Table) -> str:
    return ", ".join(f'"{column.name}"' for column in table.c)


def describe(error: BaseException) -> str:
    """The driver's own words, without the statement and its values."""
    cause = getattr(error, "orig", None) or error
    return str(cause).partition("\n")[0] or type(cause).__name__


def unavailable(error: Exception) -> ReachError:
    """The cause goes to the log: it is the operator's business, not the caller's."""
    if isinstance(error, ReachError):
        return error
    log.error("The store failed: %s", describe(error))
    failure = StoreUnavailable("The store is unavailable. Try again shortly.", retry_after=1)
    failure.__cause__ = error
    return failure


async def guarded[T](transaction: Awaitable[T]) -> T:
    try:
        return await transaction
    except Exception as error:
        raise unavailable(error)  # noqa: B904 (the cause is set there)

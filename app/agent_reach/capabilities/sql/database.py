"""A pool, and one transaction on it whose failure says whether anything may have been done."""

import asyncio
import time
from contextlib import suppress
from importlib import import_module
from typing import Any

from agent_reach.capabilities.aside import aside_if_large
from agent_reach.capabilities.exact import ValueTooDeep, exact
from agent_reach.capabilities.kind import Invocation
from agent_reach.capabilities.sql.address import Address
from agent_reach.capabilities.sql.driver import Driver, Query, Rows
from agent_reach.errors import BusinessError, ReachError, Timeout, TransientError
from agent_reach.outbound.client import ReplyTooLarge

_GRACE = 1.0
"""How long the database has to report its own timeout, or to roll back, before we hang up."""
_MAX_IDLE = 200.0
"""Firewalls and NAT forget a quiet connection, without a word, after as little as four minutes."""
_CELL_BYTES = 8


class _Stale(Exception):
    """An idle connection turned out to be dead before the statement was sent."""


class Database:
    """The pool is our own, since SQLAlchemy's spends round trips and greenlets on each call."""

    def __init__(self, address: Address, pool: int, connect_timeout: float, max_bytes: int) -> None:
        if not address.database:
            raise BusinessError("The database's URL is not set.")
        self._address, self._connect_timeout = address, connect_timeout
        self._driver: Driver = import_module(f"{__package__}.{address.dialect}").DRIVER(address, max_bytes)
        self._slots = asyncio.Semaphore(pool)
        self._idle: list[tuple[Any, float]] = []
        """Each with the time of its last use, oldest first."""
        self._closed = False

    async def close(self) -> None:
        self._closed = True
        while self._idle:
            await self._driver.close(self._idle.pop()[0])

    async def run(self, query: Query, values: dict[str, Any], call: Invocation) -> dict[str, Any]:
        bound, call.in_doubt = [values[name] for name in query.statement.names], False
        try:
            async with asyncio.timeout(self._connect_timeout + query.timeout):
                await self._slots.acquire()
        except TimeoutError:
            raise Timeout("No connection to the database came free in time.", sent=False) from None
        try:
            self._drop_idle(_MAX_IDLE)
            if self._idle:
                with suppress(_Stale):
                    return await self._transact(self._idle.pop()[0], query, bound, call, reused=True)
                self._drop_idle(0)  # whatever ended that one has most likely ended these
            try:
                connection = await self._connect()
            except Exception as error:
                raise self._failure(error, "Cannot connect to the database") from None
            return await self._transact(connection, query, bound, call, reused=False)
        finally:
            self._slots.release()

    def _drop_idle(self, seconds: float) -> None:
        while self._idle and time.monotonic() - self._idle[0][1] >= seconds:
            self._driver.abandon(self._idle.pop(0)[0])

    async def _transact(
        self, connection: Any, query: Query, values: list[Any], call: Invocation, *, reused: bool
    ) -> dict[str, Any]:
        transaction = _Transaction(self._driver, connection, query)
        try:
            return await transaction.run(values)
        except Exception as error:
            failure = self._failure(error, "The connection to the database broke")
            await transaction.undo()
            if await transaction.left_changes(reported=self._driver.refusal(error) is not None):
                raise TransientError(f"{failure} The change may have been made.", sent=True) from None
            if reused and not (transaction.executing or transaction.ended):
                raise _Stale from None
            if isinstance(failure, ReplyTooLarge | ValueTooDeep) and not query.read_only:
                raise BusinessError(f"{failure} Nothing was changed.") from None
            raise failure from None
        finally:
            call.in_doubt = transaction.committing or (transaction.executing and not self._driver.atomic)
            if transaction.ended and not self._closed:
                self._idle.append((connection, time.monotonic()))
            else:
                self._driver.abandon(connection)

    async def _connect(self) -> Any:
        async with asyncio.timeout(self._connect_timeout):
            tls = self._address.tls() if self._address.host else None
            try:
                return await self._driver.connect(tls)
            except Exception as error:
                if self._driver.refusal(error) or not tls or self._address.sslmode != "prefer":
                    raise
            return await self._driver.connect(None)

    def _failure(self, error: Exception, context: str) -> ReachError:
        if isinstance(error, ReachError):
            return error
        if isinstance(error, TimeoutError):
            return Timeout("The database did not answer in time.", sent=False)
        return self._driver.refusal(error) or TransientError(f"{context}: {error}.", sent=False)


class _Transaction:
    def __init__(self, driver: Driver, connection: Any, query: Query) -> None:
        self._driver, self._connection, self._query = driver, connection, query
        self.executing = self.committing = False
        self.ended = False
        """The connection is idle, and fit to be used again."""

    async def run(self, values: list[Any]) -> dict[str, Any]:
        driver, query = self._driver, self._query
        async with asyncio.timeout(query.timeout + _GRACE):
            prepared = await driver.begin(self._connection, query)
        self.executing = True
        async with asyncio.timeout(query.timeout + _GRACE):
            found = await driver.execute(self._connection, prepared, query, values)
        result = await aside_if_large(len(found.rows) * len(found.columns) * _CELL_BYTES, _result, found, query)
        self.committing = not query.read_only
        async with asyncio.timeout(query.timeout + _GRACE):
            await (driver.rollback if query.read_only else driver.commit)(self._connection)
        self.ended = True
        return result

    async def undo(self) -> None:
        with suppress(Exception):
            async with asyncio.timeout(_GRACE):
                await self._driver.rollback(self._connection)
                self.ended = True

    async def left_changes(self, *, reported: bool) -> bool:
        """Whether the database may have been changed in spite of `undo`."""
        if self._query.read_only or not self.executing:
            return False
        # A commit has provably failed only if the database said so and lived on.
        if self.committing and not (reported and self.ended):
            return True
        if not self.ended:
            return not self._driver.atomic
        return await self._driver.left_changes(self._connection, self._query)


def _result(found: Rows, query: Query) -> dict[str, Any]:
    columns: dict[str, None] = {}
    for name in found.columns:
        unique, count = name, 1
        while unique in columns or (count > 1 and unique in found.columns):  # as in `select a.id, b.id`
            unique = f"{name}_{(count := count + 1)}"
        columns[unique] = None
    rows = [dict(zip(columns, map(exact, row), strict=True)) for row in found.rows[: query.max_rows]]
    result = {"rows": rows, "truncated": len(found.rows) > query.max_rows}
    return result if query.read_only else result | {"affected": found.affected}

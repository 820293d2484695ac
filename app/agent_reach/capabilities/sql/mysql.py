"""MySQL and MariaDB, through asyncmy. Statements are prepared on the server, so no value is ever spliced in."""

import ssl
from contextlib import suppress
from typing import Any

from asyncmy.connection import Connection
from asyncmy.constants import CLIENT
from asyncmy.errors import MySQLError

from agent_reach.capabilities.sql.driver import Driver, Meter, Query, Rows, refused, scalar
from agent_reach.errors import BackendError

_CLIENT_ERRORS = range(2000, 3000)
_TIMED_OUT = (1969, 3024)
# Too many connections, shutdown, a lock, a deadlock, killed.
_PASSING = (1040, 1203, 1053, 1205, 1213, 1317, 1927)
_INCOMPLETE_ROLLBACK = 1196


class Mysql(Driver):
    atomic = False

    async def connect(self, tls: ssl.SSLContext | None) -> Any:
        address = self.address
        connection: Any = Connection(  # type: ignore[no-untyped-call]
            host=address.host,
            port=address.port,
            unix_socket=address.socket,
            user=address.user,
            password=address.password.encode(),
            database=address.database,
            charset="utf8mb4",
            ssl=tls,
            local_infile=False,
            client_flag=CLIENT.FOUND_ROWS,
        )
        await connection.connect()
        return connection

    async def begin(self, connection: Any, query: Query) -> Any:
        if "mariadb" in connection.get_server_info().lower():
            limit = f"max_statement_time = {query.timeout:f}"
        else:
            limit = f"max_execution_time = {max(1, round(query.timeout * 1000))}"
        rows = query.max_rows + 1 if query.read_only else "default"
        await connection.query(f"set session {limit}, sql_select_limit = {rows}")
        # For the session, so that it holds for a procedure that commits and begins again.
        await connection.query(f"set session transaction read {'only' if query.read_only else 'write'}")
        await connection.begin()
        return await connection.prepare(query.statement.text)

    async def execute(self, connection: Any, prepared: Any, query: Query, values: list[Any]) -> Rows:
        with Meter.on(connection._transport, self.max_bytes):
            async with prepared:
                result = await prepared.execute([scalar(value) for value in values])
        columns = [column[0] for column in result.description or ()]
        return Rows(columns, result.rows or (), result.affected_rows)

    def refusal(self, error: Exception) -> BackendError | None:
        if not isinstance(error, MySQLError) or len(error.args) != 2:
            return None
        code, message = error.args
        if code < 1000 or code in _CLIENT_ERRORS:
            return None
        return refused(str(code), f"{message}.", timed_out=code in _TIMED_OUT, passing=code in _PASSING)

    async def commit(self, connection: Any) -> None:
        await connection.commit()

    async def rollback(self, connection: Any) -> None:
        await connection.rollback()

    def abandon(self, connection: Any) -> None:
        connection.close()

    async def close(self, connection: Any) -> None:
        with suppress(MySQLError, OSError):  # without a goodbye, the server logs a warning
            await connection.ensure_closed()
        self.abandon(connection)

    async def left_changes(self, connection: Any, query: Query) -> bool:
        # Procedures and schema changes commit by themselves, and MyISAM tables cannot be rolled back.
        if query.statement.verb == "call" or query.statement.changes_schema:
            return True
        try:
            return any(code == _INCOMPLETE_ROLLBACK for _, code, _ in await connection.show_warnings() or ())
        except MySQLError, OSError:
            return True


DRIVER = Mysql

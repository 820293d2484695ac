"""Postgres. Role, tenant and locks last for one transaction, so a pooler may hand connections round."""

import asyncio
import hashlib
import re
from collections.abc import Sequence
from functools import cache
from typing import Any, Self

import asyncpg  # type: ignore[import-untyped]
from sqlalchemy import Column, Connection, Table
from sqlalchemy.dialects.postgresql.asyncpg import dialect
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine
from sqlalchemy.util import await_

from agent_reach.errors import SetupError
from agent_reach.store.engine import READ_TIMEOUT, WRITE_TIMEOUT, Rows, Work, names

ROLE = "agent_reach"
"""Owns the tables when the URL's own role would skip row-level security."""

_POOL = 5
_CONNECT_TIMEOUT = 5
_SCHEMA_LOCK = "SELECT pg_advisory_xact_lock(1919246691, 0)"
_SETTINGS = (
    "idle_in_transaction_session_timeout = '30s'",  # a process that freezes must not hold its tenant's lock for ever
    "enable_seqscan = off",  # a scan that was planned while a table was small would be kept as it grew
    "enable_bitmapscan = off",  # for the first rows of a tenant that looks small, it would sort them all
    "jit = off",  # a scan that cannot be avoided then looks costly enough to compile
)
_DIALECT = dialect()  # type: ignore[no-untyped-call]
_quote = _DIALECT.identifier_preparer.quote_identifier


class Postgres:
    one_writer = False

    def __init__(self, url: str, where: str, role: str, *, pooled: bool) -> None:
        self.where = where
        self._enter = "; ".join(f"SET LOCAL {each}" for each in (f"ROLE {_quote(role)}", *_SETTINGS))
        options: dict[str, Any] = {"dsn": url, "timeout": _CONNECT_TIMEOUT}
        if pooled:
            options |= {
                "statement_cache_size": 0,
                "prepared_statement_cache_size": 0,
                "prepared_statement_name_func": str,
            }
        # Two pools, so that slow reads never keep a record waiting.
        self._readers, self._writers = (
            create_async_engine(
                "postgresql+asyncpg://",
                connect_args=options,
                # We send BEGIN ourselves, in one round trip with the role, the tenant and the lock.
                isolation_level="AUTOCOMMIT",
                pool_size=_POOL,
                max_overflow=0,
                pool_use_lifo=True,
                hide_parameters=True,
            )
            for _ in range(2)
        )

    @classmethod
    async def connect(cls, url: str) -> Self:
        try:
            probe = await asyncpg.connect(url, timeout=_CONNECT_TIMEOUT, statement_cache_size=0)
        except ValueError as error:
            if isinstance(error, OSError | asyncpg.ClientConfigurationError):
                raise
            # The parser's own message would quote a piece of the password.
            raise SetupError(
                "REACH_DATABASE_URL is malformed. Percent-encode any @ / ? or # in its password."
            ) from None
        try:
            async with probe.transaction():
                pid, database = await probe.fetchrow("SELECT pg_backend_pid(), current_database()")
                role = await _plain_role(probe)
            # A pooler makes up the process id that it greets us with. Named statements do not survive one.
            return cls(url, f"the Postgres database {database}", role, pooled=pid != probe.get_server_pid())
        finally:
            await probe.close()

    async def read[T](self, tenant: str | None, work: Work[T]) -> T:
        scope = "reach.system = 'on'" if tenant is None else f"reach.tenant = {_literal(tenant)}"
        # The system handle only makes small look-ups, and a request or a health check is waiting on each.
        async with asyncio.timeout(WRITE_TIMEOUT if tenant is None else READ_TIMEOUT):
            return await self._transaction(self._readers, "REPEATABLE READ READ ONLY", f"SET LOCAL {scope}", work)

    async def write[T](self, tenant: str, work: Work[T]) -> T:
        lock = int.from_bytes(_digest(tenant)[:7])
        scope = f"SET LOCAL reach.tenant = {_literal(tenant)}; SELECT pg_advisory_xact_lock({lock})"
        async with asyncio.timeout(WRITE_TIMEOUT):
            return await self._transaction(self._writers, "READ COMMITTED", scope, work)

    async def alter[T](self, work: Work[T], tenant: str = "") -> T:
        scope = f"SET LOCAL reach.tenant = {_literal(tenant)}; {_SCHEMA_LOCK}"
        return await self._transaction(self._writers, "READ COMMITTED", scope, work)

    async def _transaction[T](self, pool: AsyncEngine, isolation: str, scope: str, work: Work[T]) -> T:
        connection, driver = await _live_connection(pool)
        ended = False
        try:
            await driver.execute(f"BEGIN ISOLATION LEVEL {isolation}; {self._enter}; {scope}")
            try:
                result = await connection.run_sync(work)
            except Exception:
                ended = bool(await driver.execute("ROLLBACK"))
                raise
            ended = await driver.execute("COMMIT") == "COMMIT"
            if not ended:
                raise RuntimeError("the transaction was rolled back")
            return result
        finally:
            if not ended:
                # Dropping the connection rolls back, and cannot hang as a ROLLBACK to a lost server would.
                driver.terminate()
                await connection.invalidate()
            await connection.close()

    def add_partition(self, connection: Connection, tenant: str) -> None:
        """Created, then attached: `CREATE TABLE ... PARTITION OF` would lock every tenant's audit."""
        name = f"audit_{re.sub('[^a-z0-9]', '_', tenant.lower())[:30]}_{_digest(tenant).hex()[:12]}"
        for statement in (
            f"CREATE TABLE {name} (LIKE audit)",
            # With no policy of its own, a partition that is addressed directly shows nothing, even to its owner.
            f"ALTER TABLE {name} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
            f"CREATE TRIGGER no_truncate BEFORE TRUNCATE ON {name} EXECUTE FUNCTION audit_is_append_only()",
            f"ALTER TABLE audit ATTACH PARTITION {name} FOR VALUES IN ({_literal(tenant)})",
        ):
            connection.exec_driver_sql(statement)

    def fetch(self, connection: Connection, sql: str, *values: Any) -> Rows:
        driver: Any = connection.connection.driver_connection
        rows: Rows = await_(driver.fetch(sql, *values))
        return rows

    def find(self, connection: Connection, column: Column[Any], wanted: Sequence[Any], **equal: str) -> Rows:
        return self.fetch(connection, _find_sql(column, *equal), wanted, *equal.values())

    def insert(self, connection: Connection, table: Table, rows: Rows, conflict: str = "") -> None:
        if rows:
            self.fetch(connection, _insert_sql(table, conflict), *zip(*rows, strict=True))

    async def close(self) -> None:
        await self._readers.dispose()
        await self._writers.dispose()


async def _live_connection(pool: AsyncEngine) -> tuple[AsyncConnection, Any]:
    """Passes over the pooled connections that a restart of the server has closed."""
    while True:
        connection = await pool.connect()
        driver: Any = connection.sync_connection.connection.driver_connection  # type: ignore[union-attr]
        if not driver.is_closed():
            return connection, driver
        await connection.invalidate()
        await connection.close()


async def _plain_role(probe: Any) -> str:
    """The role to work as: one that owns our tables and is bound by their policies."""
    skips = "rolsuper OR rolbypassrls"
    user, exempt = await probe.fetchrow(f"SELECT rolname, {skips} FROM pg_roles WHERE rolname = current_user")
    await probe.execute(_SCHEMA_LOCK)
    owner, owner_exempt, member = await probe.fetchrow(
        f"SELECT rolname, {skips}, pg_has_role(relowner, 'MEMBER')"
        " FROM pg_roles JOIN pg_class ON relowner = pg_roles.oid WHERE pg_class.oid = to_regclass('store_meta')"
    ) or (user, exempt, True)
    if member and not owner_exempt:
        return str(owner)
    if not exempt:
        remedy = "Restore the backup as" if owner_exempt else f"Run: GRANT {owner} TO"
        raise SetupError(
            f"The tables belong to the role {owner}, and {user} cannot add a tenant to them. {remedy} {user}"
        )
    try:
        await probe.execute(_MAKE_ROLE)
    except asyncpg.InsufficientPrivilegeError:
        raise SetupError(
            f"The role {user} skips row-level security and may not create a role that does not. "
            "Name a plain role that owns the database in REACH_DATABASE_URL."
        ) from None
    return ROLE


# The loop takes our tables back after a restore that left them to a superuser.
_MAKE_ROLE = f"""
DO $$ DECLARE found regclass; BEGIN
    BEGIN
        CREATE ROLE {ROLE} NOLOGIN;
    EXCEPTION WHEN duplicate_object OR unique_violation THEN NULL;
    END;
    IF NOT pg_has_role('{ROLE}', 'MEMBER') THEN
        GRANT {ROLE} TO CURRENT_USER;
    END IF;
    EXECUTE format('GRANT USAGE, CREATE ON SCHEMA %I TO {ROLE}', current_schema());
    FOR found IN
        SELECT polrelid FROM pg_policy WHERE polname = 'reach_tenant'
        UNION SELECT inhrelid FROM pg_inherits WHERE inhparent = to_regclass('audit')
        UNION SELECT oid FROM pg_class WHERE oid IN (to_regclass('store_meta'), to_regclass('store_version'))
    LOOP
        EXECUTE format('ALTER TABLE %s OWNER TO {ROLE}', found);
    END LOOP;
END $$
"""


def _digest(tenant: str) -> bytes:
    return hashlib.sha256(tenant.encode()).digest()


def _literal(text: str) -> str:
    """For the statements that take no parameters."""
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


@cache
def _insert_sql(table: Table, conflict: str) -> str:
    """One array for each column, so that one statement serves any number of rows."""
    arrays = ", ".join(f"${at}::{column.type.compile(_DIALECT)}[]" for at, column in enumerate(table.c, 1))
    return f"INSERT INTO {table.name} ({names(table)}) SELECT * FROM unnest({arrays}) {conflict}"


@cache
def _find_sql(column: Column[Any], *equal: str) -> str:
    """One look-up for each. With `= ANY`, a plan made while the table was small would read all the tenant's rows."""
    where = "".join(f"{name} = ${at} AND " for at, name in enumerate(equal, 2)) + f"{column.name} = wanted"
    one = f"SELECT {names(column.table)} FROM {column.table.name} WHERE {where} LIMIT 1"
    return f"SELECT found.* FROM unnest($1::{column.type.compile(_DIALECT)}[]) wanted, LATERAL ({one}) found"

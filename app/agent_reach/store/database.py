"""Opening the store, and the handles that it gives out."""

import re
from pathlib import Path
from typing import Self

from sqlalchemy import select

from agent_reach.config.settings import Settings
from agent_reach.errors import ReachError, SetupError
from agent_reach.store import rollup, schema
from agent_reach.store.chain import Chain
from agent_reach.store.engine import Engine, describe
from agent_reach.store.expiry import Retention, expire
from agent_reach.store.secret import KEY_FILE, Secret, make_key_file
from agent_reach.store.sqlite import Sqlite
from agent_reach.store.system import System
from agent_reach.store.tables import meta
from agent_reach.store.tenant import TenantStore
from agent_reach.store.writer import Writer

DATABASE_FILE = "reach.db"

_POSTGRES = re.compile(r"postgres(ql)?(\+\w+)?://")


class Store:
    def __init__(self, engine: Engine, secret: Secret, retention: Retention, migrated: list[str]) -> None:
        self.engine = engine
        self.migrated = migrated
        """The migrations that opening it applied."""
        self.system = System(engine)
        self._secret = secret
        self._retention = retention
        self._writer = Writer(engine, Chain(secret.derive("audit chain"), engine))
        self._tenants: dict[str, TenantStore] = {}

    @classmethod
    async def open(cls, settings: Settings) -> Self:
        """Connect and migrate. Raises SetupError."""
        retention = Retention.load()
        engine: Engine | None = None
        try:
            secret = Secret(secret_key(settings))
            engine = await _connect(settings)
            return cls(engine, secret, retention, await schema.prepare(engine, secret))
        except Exception as error:
            if engine:
                await engine.close()
            if isinstance(error, ReachError):
                raise
            setting = "REACH_DATABASE_URL" if settings.database_url else f"REACH_DATA_DIR ({settings.data_dir})"
            raise SetupError(f"The database cannot be opened: {describe(error)}. Check {setting}.") from error

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def tenant(self, name: str) -> TenantStore:
        if (found := self._tenants.get(name)) is None:
            found = self._tenants[name] = TenantStore(name, self.engine, self._writer, self._secret, self._retention)
        return found

    def derive_key(self, purpose: str) -> bytes:
        """32 bytes that every replica agrees on, and that say nothing of the key for another purpose."""
        return self._secret.for_others(purpose)

    async def ping(self) -> None:
        """Raises StoreUnavailable."""
        await self.system.read(lambda connection: connection.execute(select(meta.c.name)).all())

    async def sweep(self) -> None:
        """Delete what has expired, and bring the hourly totals up to date. Replicas may do so at the same time."""
        for name in await self.system.tenants(reserved=True):
            scope = self.tenant(name).scope
            await expire(scope, self._retention)
            await rollup.fold(scope)

    async def close(self) -> None:
        """Commits what is queued first."""
        await self._writer.close()
        await self.engine.close()


def database_file(settings: Settings) -> Path:
    """The SQLite database, for a command that has no use for a new one."""
    try:
        (path := settings.data_dir / DATABASE_FILE).stat()
    except FileNotFoundError:
        raise SetupError(
            f"There is no database at {path}. Set REACH_DATA_DIR or REACH_DATABASE_URL as the server has it."
        ) from None
    return path


def secret_key(settings: Settings) -> str:
    if settings.secret_key:
        return settings.secret_key.get_secret_value()
    if settings.database_url:
        raise SetupError(
            "REACH_SECRET_KEY is required with REACH_DATABASE_URL, and must be the same on every replica. Make one "
            f"with `openssl rand -hex 32`; for a database copied from SQLite, use the data folder's {KEY_FILE}."
        )
    path = _data_folder(settings) / KEY_FILE
    # The key is made before the database, so a database without one has lost it.
    if not path.with_name(DATABASE_FILE).exists() and not path.exists():
        make_key_file(path)
    if not path.exists():
        raise SetupError(f"The secret key {path} is missing. Put it back, or set REACH_SECRET_KEY to the same key.")
    return path.read_text()


def _data_folder(settings: Settings) -> Path:
    settings.data_dir.mkdir(0o700, parents=True, exist_ok=True)
    return settings.data_dir


async def _connect(settings: Settings) -> Engine:
    if not settings.database_url:
        return Sqlite(_data_folder(settings) / DATABASE_FILE)
    url = settings.database_url.get_secret_value()
    if not (scheme := _POSTGRES.match(url)):
        raise SetupError("REACH_DATABASE_URL must start with postgresql://. Unset it for SQLite in REACH_DATA_DIR.")
    try:
        from agent_reach.store.postgres import Postgres
    except ModuleNotFoundError:
        raise SetupError("Postgres needs its driver: pip install 'agent-reach[postgres]'") from None
    return await Postgres.connect(f"postgresql://{url[scheme.end() :]}")

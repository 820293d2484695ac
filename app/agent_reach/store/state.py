"""Small working state: encrypted JSON under a space and a key, with expiry."""

import hashlib
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, or_, select

from agent_reach.store.records import Entry
from agent_reach.store.scope import Scope
from agent_reach.store.tables import state

_KEYS_PER_QUERY = 500


class State:
    """A change takes an optional audit entry, which is written in the same commit if the change is made."""

    def __init__(self, scope: Scope, key: bytes) -> None:
        self._scope = scope
        self._key = key

    async def put(self, space: str, key: str, value: Any, ttl: float | None = None, entry: Entry | None = None) -> None:
        await self._scope.write(lambda connection: self._set(connection, space, key, value, ttl), entry)

    async def add(self, space: str, key: str, value: Any, ttl: float | None = None, entry: Entry | None = None) -> bool:
        """Only if the key is absent or has expired."""

        def add(connection: Connection) -> bool:
            return not self._find(connection, space, [key]) and self._set(connection, space, key, value, ttl)

        return await self._scope.write(add, entry)

    async def update(self, space: str, key: str, change: Callable[[Any], Any], ttl: float | None = None) -> None:
        """Atomic. `change` is given the value, or None, and may be called more than once."""

        def update(connection: Connection) -> None:
            self._set(connection, space, key, change(self._find(connection, space, [key]).get(key)), ttl)

        await self._scope.write(update)

    async def get(self, space: str, key: str) -> Any:
        return (await self.get_many(space, [key])).get(key)

    async def get_many(self, space: str, keys: Iterable[str]) -> dict[str, Any]:
        """Absent keys are left out."""
        wanted = list(keys)
        return await self._scope.read(lambda connection: self._find(connection, space, wanted)) if wanted else {}

    async def items(self, space: str) -> dict[str, Any]:
        query = select(state).where(self._scope.owns(state, space=space), _live())
        return dict(map(self._open, await self._scope.read(lambda connection: connection.execute(query).all())))

    async def take(self, space: str, key: str) -> Any:
        """Get and delete. Of those who race for a value, one gets it."""
        take = state.delete().where(self._at(space, key), _live()).returning(state)
        rows = await self._scope.write(lambda connection: connection.execute(take).all())
        return self._open(rows[0])[1] if rows else None

    async def delete(self, space: str, key: str, entry: Entry | None = None) -> bool:
        delete = state.delete().where(self._at(space, key), _live())
        return await self._scope.write(lambda connection: connection.execute(delete).rowcount == 1, entry)

    def _set(self, connection: Connection, space: str, key: str, value: Any, ttl: float | None) -> bool:
        digest = self._digest(key)
        row = {
            "tenant_id": self._scope.tenant,
            "space": space,
            "digest": digest,
            "expires_at": None if ttl is None else time.time() + ttl,
            "data": self._scope.cipher.seal([key, value], f"{space} {digest.hex()}"),
        }
        connection.execute(state.delete().where(self._at(space, key)))
        connection.execute(state.insert(), row)
        return True

    def _find(self, connection: Connection, space: str, keys: list[str]) -> dict[str, Any]:
        scope, wanted, found = self._scope, {self._digest(key): key for key in keys}, {}
        every = list(wanted)
        for start in range(0, len(every), _KEYS_PER_QUERY):
            digests = every[start : start + _KEYS_PER_QUERY]
            for row in scope.engine.find(connection, state.c.digest, digests, tenant_id=scope.tenant, space=space):
                _, _, digest, expires_at, _ = row
                if expires_at is None or expires_at > time.time():
                    found[wanted[digest]] = self._open(row)[1]
        return found

    def _digest(self, key: str) -> bytes:
        """Keys can be credentials, such as a sign-in's, and of any length."""
        return hashlib.blake2s(key.encode(errors="surrogatepass"), key=self._key).digest()

    def _at(self, space: str, key: str) -> ColumnElement[bool]:
        return self._scope.owns(state, space=space, digest=self._digest(key))

    def _open(self, row: Sequence[Any]) -> tuple[str, Any]:
        _, space, digest, _, data = row
        key, value = self._scope.cipher.open(data, f"{space} {digest.hex()}")
        return key, value


def _live() -> ColumnElement[bool]:
    return or_(state.c.expires_at.is_(None), state.c.expires_at > time.time())

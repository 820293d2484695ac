"""From a credential to a caller."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

from agent_reach.access import keys, oidc
from agent_reach.access.caller import LOCAL, Caller, is_user_id, key_digest
from agent_reach.access.oidc import Issuer
from agent_reach.access.recent import Recent
from agent_reach.config.problems import suggest
from agent_reach.errors import Forbidden, StoreUnavailable, Unauthenticated
from agent_reach.store.database import Store

FRESH_SECONDS = 2
"""How long a credential is taken on trust, and so how long a revocation takes to reach every replica."""
_LAST_USE_SECONDS = 60
_UNKNOWN = "This is not a valid key or token. An admin can make a key with `reach keys create`."


class Tenancy(Protocol):
    @property
    def roles(self) -> Mapping[str, Any]: ...

    @property
    def issuer(self) -> Issuer | None: ...


@dataclass(frozen=True, slots=True)
class _Known:
    caller: Caller | None
    """None for a key that is revoked, or is not in the store."""
    expires_at: float | None = None
    service: bool = False
    issuer: Issuer | None = None


class Identities:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._secret = store.derive_key(keys.SEAL)
        # Only what we or a tenant's issuer made gets in, and tokens, which users can mint freely, are kept apart.
        self._keys: Recent[_Known] = Recent(FRESH_SECONDS)
        self._tokens: Recent[_Known] = Recent(FRESH_SECONDS, 5_000)

    async def identify(
        self, credential: str, tenants: Mapping[str, Tenancy], *, user: str | None = None, role: str | None = None
    ) -> Caller:
        """`user` and `role` are the end user whom a service key names. Raises Unauthenticated or Forbidden."""
        digest = key_digest(credential)
        known = self._keys.get(digest) or await self._find(credential, digest, tenants)
        if (caller := known.caller) is None:
            raise Unauthenticated("This key has been revoked. Ask an admin for a new one.")
        if known.expires_at is not None and known.expires_at <= time.time():
            raise Unauthenticated(f"This {'token' if known.issuer else 'key'} has expired. Get a new one.")
        if (tenancy := tenants.get(caller.tenant)) is None:
            raise Unauthenticated("This key's tenant is no longer served here.")
        if caller.role not in tenancy.roles:
            raise Forbidden(f"The role '{caller.role}' no longer exists. Ask an admin for a key with another role.")
        if user is None and role is None:
            return caller
        if not known.service:
            raise Forbidden("Only a service key may send X-Reach-User or X-Reach-Role: reach keys create --service.")
        if user is not None and not is_user_id(user):
            raise Forbidden(f"X-Reach-User: {keys.USER_ID_RULE}.")
        if role is not None and role not in tenancy.roles:
            raise Forbidden(f"X-Reach-Role: there is no role '{role[:100]}'; {suggest(role, tenancy.roles)}")
        return replace(caller, user_id=user or caller.user_id, role=role or caller.role)

    async def still_valid(self, caller: Caller) -> bool:
        """Whether the key behind earlier work stands. A token has no revocation, and is meant to expire before that."""
        if caller.credential == LOCAL or caller.credential.startswith(oidc.ID_PREFIX):
            return True
        row = await self._store.tenant(caller.tenant).keys.get(caller.credential)
        return row is not None and keys.status(row) == "active"

    async def _find(self, credential: str, digest: str, tenants: Mapping[str, Tenancy]) -> _Known:
        if keys.is_sealed(credential, self._secret):
            return await self._keys.load(digest, lambda: self._read_key(digest))
        known = self._tokens.get(digest)
        tenancy = tenants.get(known.caller.tenant) if known and known.caller else None
        if known and tenancy and tenancy.issuer is known.issuer:
            return known
        if (parts := oidc.unverified(credential)) is None:
            raise Unauthenticated(_UNKNOWN)
        return await self._tokens.load(digest, lambda: _read_token(credential, parts[1], tenants))

    async def _read_key(self, digest: str) -> _Known:
        row = await self._store.system.find_key(digest)
        if row is None or row.revoked_at is not None:
            return _Known(None)
        if keys.status(row) == "active" and time.time() - (row.last_used_at or 0) > _LAST_USE_SECONDS:
            with suppress(StoreUnavailable):
                await self._store.tenant(row.tenant_id).keys.touch(row.key_id)
        key_role = row.role if row.service else None
        caller = Caller(row.tenant_id, row.user_id, row.role, row.key_id, row.approver, key_role, quotas=row.quotas)
        return _Known(caller, row.expires_at, row.service)


async def _read_token(token: str, claims: dict[str, Any], tenants: Mapping[str, Tenancy]) -> _Known:
    found = [(name, each.issuer) for name, each in tenants.items() if each.issuer and each.issuer.addressed(claims)]
    if not found:
        raise Unauthenticated("No tenant takes tokens with this issuer and audience. See `oidc` in the tenant's file.")
    if len(found) > 1:
        raise Unauthenticated("This token fits more than one tenant. Get one with a single tenant's audience.")
    name, issuer = found[0]
    caller = await issuer.identify(token, name, tenants[name].roles)
    return _Known(caller, caller.claims["exp"] + oidc.LEEWAY, issuer=issuer)

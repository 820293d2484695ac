"""What an OIDC issuer publishes: its endpoints and its signing keys."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from agent_reach.errors import ReachError, Unavailable
from agent_reach.jsonio import loads
from agent_reach.outbound.client import Client
from agent_reach.outbound.messages import Request
from agent_reach.outbound.tasks import shield

if TYPE_CHECKING:
    from joserfc.jwk import Key

log = logging.getLogger(__name__)

TIMEOUT = 10
PAUSE = 5
"""Seconds between fetches that a failure or an unknown key id brings about."""
REFRESH_AFTER = 300
TRUST_FOR = 3600
"""How long keys stay in use while the issuer is down."""


def is_protected(url: Any) -> bool:
    """Over plain HTTP, anyone on the path could swap the signing keys."""
    with suppress(ValueError):
        parts = urlsplit(url if isinstance(url, str) else "")
        local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
        return local or (parts.scheme == "https" and bool(parts.hostname))
    return False


class Discovery:
    def __init__(self, issuer: str, client: Client) -> None:
        self._issuer, self._client = issuer, client
        self._document: dict[str, Any] = {}
        self._keys: list[Key] = []
        self._fetched_at = self._quiet_until = float("-inf")
        self._fetching: asyncio.Task[None] | None = None

    async def document(self) -> dict[str, Any]:
        await self._ready()
        return self._document

    async def keys(self, kid: Any) -> list[Key]:
        """The keys that may have signed a token with this key id. An unknown one may mean a rotation."""
        await self._ready()
        if not self._named(kid) and (fetching := self._fetch_soon(then_pause=True)):
            await shield(fetching)
        return self._named(kid)

    def _named(self, kid: Any) -> list[Key]:
        return [key for key in self._keys if kid is None or key.kid == kid]

    async def _ready(self) -> None:
        age = time.monotonic() - self._fetched_at
        fetching = self._fetch_soon() if age > REFRESH_AFTER else None
        if age > TRUST_FOR:
            if fetching:
                await shield(fetching)
            if time.monotonic() - self._fetched_at > TRUST_FOR:
                raise Unavailable("The identity provider cannot be reached; try again.", retry_after=PAUSE)

    def _fetch_soon(self, *, then_pause: bool = False) -> asyncio.Task[None] | None:
        if self._fetching is None and (now := time.monotonic()) >= self._quiet_until:
            self._fetching = asyncio.create_task(self._fetch())
            if then_pause:
                self._quiet_until = now + PAUSE
        return self._fetching

    async def _fetch(self) -> None:
        try:
            async with asyncio.timeout(TIMEOUT):
                document = await self._get(f"{self._issuer}/.well-known/openid-configuration")
                if str(document.get("issuer")).rstrip("/") != self._issuer:
                    raise ValueError(f"it calls itself {document.get('issuer')!r}; write that as `issuer`")
                self._keys = _signing_keys((await self._get(document.get("jwks_uri"))).get("keys"))
            self._document, self._fetched_at = document, time.monotonic()
        except (ReachError, ValueError, TimeoutError) as error:
            log.warning("could not read the OIDC issuer %s: %s", self._issuer, str(error) or "it timed out")
            self._quiet_until = time.monotonic() + PAUSE
        finally:
            self._fetching = None

    async def _get(self, url: Any) -> dict[str, Any]:
        if not is_protected(url):
            raise ValueError(f"{url!r} is not an https address")
        reply = await self._client.send(Request("GET", url, {"accept": "application/json"}))
        if reply.status != 200 or not isinstance(body := loads(reply.body), dict):
            raise ValueError(f"{url} answered {reply.status}, and no JSON object")
        return body


def _signing_keys(published: Any) -> list[Key]:
    from joserfc.errors import JoseError
    from joserfc.jwk import import_key

    if not isinstance(published, list):
        raise ValueError("its key set has no list of keys")
    keys = []
    for each in published[:100]:
        if isinstance(each, dict) and each.get("kty") in ("RSA", "EC", "OKP") and each.get("use", "sig") == "sig":
            with suppress(JoseError, ValueError, LookupError, TypeError):  # one odd key must not cost us the others
                keys.append(import_key(each))
    return keys

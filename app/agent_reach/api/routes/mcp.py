"""`/mcp`: at which names it answers, and how a client learns where to sign in."""

import re
from functools import lru_cache
from urllib.parse import quote, urlsplit

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from agent_reach.api.http import header, json_response, route, runtime_of
from agent_reach.config.settings import EnvSettings
from agent_reach.errors import Forbidden, NotFound, ReachError
from agent_reach.visit import Visit

_METADATA = "/.well-known/oauth-protected-resource"
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_PORT = re.compile(r":[0-9]+$")
_REFUSED = -32600  # JSON-RPC's invalid request; the SDKs take -32000 for a lost connection


class McpSettings(EnvSettings):
    mcp_hosts: str = ""
    """Names at which /mcp answers beside loopback and the public URL's, with commas between."""
    mcp_origins: str = ""
    """Web origins that may call /mcp beside loopback and the public URL's, with commas between."""


class WrongHost(ReachError):
    type, status = "wrong_host", 421


@lru_cache(maxsize=1)
def _allowed(public_url: str) -> tuple[set[str], set[str]]:
    settings, public = McpSettings.load(), urlsplit(public_url.lower())
    hosts = [*_LOOPBACK, public.netloc, *settings.mcp_hosts.lower().replace(",", " ").split()]
    origins = [f"{public.scheme}://{public.netloc}", *settings.mcp_origins.lower().replace(",", " ").split()]
    return {_PORT.sub("", host) for host in hosts}, {origin.rstrip("/") for origin in origins}


def _check_address(request: Request) -> None:
    """Against DNS rebinding, as the protocol requires."""
    hosts, origins = _allowed(runtime_of(request).settings.public_url)
    host, origin = (header(request, b"host") or "").lower(), (header(request, b"origin") or "").lower()
    if _PORT.sub("", host) not in hosts:
        raise WrongHost(f"/mcp does not answer at '{host[:100]}'. Set REACH_PUBLIC_URL, or add it to REACH_MCP_HOSTS.")
    if origin and origin not in origins and _PORT.sub("", origin).partition("://")[2] not in _LOOPBACK:
        raise Forbidden(f"Pages at '{origin[:100]}' may not call /mcp. To let them, add it to REACH_MCP_ORIGINS.")


async def mcp(request: Request, visit: Visit) -> Response:
    from agent_reach.api.mcp.exchange import exchange

    _check_address(request)
    if request.path_params.get("tenant", visit.caller.tenant) != visit.caller.tenant:
        raise NotFound("This address is not your tenant's. Use /mcp.")
    return await exchange(request, visit)


def _error(error: ReachError) -> dict[str, object]:
    return {"jsonrpc": "2.0", "id": None, "error": {"code": _REFUSED, **error.to_json()}}


class _Challenging:
    """The endpoint, with a 401 that points at the metadata."""

    def __init__(self) -> None:
        self._endpoint = route("POST", "/mcp", mcp, errors=_error).app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_challenge(message: Message) -> None:
            if message.get("status") == 401:
                url = _public(Request(scope), _METADATA)
                challenge = {b"www-authenticate": f'Bearer resource_metadata="{url}"'.encode()}
                message["headers"] = list((dict(message["headers"]) | challenge).items())
            await send(message)

        await self._endpoint(scope, receive, send_challenge)


def _public(request: Request, prefix: str = "") -> str:
    tenant = request.path_params.get("tenant")
    path = f"/mcp/{quote(tenant, safe='')}" if tenant else "/mcp"
    return runtime_of(request).settings.public_url + prefix + path


async def resource_metadata(request: Request) -> Response:
    named, tenants = request.path_params.get("tenant"), runtime_of(request).catalog.tenants
    issuers = {each.issuer.spec.issuer for name, each in tenants.items() if each.issuer and named in (None, name)}
    body = {"resource": _public(request), "resource_name": "Agent-Reach", "bearer_methods_supported": ["header"]}
    # A client takes the first of several, which would send people to another tenant's sign-in.
    return json_response(body | {"authorization_servers": list(issuers)} if len(issuers) == 1 else body)


_PATHS = ("/mcp", "/mcp/{tenant}")
_METADATA_PATHS = [_METADATA + path for path in ("", *_PATHS)]

ROUTES = [
    *(Route(path, _Challenging(), methods=["POST"], name="mcp") for path in _PATHS),
    *(Route(path, resource_metadata) for path in _METADATA_PATHS),
]

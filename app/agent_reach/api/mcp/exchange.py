"""One POST, one JSON reply, in any protocol revision.

The SDK's session manager builds a transport, a dispatcher and their tasks for every 2025 request, even when stateless.
Its runner needs none of them, so every revision goes straight to that.
"""

from dataclasses import dataclass
from typing import Any

import anyio
from mcp.server.connection import Connection
from mcp.server.runner import ServerRunner, modern_error_data
from mcp.shared import inbound
from mcp.shared.exceptions import MCPError, NoBackChannelError
from mcp.shared.transport_context import TransportContext
from mcp_types import (
    DEFAULT_NEGOTIATED_VERSION,
    HEADER_MISMATCH,
    INTERNAL_ERROR,
    INVALID_REQUEST,
    PARSE_ERROR,
    PROTOCOL_VERSION_META_KEY,
    JSONRPCRequest,
    RequestId,
)
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response

from agent_reach.api.http import header, json_response, read_json, runtime_of
from agent_reach.api.mcp.tools import SERVER
from agent_reach.errors import BadRequest, ReachError
from agent_reach.visit import Visit


@dataclass(slots=True)
class _NoWayBack:
    """The SDK's DispatchContext, for a reply that has no room for anything but the result."""

    request_id: RequestId
    transport = TransportContext(kind="streamable-http", can_send_request=False)
    can_send_request = False
    message_metadata = None

    @property
    def cancel_requested(self) -> anyio.Event:
        return anyio.Event()

    async def send_raw_request(self, method: str, params: Any, opts: Any = None) -> dict[str, Any]:
        raise NoBackChannelError(method)

    async def notify(self, method: str, params: Any, opts: Any = None) -> None:
        pass

    async def progress(self, progress: float, total: float | None = None, message: str | None = None) -> None:
        pass


async def exchange(request: Request, visit: Visit) -> Response:
    try:
        body = await read_json(request)
    except BadRequest as error:
        code = PARSE_ERROR if isinstance(error.__context__, ValueError) else INVALID_REQUEST
        return _refusal(None, MCPError(code, error.message), 400)
    if "id" not in body and body.get("jsonrpc") == "2.0" and isinstance(body.get("method"), str):
        return Response(status_code=202)  # with no session, a notification has nothing to act on
    try:
        message = JSONRPCRequest.model_validate(body)
    except ValidationError:
        return _refusal(None, MCPError(INVALID_REQUEST, "Send one JSON-RPC 2.0 request, with an id and a method."), 400)
    version, meta = header(request, b"mcp-protocol-version"), (message.params or {}).get("_meta")
    enveloped = isinstance(meta, dict) and PROTOCOL_VERSION_META_KEY in meta
    modern = enveloped or (version is not None and version not in HANDSHAKE_PROTOCOL_VERSIONS)
    try:
        version = _checked_version(request, body) if modern else version or DEFAULT_NEGOTIATED_VERSION
        runner = ServerRunner(SERVER, Connection.from_envelope(version, None, None), (runtime_of(request).calls, visit))
        handle = runner.on_request
        del runner.on_request  # cached on the runner, it is a cycle that would keep the whole request
        result = await handle(_NoWayBack(message.id), message.method, message.params)
    except Exception as error:
        # Clients of the 2025 revisions read an error only out of a 200.
        return _refusal(message.id, error, None if modern else 200)
    return json_response({"jsonrpc": "2.0", "id": message.id, "result": result})


def _checked_version(request: Request, body: dict[str, Any]) -> str:
    """From 2026 on, headers repeat what the body says, for proxies to act on. They must agree."""
    headers = request.headers.items()
    if repeated := inbound.find_duplicated_routing_header(headers):
        raise MCPError(HEADER_MISMATCH, f"Send the {repeated} header once.")
    verdict = inbound.classify_inbound_request(body, headers=dict(headers))
    if isinstance(verdict, inbound.InboundLadderRejection):
        raise MCPError(verdict.code, verdict.message, verdict.data)
    return verdict.protocol_version


def _refusal(request_id: RequestId | None, error: Exception, status: int | None) -> Response:
    if isinstance(error, ReachError):
        error = MCPError(INTERNAL_ERROR, error.message, error.to_json())
    data = modern_error_data(error)
    body = {"jsonrpc": "2.0", "id": request_id, "error": data.model_dump(mode="json", exclude_none=True)}
    return json_response(body, status or inbound.ERROR_CODE_HTTP_STATUS.get(data.code, 200))

"""List the caller's capabilities, and call one."""

from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from agent_reach.api.http import (
    checked_context,
    chosen,
    header,
    json_response,
    outcome_response,
    page_size,
    read_json,
    route,
    runtime_of,
)
from agent_reach.catalog.search import search
from agent_reach.catalog.tools import FORMATS, tool
from agent_reach.errors import BadRequest, InvalidArguments, ReachError, TooLarge
from agent_reach.visit import Visit

_BODY_KEYS = {"arguments", "context"}


async def list_capabilities(request: Request, visit: Visit) -> Response:
    form = chosen(request, "format", FORMATS) or "openai"
    listed = await runtime_of(request).calls.listed(visit)
    if query := request.query_params.get("q"):
        listed = search(visit.snapshot, listed, query, page_size(request, default=10))
    return json_response({"data": [tool(each, form) for each in listed]})


async def invoke(request: Request, visit: Visit, *, bare: bool = False) -> Response:
    name, calls = request.path_params["name"], runtime_of(request).calls
    try:
        body = await read_json(request)
        arguments = body if bare else _unwrapped(body, visit)
    except (BadRequest, TooLarge) as unreadable:
        error: ReachError = InvalidArguments(unreadable.message) if unreadable.status == 400 else unreadable
        await calls.refuse(visit, name, error)
        raise error from None
    return outcome_response(await calls.invoke(visit, name, arguments, key=header(request, b"idempotency-key")))


async def call_tool(request: Request, visit: Visit) -> Response:
    """OpenAPI clients make a tool's parameters from the top of its body, so here the arguments are the whole of it."""
    return await invoke(request, visit, bare=True)


def _unwrapped(body: dict[str, Any], visit: Visit) -> Any:
    """The arguments. The context beside them joins the visit's."""
    if not body.keys() <= _BODY_KEYS:
        raise BadRequest('The body has only "arguments" and "context", as in {"arguments": {"id": "7"}}.')
    if body.get("context") is not None:
        visit.context = visit.context | checked_context(body["context"])
    return {} if body.get("arguments") is None else body["arguments"]


async def switch_off(request: Request, visit: Visit) -> Response:
    return await _switch(request, visit, off=True)


async def switch_on(request: Request, visit: Visit) -> Response:
    return await _switch(request, visit, off=False)


async def _switch(request: Request, visit: Visit, *, off: bool) -> Response:
    reason = str((await read_json(request)).get("reason") or "")
    await runtime_of(request).calls.switches.set(visit, request.path_params["name"], off=off, reason=reason)
    return json_response({"off": off})


ROUTES = [
    route("POST", "/v1/capabilities/{name:path}/invoke", invoke),
    route("POST", "/v1/tools/{name}", call_tool),
    route("GET", "/v1/capabilities", list_capabilities),
    route("POST", "/v1/capabilities/{name}/off", switch_off),
    route("POST", "/v1/capabilities/{name}/on", switch_on),
]

"""The OpenAPI documents, and the route through which a caller's own document calls capabilities."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from agent_reach.api.http import header, json_response, outcome_response, read_json, route, runtime_of
from agent_reach.api.openapi.documents import api_document, caller_document
from agent_reach.errors import BadRequest, TooLarge
from agent_reach.visit import Visit

_DOCUMENT: dict[str, object] = {}
"""Made once, since anyone may ask for it."""


async def describe_api(request: Request) -> Response:
    if not _DOCUMENT:
        _DOCUMENT.update(api_document(request.app.routes.served))
    return json_response(_DOCUMENT)


async def describe_capabilities(request: Request, visit: Visit) -> Response:
    runtime = runtime_of(request)
    url = runtime.settings.public_url
    return json_response(caller_document(visit.caller.tenant, await runtime.calls.listed(visit), url))


async def call_tool(request: Request, visit: Visit) -> Response:
    """Importers make a tool's parameters from the top of its body, so here the arguments are the whole of it."""
    name, calls = request.path_params["name"], runtime_of(request).calls
    try:
        arguments = await read_json(request)
    except (BadRequest, TooLarge) as error:
        await calls.refuse(visit, name, error)
        raise
    return outcome_response(await calls.invoke(visit, name, arguments, key=header(request, b"idempotency-key")))


ROUTES = [
    route("POST", "/v1/tools/{name}", call_tool),
    route("GET", "/v1/openapi.json", describe_capabilities),
    Route("/openapi.json", describe_api),
]

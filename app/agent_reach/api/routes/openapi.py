"""The OpenAPI documents: the API's, and that of a caller's own capabilities."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from agent_reach.api.http import json_response, route, runtime_of
from agent_reach.api.openapi.documents import api_document, caller_document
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


ROUTES = [
    route("GET", "/v1/openapi.json", describe_capabilities),
    Route("/openapi.json", describe_api),
]

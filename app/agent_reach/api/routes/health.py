"""Probes. They need no key, and say nothing about any tenant."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from agent_reach.api.http import json_response, runtime_of
from agent_reach.errors import StoreUnavailable


async def healthz(request: Request) -> Response:
    return json_response({"status": "ok"})


async def readyz(request: Request) -> Response:
    app, runtime = request.app, runtime_of(request)
    app.probed = True
    if app.requests.draining:
        return json_response({"status": "draining"}, 503)
    try:
        await runtime.store.ping()
        # A full disk still reads. Tenants share the one writer, so any of them can tell.
        if tenant := next(iter(runtime.catalog.tenants), None):
            await runtime.store.tenant(tenant).ready()
    except StoreUnavailable:
        return json_response({"status": "store_unavailable"}, 503)
    return json_response({"status": "ok"})


ROUTES = [Route("/healthz", healthz), Route("/readyz", readyz)]

"""One trace, with its snapshots."""

from starlette.requests import Request
from starlette.responses import Response

from agent_reach.api.http import json_response, route, seq_in
from agent_reach.calls.refusals import require_admin
from agent_reach.store import traces
from agent_reach.visit import Visit


async def read_trace(request: Request, visit: Visit) -> Response:
    trace_id = request.path_params["trace_id"]
    # Another tenant's trace is 404, whoever asks.
    if not visit.caller.administers and not await visit.store.audit.list(trace_id=trace_id, limit=1):
        raise traces.not_found()
    await require_admin(visit, "traces", "read traces")
    return json_response(await traces.read(visit.store, trace_id, seq_in(request, "after") or 0))


ROUTES = [route("GET", "/v1/traces/{trace_id}", read_trace)]

"""The ASGI application."""

import re
import time
from collections.abc import Iterable

from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from agent_reach.api.http import error_body, error_response, json_response
from agent_reach.api.open_requests import OpenRequests
from agent_reach.api.routing import Routes, api_routes
from agent_reach.errors import BadRequest, NotFound, safe_error
from agent_reach.ids import new_id
from agent_reach.observe.monitor import Monitor
from agent_reach.outbound.tracing import CURRENT, TraceContext
from agent_reach.runtime.runtime import Runtime

_TRACE_ID = re.compile(rb"(?:00-)?((?!0{32})[0-9a-f]{32})(?:-[0-9a-f]{16}-[0-9a-f]{2})?")


class App:
    def __init__(self, runtime: Runtime, more: Iterable[Route] = ()) -> None:
        self.runtime = runtime
        self.routes = Routes([*api_routes(), *more])
        self.requests = OpenRequests(runtime.settings.client_timeout)
        self.monitor = Monitor(runtime, self.requests.open)
        self.probed = False
        """Something has asked `/readyz`, and so will want time to notice that we are draining."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, headers = time.perf_counter(), dict(scope["headers"])
        parent = headers.get(b"traceparent")
        given = _TRACE_ID.fullmatch(headers.get(b"x-trace-id") or parent or b"")
        trace_id = given[1].decode() if given else new_id()
        scope.update(app=self, runtime=self.runtime, named_headers=headers, trace_id=trace_id, trace_joined=bool(given))
        trace = TraceContext.parse(parent, headers.get(b"tracestate", b"")) if parent else None
        if spans := self.monitor.spans:
            trace = spans.begin(trace or TraceContext(trace_id))
        CURRENT.set(trace)
        request = self.requests.begin(scope, receive, send)
        try:
            await self.routes.find(scope)(scope, request.receive, request.send)
        except HTTPException as error:
            await self._unrouted(scope, error.status_code)(scope, receive, request.send)
        except Exception as error:
            shown = safe_error(error, trace_id)
            if not request.status:
                await error_response(shown)(scope, receive, request.send)
        finally:
            self.requests.open.remove(request)
            # The route's pattern, never the path, which is the caller's text. 499 is a client that left first.
            route, status = getattr(scope.get("route"), "path", ""), request.status or 499
            seconds = time.perf_counter() - started
            self.monitor.metrics.count_request(route, status, seconds)
            if spans and trace:
                spans.end(trace, scope["method"], route, status, seconds)

    def _unrouted(self, scope: Scope, status: int) -> Response:
        path = scope["path"]
        message = f"There is no {scope['method'][:20]} {path[:200]!r}. {self.routes.advice(path)}"
        if status == 404:
            return json_response(error_body(NotFound(message)), status)
        allowed = {"allow": ", ".join(self.routes.methods_at(path))}
        return json_response(error_body(BadRequest(message)), status, allowed)

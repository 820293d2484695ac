"""What every route shares: who is calling, bounded JSON in, and JSON or an error out."""

import math
from codecs import BOM_UTF8
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from agent_reach.calls.call import Outcome
from agent_reach.errors import BadRequest, ReachError, TooLarge, Unauthenticated, safe_error
from agent_reach.jsonio import TooDeep, dumps, loads
from agent_reach.runtime.runtime import Runtime
from agent_reach.visit import Visit

Handler = Callable[[Request, Visit], Awaitable[Response]]
ErrorBody = Callable[[ReachError], Any]

MAX_CONTEXT_BYTES = 16 * 1024


def runtime_of(request: Request) -> Runtime:
    runtime: Runtime = request.scope["runtime"]
    return runtime


class _Json(Response):
    """Starlette's own constructor takes longer than the encoding. The server adds the length."""

    background = None

    def __init__(self, data: Any, status: int) -> None:
        self.body, self.status_code, self.raw_headers = dumps(data), status, [(b"content-type", b"application/json")]


def json_response(data: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    response = _Json(data, status)
    if headers:
        response.headers.update(headers)
    return response


def outcome_response(outcome: Outcome) -> Response:
    return json_response(outcome.to_json(), 202 if outcome.status == "pending_approval" else 200)


def error_body(error: ReachError) -> dict[str, Any]:
    call = {"call_id": error.call_id} if error.call_id else {}
    return {"error": error.to_json() | call} | call


def error_response(error: ReachError, body: ErrorBody = error_body) -> Response:
    # The vendors' SDKs retry any 409, 429 or 5xx unless they are told not to.
    headers = {} if error.retryable else {"x-should-retry": "false"}
    if error.retry_after is not None:
        headers["retry-after"] = str(max(1, math.ceil(error.retry_after)))
    if error.status == 401:
        headers["www-authenticate"] = "Bearer"
    return json_response(body(error), error.status, headers)


def parse_object(content: bytes, what: str, max_nesting: int) -> dict[str, Any]:
    try:
        data = loads(content.removeprefix(BOM_UTF8), max_nesting)
    except TooDeep:
        raise TooLarge(f"{what} is nested more than {max_nesting} levels deep.") from None
    except ValueError as error:
        raise BadRequest(f"{what} is not valid JSON: {error}.") from None
    if not isinstance(data, dict):
        raise BadRequest(f"{what} must be a JSON object.")
    return data


async def read_body(request: Request, limit: int | None = None) -> bytes:
    limit = limit or runtime_of(request).settings.max_body_bytes
    declared = header(request, b"content-length") or ""
    chunks, size, more = [], 0, not (declared.isdecimal() and len(declared) < 20 and int(declared) > limit)
    while more and size <= limit:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        size, more = size + len(chunks[-1]), message.get("more_body", False)
    if size > limit or not chunks:
        raise TooLarge(f"The body is over the limit of {limit:,} bytes.")
    return b"".join(chunks)


async def read_json(request: Request) -> dict[str, Any]:
    """The body as an object; an empty body is `{}`."""
    return parse_object(await read_body(request) or b"{}", "The body", runtime_of(request).settings.max_nesting)


def header(request: Request, name: bytes) -> str | None:
    """By its lower-case name, read as UTF-8."""
    value: bytes | None = request.scope["named_headers"].get(name)
    return None if value is None else value.decode(errors="replace")


def page_size(request: Request, default: int = 100, most: int = 1000) -> int:
    text = request.query_params.get("limit", str(default))
    if not (text.isdecimal() and len(text) < 9 and 1 <= int(text) <= most):
        raise BadRequest(f"limit must be a number from 1 to {most}.")
    return int(text)


def seq_in(request: Request, name: str) -> int | None:
    """Where a page of records starts, if the query parameter `name` says."""
    text = request.query_params.get(name)
    if text and not (text.isdecimal() and len(text) < 19):
        raise BadRequest(f"{name} must be a `seq`, such as the `next` of the page before.")
    return int(text) if text else None


def chosen(request: Request, name: str, options: Collection[str]) -> str | None:
    """A query parameter that is one of `options`, or absent."""
    if (word := request.query_params.get(name)) is not None and word not in options:
        raise BadRequest(f"{name} must be one of {', '.join(options)}.")
    return word


async def authenticate(request: Request) -> Visit:
    runtime = runtime_of(request)
    scheme, _, token = (header(request, b"authorization") or "").partition(" ")
    credential = (token if scheme.lower() == "bearer" else header(request, b"x-api-key") or "").strip()
    if not credential:
        raise Unauthenticated("Send a key as `Authorization: Bearer KEY` or `x-api-key: KEY`.")
    user, role = header(request, b"x-reach-user"), header(request, b"x-reach-role")
    caller = await runtime.identities.identify(credential, runtime.catalog.tenants, user=user, role=role)
    context = None
    if given := request.scope["named_headers"].get(b"x-reach-context"):
        context = checked_context(parse_object(given, "X-Reach-Context", runtime.settings.max_nesting))
    visit = runtime.visit(caller, context, request.scope["trace_id"])
    if request.scope["trace_joined"]:
        await visit.join(visit.trace_id)
    return visit


def checked_context(context: Any) -> dict[str, Any]:
    if not isinstance(context, dict):
        raise BadRequest("The context must be a JSON object.")
    if len(dumps(context)) > MAX_CONTEXT_BYTES:
        raise TooLarge(f"The context is over the limit of {MAX_CONTEXT_BYTES:,} bytes.")
    return context


def route(method: str, path: str, handler: Handler, *, errors: ErrorBody = error_body) -> Route:
    """A route for callers with a credential. `errors` words a ReachError in the route's own protocol."""
    return Route(path, _Endpoint(handler, errors), methods=[method], name=handler.__name__)


class _Endpoint:
    def __init__(self, handler: Handler, errors: ErrorBody) -> None:
        self.handler, self._errors = handler, errors

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, visit = Request(scope, receive, send), None
        try:
            visit = await authenticate(request)
            response = await self.handler(request, visit)
        except ClientDisconnect:
            return
        except Exception as error:
            response = error_response(safe_error(error, scope["trace_id"]), self._errors)
            if visit and visit.wrote:
                response.headers["x-should-retry"] = "false"
        await response(scope, receive, send)

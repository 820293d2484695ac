"""Durable agent runs."""

from typing import Any, get_args

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from agent_reach.agents.runs import Events, Feed
from agent_reach.agents.views import describe
from agent_reach.api.dialects.base import BadField, convert, one_line
from agent_reach.api.dialects.openai import ChatCompletions
from agent_reach.api.events import live_events, streamed
from agent_reach.api.http import checked_context, chosen, header, json_response, page_size, read_json, route, runtime_of
from agent_reach.catalog.agents import AGENT
from agent_reach.config.problems import suggest
from agent_reach.errors import BadRequest
from agent_reach.store.runs import ACTIVE, RunStatus
from agent_reach.visit import Visit


class _Continue(msgspec.Struct, kw_only=True):
    input: str | list[Any]
    context: dict[str, Any] | None = None
    wait: bool = False
    stream: bool = False


class _Start(_Continue, kw_only=True):
    agent: str


async def start_run(request: Request, visit: Visit) -> Response:
    """Start a run, or with a run's id in the path, continue it with another message."""
    run_id, given = request.path_params.get("run_id"), await read_json(request)
    shape = _Continue if run_id else _Start
    if unknown := next((key[:64] for key in given if key not in shape.__struct_fields__), None):
        raise BadField(unknown, f"there is no such field; {suggest(unknown, shape.__struct_fields__)}")
    body = convert(given, shape)
    if not body.input:
        raise BadField("input", "send the user's words, or a list of messages.")
    messages = [{"role": "user", "content": body.input}] if isinstance(body.input, str) else body.input
    agent = body.agent.removeprefix(AGENT) if isinstance(body, _Start) else ""
    asked = ChatCompletions({"model": AGENT + agent, "messages": messages}).request
    visit.context = checked_context(visit.context | (body.context or {}))
    feed = Feed() if body.stream else None
    key, listener = header(request, b"idempotency-key"), feed.listener if feed else None
    started = await runtime_of(request).agents.runs.start(visit, asked, continuing=run_id, key=key, listener=listener)
    request.scope["trace_id"] = visit.trace_id
    if feed:
        return await _event_stream(live_events(feed, started))
    if body.wait:
        await started.wait()
    return _run_response(describe(started.row) | ({} if started.task else {"replayed": True}))


def _run_response(run: dict[str, Any]) -> Response:
    return json_response(run, 202 if run["status"] in ACTIVE else 200)


async def _event_stream(batches: Events) -> Response:
    return await streamed(batches, "text/event-stream", _frame, idle=b":\n\n")


def _frame(event: dict[str, Any]) -> bytes:
    place = b"id: %d\n" % event["seq"] if "seq" in event else b""
    return b"%bevent: %b\ndata: %b\n\n" % (place, event["type"].encode(), one_line(event))


async def list_runs(request: Request, visit: Visit) -> Response:
    status, before = chosen(request, "status", get_args(RunStatus)), request.query_params.get("before")
    return json_response(
        {"data": await runtime_of(request).agents.runs.page(visit, status, before, page_size(request))}
    )


async def read_run(request: Request, visit: Visit) -> Response:
    return json_response(await runtime_of(request).agents.runs.read(visit, request.path_params["run_id"]))


async def run_events(request: Request, visit: Visit) -> Response:
    after = header(request, b"last-event-id") or request.query_params.get("after", "0")
    if not (after.isdecimal() and len(after) < 9):
        raise BadRequest("`after` and Last-Event-ID take the number of the last step that you have.")
    batches = runtime_of(request).agents.runs.follow(visit, request.path_params["run_id"], int(after))
    return await _event_stream(batches)


async def cancel_run(request: Request, visit: Visit) -> Response:
    return _run_response(await runtime_of(request).agents.runs.cancel(visit, request.path_params["run_id"]))


async def erase_run(request: Request, visit: Visit) -> Response:
    await runtime_of(request).agents.runs.erase(visit, request.path_params["run_id"])
    return Response(status_code=204)


ROUTES = [
    route("POST", "/v1/runs", start_run),
    route("GET", "/v1/runs", list_runs),
    route("GET", "/v1/runs/{run_id}", read_run),
    route("DELETE", "/v1/runs/{run_id}", erase_run),
    route("GET", "/v1/runs/{run_id}/events", run_events),
    route("POST", "/v1/runs/{run_id}/continue", start_run),
    route("POST", "/v1/runs/{run_id}/cancel", cancel_run),
]

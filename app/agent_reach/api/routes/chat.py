"""Models and agents, in the vendors' own wire formats."""

from contextlib import AsyncExitStack, aclosing
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from agent_reach.api.dialects.anthropic import Messages
from agent_reach.api.dialects.base import Dialect
from agent_reach.api.dialects.openai import ChatCompletions
from agent_reach.api.dialects.responses import Responses
from agent_reach.api.dialects.streaming import EventStream, HangUp
from agent_reach.api.http import error_response, header, json_response, read_json, route, runtime_of
from agent_reach.catalog.agents import AGENT
from agent_reach.completions.routing import resolve
from agent_reach.errors import BadRequest, ReachError
from agent_reach.providers.errors import ModelTimeout
from agent_reach.visit import Visit


async def chat_completions(request: Request, visit: Visit) -> Response:
    return await _chat(ChatCompletions, request, visit)


async def messages(request: Request, visit: Visit) -> Response:
    return await _chat(Messages, request, visit)


async def responses(request: Request, visit: Visit) -> Response:
    return await _chat(Responses, request, visit)


async def _door(dialect: type[Dialect], request: Request, visit: Visit) -> Dialect:
    """On its own, so that a long body is freed now and not kept for as long as the model takes."""
    body: dict[str, Any] = {}
    try:
        return dialect(body := await read_json(request))
    except ReachError as error:
        name = body.get("model")
        await visit.record(visit.entry("model", name if isinstance(name, str) else "", "refused", error=error))
        raise


async def _chat(dialect: type[Dialect], request: Request, visit: Visit) -> Response:
    door = await _door(dialect, request, visit)
    try:
        response = await (_streamed if door.streamed else _whole)(door, request, visit)
    except ModelTimeout as error:
        # An SDK's retry would put the same work on a model that may still be busy with it.
        response = error_response(error, dialect.error)
        response.headers["x-should-retry"] = "false"
    if visit.wrote:
        response.headers["x-should-retry"] = "false"
    return response


def _repeats(request: Request) -> tuple[str | None, str | None]:
    """What a client says of sending this more than once. The count is from OpenAI's and Anthropic's SDKs."""
    return header(request, b"idempotency-key"), header(request, b"x-stainless-retry-count")


async def _whole(door: Dialect, request: Request, visit: Visit) -> Response:
    with HangUp(request.receive):
        result = await runtime_of(request).agents.complete(visit, door.request, *_repeats(request))
    return json_response(door.whole(result))


async def _streamed(door: Dialect, request: Request, visit: Visit) -> Response:
    events = runtime_of(request).agents.stream(visit, door.request, *_repeats(request))
    async with AsyncExitStack() as cleanup:
        await cleanup.enter_async_context(aclosing(events))
        cleanup.enter_context(HangUp(request.receive))
        return EventStream(door, await anext(events), events, cleanup.pop_all())


async def count_tokens(request: Request, visit: Visit) -> Response:
    asked = Messages(await read_json(request)).request
    if asked.model.startswith(AGENT):
        raise BadRequest("An agent's prompt grows as it works, so it cannot be counted. Name the agent's model.")
    return json_response({"input_tokens": resolve(visit.snapshot, asked.model).counter.request(asked)})


ROUTES = [
    route("POST", "/v1/chat/completions", chat_completions, errors=ChatCompletions.error),
    route("POST", "/v1/messages", messages, errors=Messages.error),
    route("POST", "/v1/messages/count_tokens", count_tokens, errors=Messages.error),
    route("POST", "/v1/responses", responses, errors=Responses.error),
]

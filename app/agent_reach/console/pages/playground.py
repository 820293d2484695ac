"""Chat with an agent or a model. Replies are lines of JSON, in the form of a run's events."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from starlette.responses import Response

from agent_reach.agents.runs import Events, Feed
from agent_reach.api.dialects.openai import ChatCompletions
from agent_reach.api.events import live_events, streamed
from agent_reach.api.http import parse_object, seq_in
from agent_reach.catalog.agents import AGENT
from agent_reach.console.fields import read_context
from agent_reach.console.web import Page, route
from agent_reach.jsonio import dumps
from agent_reach.providers.types import ChatResult, Event, TextDelta


async def playground(page: Page) -> Response:
    snapshot = page.visit.snapshot
    models = [name for name, model in snapshot.models.items() if not model.off]
    agents = [AGENT + name for name, agent in snapshot.agents.items() if agent.spec.model in models]
    return page.render("playground", agents=agents, models=models)


async def send(page: Page) -> Response:
    """An agent keeps its conversation, and `run_id` continues it. A model is sent the whole of it each time."""
    runtime, nesting = page.runtime, page.runtime.settings.max_nesting
    asked = ChatCompletions(parse_object(page.form.get("request", "").encode(), "The request", nesting)).request
    visit = page.as_agent(read_context(page.form, nesting))
    if not asked.model.startswith(AGENT):
        return await _lines(_from_model(runtime.completions.stream(visit, asked), visit.trace_id))
    feed = Feed()
    started = await runtime.agents.runs.start(visit, asked, continuing=page.form.get("run_id"), listener=feed.listener)
    return await _lines(live_events(feed, started))


async def follow(page: Page) -> Response:
    """What a run does after it was parked."""
    after = seq_in(page.request, "after") or 0
    return await _lines(page.runtime.agents.runs.follow(page.as_agent(), page.param("run_id"), after))


async def _from_model(stream: AsyncGenerator[list[Event]], trace_id: str) -> Events:
    async with aclosing(stream):
        async for batch in stream:
            events: list[dict[str, Any]] = [
                {"type": "text", "text": event.text} for event in batch if isinstance(event, TextDelta)
            ]
            if isinstance(result := batch[-1], ChatResult):
                usage = {"input": result.usage.input, "output": result.usage.output}
                answer = result.text or result.refusal or ""
                events.append({"type": "run", "status": "ok", "answer": answer, "usage": usage, "trace_id": trace_id})
            yield events


async def _lines(batches: Events) -> Response:
    return await streamed(batches, "application/x-ndjson", lambda event: dumps(event) + b"\n", idle=b"\n")


ROUTES = [
    route("GET", "/playground", playground, "person"),
    route("POST", "/playground", send, "person"),
    route("GET", "/playground/runs/{run_id}", follow, "person"),
]

"""The tenant's models and agents, listed for either vendor's SDK."""

from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from agent_reach.api.dialects.openai import ChatCompletions
from agent_reach.api.http import json_response, route
from agent_reach.catalog.agents import AGENT
from agent_reach.catalog.snapshot import Snapshot
from agent_reach.completions.routing import UnknownModel
from agent_reach.errors import ReachError
from agent_reach.visit import Visit


def _listing(name: str, owner: str | None, description: str | None, off: str | None, **more: Any) -> dict[str, Any]:
    """With the fields that either vendor's SDK expects."""
    openai = {"id": name, "object": "model", "created": 0, "owned_by": owner or "operator"}
    anthropic = {"type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z", "lifecycle": "active"}
    return openai | anthropic | more | {"description": description or "", "status": "off" if off else "on", "off": off}


def _listings(snapshot: Snapshot) -> list[dict[str, Any]]:
    listed = [
        _listing(name, model.owner, model.spec.description, model.off, max_input_tokens=model.spec.context_window)
        for name, model in snapshot.models.items()
    ]
    return listed + [
        _listing(AGENT + name, snapshot.tenant.name, agent.spec.description, snapshot.models[agent.spec.model].off)
        for name, agent in snapshot.agents.items()
    ]


async def list_models(request: Request, visit: Visit) -> Response:
    data = _listings(visit.snapshot)
    first, last = (data[0]["id"], data[-1]["id"]) if data else (None, None)
    return json_response({"object": "list", "data": data, "has_more": False, "first_id": first, "last_id": last})


async def get_model(request: Request, visit: Visit) -> Response:
    name = request.path_params["name"]
    if found := next((each for each in _listings(visit.snapshot) if each["id"] == name), None):
        return json_response(found)
    raise UnknownModel(visit.snapshot, name[:200])


def _either_error(error: ReachError) -> dict[str, Any]:
    return {"type": "error"} | ChatCompletions.error(error)


ROUTES = [
    route("GET", "/v1/models", list_models, errors=_either_error),
    route("GET", "/v1/models/{name:path}", get_model, errors=_either_error),
]

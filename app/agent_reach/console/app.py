"""The console's routes."""

from starlette.responses import Response
from starlette.routing import Route

from agent_reach.console import assets
from agent_reach.console.pages import (
    audit,
    calls,
    capabilities,
    config,
    keys,
    models,
    overview,
    playground,
    sign_in,
    traces,
)
from agent_reach.console.web import HOME, Page, redirect, route
from agent_reach.errors import NotFound

_PARTS = (assets, sign_in, overview, calls, capabilities, playground, traces, audit, keys, models, config)


async def elsewhere(page: Page) -> Response:
    if not page.param("rest"):
        return redirect(HOME)
    raise NotFound("The console has no such page.")


ROUTES: list[Route] = [each for part in _PARTS for each in part.ROUTES]
ROUTES.append(route("GET", "/{rest:path}", elsewhere, "person"))

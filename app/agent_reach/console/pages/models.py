"""The tenant's models and agents, and how they are doing."""

import time

from starlette.responses import Response

from agent_reach.catalog.agents import AGENT
from agent_reach.console.web import Page, route
from agent_reach.store.rollup import HOUR, Totals

_HEALTH = {"closed": "healthy", "half_open": "recovering", "open": "paused"}


async def list_models(page: Page) -> Response:
    snapshot = page.visit.snapshot
    totals = await page.visit.store.audit.totals((time.time() // HOUR - 23) * HOUR, "kind", "name")
    models = []
    for name, model in snapshot.models.items():
        used, breaker = totals.get(("model", name), Totals()), model.breaker.get().state
        health = "off" if model.off else "pool" if model.spec.pool else _HEALTH[breaker]
        if health == "healthy" and used.calls <= used.errors:  # a closed breaker alone shows nothing
            health = "failed" if used.errors else "unused"
        models.append((model, health, breaker, used))
    agents = [(agent, totals.get(("run", AGENT + name), Totals())) for name, agent in snapshot.agents.items()]
    return page.render("models", models=models, agents=agents)


ROUTES = [route("GET", "/models", list_models)]

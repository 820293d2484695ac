"""From a name to the models that may answer for it, in the order to try them."""

import random
from collections.abc import Iterator

from agent_reach.catalog.agents import AGENT
from agent_reach.catalog.snapshot import Snapshot
from agent_reach.config.problems import suggest
from agent_reach.errors import NotFound
from agent_reach.providers.model import Model


class UnknownModel(NotFound):
    type = "model_not_found"

    def __init__(self, snapshot: Snapshot, name: str) -> None:
        known = [*snapshot.models, *(AGENT + agent for agent in snapshot.agents)]
        remedy = suggest(name, known) if known else "this tenant has none yet; add one under providers/"
        super().__init__(f"There is no model '{name}'; {remedy}")


def resolve(snapshot: Snapshot, name: str) -> Model:
    if (model := snapshot.models.get(name)) is None:
        raise UnknownModel(snapshot, name)
    return model


def candidates(snapshot: Snapshot, model: Model, seen: set[Model]) -> Iterator[Model]:
    """A pool's members drawn by weight, or the model itself if it is on; then the fallbacks. None comes twice."""
    if model in seen:
        return
    seen.add(model)
    if pool := model.spec.pool:
        drawn = sorted(pool, key=lambda name: random.expovariate(pool[name]))
        # Every member has its turn before any member's own fallback does.
        branches = [candidates(snapshot, snapshot.related(model, name), seen) for name in drawn]
        yield from (first for branch in branches if (first := next(branch, None)))
        for branch in branches:
            yield from branch
    elif not model.off:
        yield model
    for name in model.spec.fallback:
        yield from candidates(snapshot, snapshot.related(model, name), seen)

"""Which route a request is for."""

import importlib
import pkgutil
from collections.abc import Sequence

from starlette.routing import Route, Router
from starlette.types import ASGIApp, Scope

from agent_reach.api import routes


def api_routes() -> list[Route]:
    names = (module.name for module in pkgutil.iter_modules(routes.__path__))
    return [route for name in names for route in importlib.import_module(f"{routes.__name__}.{name}").ROUTES]


class Routes:
    """An index in front of Starlette's router, which tries every route in turn. Path parameters are all text."""

    def __init__(self, served: Sequence[Route]) -> None:
        self.served, self._router = served, Router(served)
        self._under: dict[tuple[str, ...], list[Route]] = {}
        for route in served:
            for method in route.methods or ():
                self._under.setdefault(_key(method, route.path), []).append(route)

    def find(self, scope: Scope) -> ASGIApp:
        path = scope["path"]
        for route in self._under.get(_key(scope["method"], path), ()):
            if found := route.path_regex.match(path):
                scope["route"], scope["path_params"] = route, found.groupdict()
                return route.app
        return self._router

    def methods_at(self, path: str) -> list[str]:
        found = (route for route in self.served if route.path_regex.match(path))
        return sorted({method for route in found for method in route.methods or ()})

    def advice(self, path: str) -> str:
        """For a request that no route took. Some SDKs add /v1 to their base URL, and some expect it there."""
        if methods := self.methods_at(path):
            return f"Use {' or '.join(methods)}."
        if self.methods_at(f"/v1{path}"):
            return "Add /v1 to the end of the base URL."
        if self.methods_at(path.removeprefix("/v1")):
            return "Take /v1 off the end of the base URL."
        return "The routes are in /openapi.json, and the console is at /console."


def _key(method: str, path: str) -> tuple[str, ...]:
    return method, *path.split("/", 3)[1:3]

"""Kinds and protocols, ours included, are found through entry points and imported when first used."""

from functools import cache, cached_property
from importlib.metadata import EntryPoint, entry_points
from typing import cast

from agent_reach.errors import SetupError

_installed = cache(entry_points)  # each call reads the metadata of every installed package


class Registry[T]:
    def __init__(self, group: str) -> None:
        self._group = group

    @cached_property
    def _points(self) -> dict[str, EntryPoint]:
        points: dict[str, EntryPoint] = {}
        for point in _installed().select(group=self._group):
            first = points.setdefault(point.name, point)
            if first.value != point.value:
                raise SetupError(
                    f"'{point.name}' in {self._group} is claimed by both {first.value} and {point.value}; "
                    "uninstall one of them"
                )
        return points

    @property
    def names(self) -> list[str]:
        return sorted(self._points)

    def load(self, name: str) -> T:
        try:
            return cast(T, self._points[name].load())
        except ImportError as error:
            raise SetupError(f"'{name}' needs a package that is not installed: {error}") from error

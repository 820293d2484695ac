"""The owner of pools, tokens, breakers, gates and caches.

Each is keyed by its owner and resolved config, so it outlives a reload that leaves its config alone, and tenants
never share one by accident. It is closed once no snapshot, live or still in use by a request, holds its handle.
"""

import logging
import threading
import weakref
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import Any

from agent_reach.config.settings import Settings
from agent_reach.outbound.engine import open_engine
from agent_reach.outbound.messages import Transport, TransportOptions

log = logging.getLogger(__name__)


@dataclass(slots=True)
class _Cell[T]:
    close: Callable[[T], Awaitable[Any]] | None
    value: T | None = None


class Shared[T]:
    """A handle on a resource that is made when first used, so compiling opens nothing."""

    __slots__ = ("__weakref__", "_cell", "_make")

    def __init__(self, make: Callable[[], T], cell: _Cell[T]) -> None:
        self._make, self._cell = make, cell

    def get(self) -> T:
        if (value := self._cell.value) is None:
            value = self._cell.value = self._make()
        return value


class Resources:
    def __init__(self, settings: Settings, transport: Callable[[TransportOptions], Transport] = open_engine) -> None:
        self.settings = settings
        self.transport = transport
        self._handles: weakref.WeakValueDictionary[Hashable, Shared[Any]] = weakref.WeakValueDictionary()
        self._closable: list[tuple[weakref.ref[Shared[Any]], _Cell[Any]]] = []
        self._lock = threading.Lock()  # a reload compiles in a thread

    def share[T](
        self, key: Hashable, make: Callable[[], T], close: Callable[[T], Awaitable[Any]] | None = None
    ) -> Shared[T]:
        """Neither the resource nor `close` may refer back to the handle, or it would never be let go."""
        with self._lock:
            if (handle := self._handles.get(key)) is None:
                cell = _Cell(close)
                handle = self._handles[key] = Shared(make, cell)
                if close:
                    self._closable.append((weakref.ref(handle), cell))
            return handle

    async def sweep(self) -> None:
        """Close what nothing uses any more."""
        with self._lock:
            held = [(handle(), handle, cell) for handle, cell in self._closable]
            self._closable = [(handle, cell) for alive, handle, cell in held if alive]
        await _close([cell for alive, _, cell in held if not alive])

    async def close(self) -> None:
        await _close([cell for _, cell in self._closable])


async def _close(cells: list[_Cell[Any]]) -> None:
    for cell in reversed(cells):
        value, cell.value = cell.value, None
        try:
            if value is not None and cell.close:
                await cell.close(value)
        except Exception:
            log.exception("could not close a %s", type(value).__name__)

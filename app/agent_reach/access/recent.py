"""Answers that are good for a short while."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Hashable
from typing import Any

from agent_reach.outbound.tasks import shield


class Recent[T]:
    """A bounded cache in which those who miss together share one load. A load that raises leaves nothing behind."""

    def __init__(self, seconds: float, size: int = 50_000) -> None:
        self._seconds, self._size = seconds, size
        self._values: OrderedDict[Hashable, tuple[float, T]] = OrderedDict()
        self._loading: dict[Hashable, asyncio.Task[T]] = {}

    def get(self, key: Hashable) -> T | None:
        found = self._values.get(key)
        return found[1] if found and time.monotonic() < found[0] else None

    async def load(self, key: Hashable, read: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if (task := self._loading.get(key)) is None:
            task = self._loading[key] = asyncio.create_task(self._load(key, read))
            task.add_done_callback(lambda done: done.cancelled() or done.exception())  # its waiters may all be gone
        # One client that hangs up must not cancel the load for the others.
        return await shield(task)

    def clear(self) -> None:
        self._values.clear()

    async def _load(self, key: Hashable, read: Callable[[], Coroutine[Any, Any, T]]) -> T:
        started, values = time.monotonic(), self._values  # an answer is as old as its question
        try:
            value = await read()
        finally:
            del self._loading[key]
        values.pop(key, None)
        while values and (len(values) >= self._size or next(iter(values.values()))[0] <= started):
            values.popitem(last=False)
        values[key] = (started + self._seconds, value)
        return value

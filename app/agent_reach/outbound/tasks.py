"""Work that outlives the request that began it, and that shutting down waits for."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any

from agent_reach.errors import ReachError

log = logging.getLogger(__name__)


class Tasks:
    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def start[T](self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    async def shielded[T](self, work: Coroutine[Any, Any, T]) -> T:
        """Wait for `work`, which carries on even if the waiter is cancelled."""
        return await shield(self.start(work))

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()) and not isinstance(error, ReachError):
            log.error("a background task failed", exc_info=error)

    async def drain(self, timeout: float) -> None:
        """Wait for what is running, and cancel whatever is left after `timeout` seconds."""
        deadline = asyncio.get_running_loop().time() + timeout
        while self._running and (left := deadline - asyncio.get_running_loop().time()) > 0:
            await asyncio.wait(self._running, timeout=left)
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)


async def shield[T](task: asyncio.Future[T]) -> T:
    """Wait for a task, which carries on if the waiter is cancelled. asyncio's own would then log its failure."""
    await asyncio.wait([task])
    return task.result()


async def stop(task: asyncio.Task[None]) -> None:
    """End a loop that runs in the background."""
    # Again and again: a library that it calls may swallow a cancellation.
    while task.cancel():
        await asyncio.wait([task], timeout=0.5)

"""A runtime on an event loop of its own, so that any thread, and any other loop, can use it."""

import asyncio
import os
import threading
import weakref
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Mapping
from concurrent.futures import Future
from contextlib import aclosing
from queue import SimpleQueue
from typing import Any

from agent_reach.config.settings import Settings
from agent_reach.errors import SetupError
from agent_reach.runtime.runtime import Runtime, open_runtime
from agent_reach.server.peers import as_guest

_Started = Future[tuple[Runtime, asyncio.AbstractEventLoop, asyncio.Event]]
_END: Any = object()


class Worker:
    def __init__(self, settings: Settings, variables: Mapping[str, str] | None) -> None:
        started: _Started = Future()
        thread = threading.Thread(target=asyncio.run, args=(_hold(settings, variables, started),), daemon=True)
        thread.start()
        self.runtime, self._loop, stop = started.result()
        self._pid = os.getpid()
        # Also when it is collected or the program ends, so that a write in flight is finished and recorded.
        self.close = weakref.finalize(self, _stop, self._loop, stop, thread)
        # By the time of atexit, Python has shut the thread pools that the store writes through.
        threading._register_atexit(self.close)  # type: ignore[attr-defined]

    def _submit[T](self, work: Coroutine[Any, Any, T]) -> Future[T]:
        if self.close.alive and self._pid == os.getpid():
            return asyncio.run_coroutine_threadsafe(self._tracked(work), self._loop)
        work.close()
        raise SetupError("This Reach is closed, or was made before a fork. Make a new one.")

    async def _tracked[T](self, work: Coroutine[Any, Any, T]) -> T:
        """Closing waits for it."""
        return await self.runtime.tasks.start(work)

    def run[T](self, work: Coroutine[Any, Any, T]) -> T:
        future = self._submit(work)
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C

    async def arun[T](self, work: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(self._submit(work))

    def iterate[T](self, items: AsyncGenerator[T]) -> Generator[T]:
        queue: SimpleQueue[T] = SimpleQueue()
        pumping = self._submit(_pump(items, queue.put))
        pumping.add_done_callback(lambda _: queue.put(_END))
        try:
            yield from iter(queue.get, _END)
            pumping.result()
        finally:
            pumping.cancel()

    async def aiterate[T](self, items: AsyncGenerator[T]) -> AsyncGenerator[T]:
        queue, loop = asyncio.Queue[T](), asyncio.get_running_loop()
        submitted = self._submit(_pump(items, lambda item: loop.call_soon_threadsafe(queue.put_nowait, item)))
        pumping = asyncio.wrap_future(submitted)
        pumping.add_done_callback(lambda _: queue.put_nowait(_END))
        try:
            while (item := await queue.get()) is not _END:
                yield item
            await pumping
        finally:
            pumping.cancel()


async def _pump[T](items: AsyncGenerator[T], put: Callable[[T], object]) -> None:
    """It does not wait for the reader, so a stream that is dropped half read holds no slot at the provider."""
    async with aclosing(items):
        async for item in items:
            put(item)


async def _hold(settings: Settings, variables: Mapping[str, str] | None, started: _Started) -> None:
    stop = asyncio.Event()
    try:
        async with (
            open_runtime(settings, variables=variables) as runtime,
            as_guest(runtime, *runtime.catalog.tenants.values()),
        ):
            started.set_result((runtime, asyncio.get_running_loop(), stop))
            await stop.wait()
            await runtime.tasks.drain(settings.drain_timeout)  # while it is still counted with the others
    except Exception as error:
        if started.done():
            raise
        started.set_exception(error)


def _stop(loop: asyncio.AbstractEventLoop, stop: asyncio.Event, thread: threading.Thread) -> None:
    if thread.is_alive():
        loop.call_soon_threadsafe(stop.set)
        if thread is not threading.current_thread():
            thread.join()

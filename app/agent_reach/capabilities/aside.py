"""Work on a large reply, done beside the event loop so that other tenants' calls go on."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

LARGE = 128 * 1024
"""Below this many bytes, the work takes less time than anyone would notice."""

# Few, because each one that is busy takes turns with the event loop.
_THREADS = ThreadPoolExecutor(2, "reply")


async def aside_if_large[T](size: int, work: Callable[..., T], *arguments: Any) -> T:
    if size < LARGE:
        return work(*arguments)
    return await asyncio.get_running_loop().run_in_executor(_THREADS, work, *arguments)

"""A scrape reaches one worker, which asks the others for their samples over Unix sockets."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

from agent_reach.jsonio import dumps, loads
from agent_reach.observe.metrics import Metrics, Sample

_TIMEOUT = 3


@asynccontextmanager
async def sharing_metrics(metrics: Metrics, sockets: list[Path], index: int) -> AsyncIterator[None]:
    def tell(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.write(dumps(list(metrics.samples())))
        writer.close()

    async def of_all_workers() -> list[Sample]:
        # Labelled, not summed: a sum would fall when one worker restarts, and Prometheus would take that for a reset.
        return [
            (name, suffix, labels | {"worker": str(worker)}, value)
            for worker, samples in enumerate(await asyncio.gather(*map(_ask, sockets)))
            for name, suffix, labels, value in samples
        ]

    with closing(await asyncio.start_unix_server(tell, str(sockets[index]))):
        metrics.of_all_workers = of_all_workers
        yield


async def _ask(socket: Path) -> list[Sample]:
    try:
        async with asyncio.timeout(_TIMEOUT):
            reader, writer = await asyncio.open_unix_connection(str(socket))
            with closing(writer):
                return list(loads(await reader.read()))
    except OSError, ValueError:  # it is restarting, and has a gap in its series
        return []

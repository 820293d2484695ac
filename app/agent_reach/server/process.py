"""The life of one serving process: start, reload on SIGHUP, and drain on SIGTERM."""

import asyncio
import gc
import logging
import resource
import signal
from contextlib import AsyncExitStack, suppress

from agent_reach.config.settings import Settings
from agent_reach.observe.siblings import sharing_metrics
from agent_reach.runtime.runtime import open_runtime
from agent_reach.server import build_app, listening, until_stopped
from agent_reach.server.peers import Peers
from agent_reach.server.workers import Worker

log = logging.getLogger(__name__)


async def serve(settings: Settings, host: str, port: int, worker: Worker) -> None:
    loop = asyncio.get_running_loop()
    with suppress(ValueError, OSError):  # the usual soft limit of 1,024 files is a few hundred idle clients
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    gc.set_threshold(50_000, 10, 10)  # at the default of 700, collecting takes a tenth or more of a busy server
    hung_up = asyncio.Event()
    loop.add_signal_handler(signal.SIGHUP, hung_up.set)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGHUP})

    async with AsyncExitStack() as stack:
        # Entered first, so that the spans of work that ends with the runtime are still sent.
        telemetry = await stack.enter_async_context(AsyncExitStack())
        runtime = await stack.enter_async_context(open_runtime(settings, serving=True))
        app, peers = build_app(runtime), Peers(runtime, f"{host}:{port}", worker)
        telemetry.callback(app.monitor.close)
        app.monitor.metrics.processes = lambda: peers.count
        await stack.enter_async_context(peers.joined())

        async def reload_when_told() -> None:
            while await hung_up.wait():
                hung_up.clear()
                await asyncio.wait([runtime.tasks.start(runtime.config.reload())])

        stack.callback(asyncio.create_task(reload_when_told()).cancel)
        stopped = asyncio.create_task(until_stopped())
        async with listening(app, host, port, settings.client_timeout, settings.drain_timeout):
            if sockets := worker.sockets():
                await stack.enter_async_context(sharing_metrics(app.monitor.metrics, sockets, worker.index))
            log.info("Serving on http://%s:%d. Tenants: %d", host, port, len(runtime.catalog.tenants))
            number = await stopped
            app.requests.draining = runtime.draining = True
            log.info("Draining %d requests", len(app.requests.open))
            if number == signal.SIGTERM and app.probed:
                await asyncio.sleep(settings.drain_delay)
            deadline = loop.time() + settings.drain_timeout
        if cut := await app.requests.drain(deadline - loop.time()):
            log.warning("%d requests were cut off after REACH_DRAIN_TIMEOUT", cut)
        await runtime.tasks.drain(deadline - loop.time())

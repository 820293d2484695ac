"""`reach serve`."""

import os
from typing import Annotated

import typer

from agent_reach.cli import common

_CLOSING_SECONDS = 20
"""What a worker has, after draining, to commit its last records and send its last spans."""


def register(app: typer.Typer) -> None:
    app.command()(serve)


def serve(
    port: Annotated[int | None, typer.Option(help="Default: REACH_PORT, or 8000.")] = None,
    host: Annotated[str | None, typer.Option(help="Default: REACH_HOST, or 127.0.0.1. 0.0.0.0 lets others in.")] = None,
    workers: Annotated[int | None, typer.Option(help="Processes; one a core. Default: REACH_WORKERS, or 1.")] = None,
    config: common.ConfigOption = None,
) -> None:
    """Migrate the database, then serve the API and the console."""
    # Read as the server and the HTTP engine load. Their allocator would hold megabytes of huge pages, to no gain.
    os.environ.setdefault("MIMALLOC_ALLOW_THP", "0")

    from agent_reach.observe.logs import set_up_logs
    from agent_reach.server import claim_port
    from agent_reach.server.settings import ServeSettings
    from agent_reach.server.workers import Worker, as_worker, supervise

    worker = as_worker()
    settings = common.settings(config)
    asked = ServeSettings.load(host=host, port=port, workers=workers)
    host, port, workers = asked.host, asked.port, asked.workers
    set_up_logs(settings)
    if worker is None:
        host, port = claim_port(host, port)
        if workers > 1:
            patience = settings.drain_delay + settings.drain_timeout + _CLOSING_SECONDS
            arguments = ["serve", "--host", host, "--port", str(port)]
            raise typer.Exit(supervise(arguments, {"REACH_CONFIG": settings.config}, workers, patience))
    if "public_url" not in settings.model_fields_set:
        settings = settings.model_copy(update={"public_url": f"http://127.0.0.1:{port}"})

    from agent_reach.server import process

    common.run(process.serve(settings, host, port, worker or Worker()))

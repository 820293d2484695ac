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
    port: Annotated[int, typer.Option(envvar="REACH_PORT")] = 8000,
    host: Annotated[str, typer.Option(envvar="REACH_HOST", help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    workers: Annotated[int, typer.Option(envvar="REACH_WORKERS", min=1, max=256, help="Processes; one a core.")] = 1,
    config: common.ConfigOption = None,
) -> None:
    """Migrate the database, then serve the API and the console."""
    # Read as the server and the HTTP engine load. Their allocator would hold megabytes of huge pages, to no gain.
    os.environ.setdefault("MIMALLOC_ALLOW_THP", "0")

    from agent_reach.observe.logs import set_up_logs
    from agent_reach.server import claim_port
    from agent_reach.server.workers import Worker, as_worker, supervise

    worker = as_worker()
    settings = common.settings(config)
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

"""`reach demo`."""

from typing import Annotated

import typer

from agent_reach.cli import common


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 8000, or any free one.")] = None,
) -> None:
    """Run the example config against a small shop. It prints keys and commands to try."""
    from agent_reach.demo.run import if_free, run_demo

    common.run(run_demo(common.settings().data_dir / "demo", if_free(8000) if port is None else port))

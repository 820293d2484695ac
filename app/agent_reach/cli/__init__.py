"""The `reach` command."""

import atexit
import gc
import importlib
import io
import pkgutil
import sys
from typing import Annotated

import typer

from agent_reach.cli import commands
from agent_reach.errors import ReachError


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("agent-reach"))
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def build() -> typer.Typer:
    app = typer.Typer(
        name="reach",
        help="Serve business capabilities and models, described in YAML, to any agent.",
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def main(arguments: list[str] | None = None) -> None:
    # Nearly all that a command makes is modules and config, which live until it ends: looking for garbage is waste.
    gc.set_threshold(50_000, 10, 10)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a result must not be lost to a terminal that cannot show it
            stream.reconfigure(errors="backslashreplace")
    try:
        build()(arguments, prog_name="reach")
    except ReachError as error:
        _fail(error.message)
    except OSError as error:
        _fail(f"Cannot use {error.filename}: {error.strerror}." if error.filename else f"{error}.")
    except UnicodeError:
        _fail("An argument, a variable or .env is not UTF-8 text; write or save it as UTF-8.")


def _fail(message: str) -> None:
    print(message, file=sys.stderr)
    sys.exit(1)

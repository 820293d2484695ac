"""`reach db`: upgrade the database, and move it to Postgres."""

from typing import TYPE_CHECKING, Annotated

import typer

from agent_reach.cli.common import run, settings
from agent_reach.cli.records import with_store
from agent_reach.errors import BadRequest

if TYPE_CHECKING:
    from agent_reach.store.database import Store

commands = typer.Typer(help="Upgrade the database, or copy it to Postgres.", no_args_is_help=True)


@commands.command()
def upgrade() -> None:
    """Apply the migrations that are due. `reach serve` does so too."""

    async def report(store: Store) -> None:
        applied = f"Applied {', '.join(store.migrated)} to" if store.migrated else "Nothing to apply to"
        print(f"{applied} {store.engine.where}.")

    with_store(settings(), report, create=True)


@commands.command()
def copy(
    to: Annotated[str | None, typer.Option(help="An empty Postgres database. Default: REACH_DATABASE_URL.")] = None,
) -> None:
    """Copy every record from SQLite in the data folder to Postgres. Stop the server first."""
    from agent_reach.store.secret import KEY_FILE
    from agent_reach.store.transfer import copy_to_postgres

    given = settings(database_url=to or None)
    if not given.database_url:
        raise BadRequest("Say where to copy to: reach db copy --to postgresql://USER@HOST/DATABASE")
    for table, rows in sorted(run(copy_to_postgres(given, given.database_url.get_secret_value())).items()):
        print(f"{rows:>12,}  {table}")
    key = (
        "keep REACH_SECRET_KEY" if given.secret_key else f"REACH_SECRET_KEY to the text of {given.data_dir / KEY_FILE}"
    )
    print(f"Copied. Now set REACH_DATABASE_URL to that database, and {key}.")


def register(app: typer.Typer) -> None:
    app.add_typer(commands, name="db")

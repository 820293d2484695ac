"""`reach schema`."""

from pathlib import Path
from typing import Annotated

import typer

from agent_reach.cli.output import print_json
from agent_reach.errors import NotFound


def register(app: typer.Typer) -> None:
    app.command()(schema)


def schema(
    name: Annotated[str | None, typer.Argument(help="capabilities, providers, tenants, agents or roles.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write NAME.json files in this folder.")] = None,
) -> None:
    """Give the config files' JSON Schemas, for editors."""
    import json

    from agent_reach.catalog.editor_schemas import NAMES, editor_schema
    from agent_reach.config.problems import suggest

    if name and name not in NAMES:
        raise NotFound(f"There is no schema '{name}'; {suggest(name, NAMES)}")
    schemas = {each: editor_schema(each) for each in ([name] if name else NAMES)}
    if out is None:
        print_json(schemas[name] if name else schemas)
        return
    out.mkdir(parents=True, exist_ok=True)
    for each, content in schemas.items():
        (out / f"{each}.json").write_text(json.dumps(content, indent=2) + "\n", "utf-8")
    globs = {f"{out.as_posix()}/{each}.json": f"{each}/**/[!_]*.y*ml" for each in schemas if each != "roles"}
    globs |= {f"{out.as_posix()}/roles.json": "_roles.y*ml"} if "roles" in schemas else {}
    print(f"Wrote {len(schemas)} schemas. For VS Code's YAML extension, add this to .vscode/settings.json:")
    print_json({"yaml.schemas": globs})

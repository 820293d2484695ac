"""`reach import`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from agent_reach.cli import common
from agent_reach.errors import SetupError

if TYPE_CHECKING:
    from agent_reach.config.settings import Settings
    from agent_reach.importers.service import Imported

group = typer.Typer(help="Write a service file from a backend's own description.", no_args_is_help=True)

File = Annotated[Path, typer.Argument(help="The description.", exists=True, dir_okay=False)]
Tenant = Annotated[str, typer.Option(help="The tenant that will own the service.")]
Service = Annotated[str, typer.Option(help="The service's name, which its tools' names start with.")]
BaseUrl = Annotated[str | None, typer.Option(help="The backend's address, in place of the description's own.")]
Operations = Annotated[list[str] | None, typer.Option("--operation", help="Import only this operation. Repeatable.")]
Fixed = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Fix an argument for the whole service, and hide it. Repeatable."),
]
Force = Annotated[bool, typer.Option("--force", help="Overwrite the service's file if it exists.")]


def register(app: typer.Typer) -> None:
    app.add_typer(group, name="import")


def _fixed_values(pairs: list[str] | None) -> dict[str, str]:
    if bad := [pair for pair in pairs or () if "=" not in pair]:
        raise SetupError(f"--set takes NAME=VALUE, as in --set {bad[0]}=abc")
    return {name: value for name, _, value in (pair.partition("=") for pair in pairs or ())}


def _local_settings(config: str | None) -> Settings:
    if not Path((settings := common.settings(config)).config).is_dir():
        raise SetupError("the config is not a folder on this machine; run `reach init`, or import into a checkout")
    return settings


def _finish(imported: Imported, settings: Settings, force: bool) -> None:
    imported.write(Path(settings.config), force=force)
    typer.echo(imported.report())


@group.command()
def openapi(
    file: File,
    tenant: Tenant,
    service: Service,
    base_url: BaseUrl = None,
    tags: Annotated[list[str] | None, typer.Option("--tag", help="Import only this tag. Repeatable.")] = None,
    operations: Operations = None,
    fixed: Fixed = None,
    force: Force = False,
    config: common.ConfigOption = None,
) -> None:
    """Import OpenAPI 2.0, 3.0 or 3.1, in JSON or YAML."""
    from agent_reach.importers.openapi import import_openapi
    from agent_reach.importers.openapi.description import read_description
    from agent_reach.importers.service import Imported

    settings, imported = _local_settings(config), Imported(tenant, service)
    import_openapi(
        read_description(file),
        imported,
        base_url=base_url,
        tags=tags or (),
        only=operations or (),
        fixed=_fixed_values(fixed),
    )
    _finish(imported, settings, force)


@group.command()
def wsdl(
    file: File,
    tenant: Tenant,
    service: Service,
    base_url: BaseUrl = None,
    operations: Operations = None,
    fixed: Fixed = None,
    force: Force = False,
    config: common.ConfigOption = None,
) -> None:
    """Import a SOAP service from its WSDL."""
    from agent_reach.importers.service import Imported
    from agent_reach.importers.wsdl import import_wsdl

    settings, imported = _local_settings(config), Imported(tenant, service)
    import_wsdl(file, imported, base_url=base_url, only=operations or (), fixed=_fixed_values(fixed))
    _finish(imported, settings, force)


@group.command()
def mcp(
    server: Annotated[str, typer.Argument(help="The server's URL, or with --stdio its command in quotes.")],
    tenant: Tenant,
    service: Service,
    stdio: Annotated[bool, typer.Option("--stdio", help="Start a command, and write an operator's file.")] = False,
    key_variable: Annotated[str | None, typer.Option(help="The variable that holds the server's token.")] = None,
    key_header: Annotated[str | None, typer.Option(help="The header for that token, if it is no bearer token.")] = None,
    tools: Annotated[list[str] | None, typer.Option("--tool", help="Import only this tool. Repeatable.")] = None,
    fixed: Fixed = None,
    force: Force = False,
    config: common.ConfigOption = None,
) -> None:
    """Import the tools of a running MCP server."""
    from agent_reach.importers.mcp import OperatorImported, connection_for, import_mcp
    from agent_reach.importers.service import Imported

    settings, imported = _local_settings(config), (OperatorImported if stdio else Imported)(tenant, service)
    connection = connection_for(server, imported, key_variable, key_header)
    common.run(import_mcp(connection, imported, settings, only=tools or (), fixed=_fixed_values(fixed)))
    _finish(imported, settings, force)

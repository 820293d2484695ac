"""`reach probe`."""

from typing import TYPE_CHECKING, Annotated

import typer

from agent_reach.cli import common
from agent_reach.cli.output import prose
from agent_reach.errors import BadRequest, NotFound

if TYPE_CHECKING:
    from agent_reach.catalog.compiler import Catalog
    from agent_reach.providers.model import Model


def register(app: typer.Typer) -> None:
    app.command()(probe)


def probe(
    model: Annotated[str, typer.Argument(help="The model's name in its provider file.")],
    load: Annotated[bool, typer.Option("--load", help="Also send 10, 20 and 50 at once. It spends tokens.")] = False,
    max_tokens: Annotated[int, typer.Option(min=1, help="The longest reply, reasoning included.")] = 1024,
    tenant: common.TenantOption = None,
    config: common.ConfigOption = None,
) -> None:
    """Check a model's server stage by stage. It prints the YAML that suits that server."""
    from agent_reach.outbound.resources import Resources
    from agent_reach.probe.stages import Probe
    from agent_reach.runtime.loading import load_catalog

    settings = common.settings(config)
    resources = Resources(settings)
    found = _find(load_catalog(settings, resources).checked(), model, tenant)

    async def work() -> bool:
        run = Probe(found, max_tokens)
        try:
            async for stage in run.run(load):
                lines = stage.lines + [f"departs: {field} {how}" for field, how in stage.departures.items()]
                print(f"{'PASS' if stage.passed else 'FAIL'} {stage.name}", flush=True)
                print("".join(f"     {prose(line)}\n" for line in lines), end="", flush=True)
        finally:
            await resources.close()
        if stage.passed and not load:
            print("SKIP load (it spends tokens; ask for it with --load)")
        if stage.passed or run.has_advice:
            print(f"\n# What suits this server, in {found.place.document.file}\n{run.yaml()}", end="")
        return stage.passed

    raise typer.Exit(0 if common.run(work()) else 1)


def _find(catalog: Catalog, name: str, tenant: str | None) -> Model:
    from agent_reach.config.problems import suggest

    owners = [common.choose_tenant(tenant, catalog.tenants)] if tenant else catalog.tenants
    known = [model for owner in owners for model in catalog.tenants[owner].models.values()]
    known += [] if tenant else catalog.operator.models.values()
    found = {model.owner: model for model in known if model.name == name}
    if not found:
        raise NotFound(f"There is no model '{name}'; {suggest(name, {model.name for model in known})}")
    if len(found) > 1 and None not in found:
        raise BadRequest(f"Several tenants have a model '{name}'. Say which with --tenant.")
    model = found.get(None) or next(iter(found.values()))
    if model.spec.pool:
        raise BadRequest(f"'{name}' is a pool. Probe its members: {', '.join(model.spec.pool)}.")
    return model

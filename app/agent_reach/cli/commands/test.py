"""`reach test`."""

from pathlib import Path
from typing import Annotated

import typer

from agent_reach.cli import common
from agent_reach.errors import NotFound


def register(app: typer.Typer) -> None:
    app.command()(test)


def test(
    names: Annotated[list[str] | None, typer.Argument(help="Only these capabilities. Globs work.")] = None,
    tenant: Annotated[str | None, typer.Option("--tenant", "-t", help="Only this tenant's.")] = None,
    report: Annotated[Path | None, typer.Option("--junit", help="Also write JUnit XML to this file.")] = None,
    config: common.ConfigOption = None,
) -> None:
    """Run the tests beside each capability, offline."""
    from agent_reach.testing.junit import junit
    from agent_reach.testing.offline import Script, compile_offline
    from agent_reach.testing.runner import capabilities_of, run_tests

    script = Script()
    catalog = compile_offline(common.settings(config), script)
    capabilities = capabilities_of(catalog, tenant and common.choose_tenant(tenant, catalog.tenants), names or [])
    verdicts = common.run(run_tests(capabilities, script))
    if names and not verdicts:
        raise NotFound(f"No capability that matches {' or '.join(names)} has `tests:`.")
    failed = [verdict for verdict in verdicts if verdict.failures]
    for verdict in failed:
        typer.echo("\n    ".join([f"{verdict.place}: {verdict.capability.name}: {verdict.name}", *verdict.failures]))
    untested = sum(not capability.spec.tests for capability in capabilities)
    summary = f"{len(verdicts) - len(failed)} passed, {len(failed)} failed"
    typer.echo(summary + (f"; capabilities with no tests: {untested}" if untested else ""))
    if report:
        report.parent.mkdir(parents=True, exist_ok=True)
        report.write_bytes(junit(verdicts))
    raise typer.Exit(1 if failed else 0)

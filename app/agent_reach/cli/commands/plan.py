"""`reach plan`."""

from collections.abc import Iterator
from dataclasses import asdict
from enum import StrEnum
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from agent_reach.cli import common
from agent_reach.cli.output import print_json, printable

if TYPE_CHECKING:
    from agent_reach.catalog.plan import Change, Impact

FOUND = 3
"""The exit code for `--fail-on`. 1 is a config with errors, and 2 a wrong command line."""
_SIGNS = {"access": "!", "breaking": "-", "other": "+"}


class Format(StrEnum):
    text = "text"
    markdown = "markdown"
    json = "json"


class FailOn(StrEnum):
    access = "access"
    breaking = "breaking"
    any = "any"


def register(app: typer.Typer) -> None:
    app.command()(plan)


def plan(
    base: Annotated[str, typer.Argument(help="What to compare with: a Git revision, a folder or a Git URL.")] = "HEAD",
    form: Annotated[Format, typer.Option("--format", "-f")] = Format.text,
    fail_on: Annotated[list[FailOn] | None, typer.Option(help="Exit 3 on a change of this sort. Repeatable.")] = None,
    config: common.ConfigOption = None,
) -> None:
    """Say what a change to the config means for each tenant. It needs no secrets."""
    from agent_reach.catalog import plan as planning
    from agent_reach.runtime.planning import load_both

    before, after = load_both(common.settings(config), base)
    changes = [] if after.problems else planning.plan(before, after)
    counts = {impact: sum(change.impact == impact for change in changes) for impact in planning.IMPACTS}
    if form is Format.json:
        problems = {"problems": after.problems, "base_problems": before.problems}
        print_json({"changes": [asdict(change) for change in changes], "counts": counts} | problems)
    elif after.problems:
        print(*_section("The config has errors", [f"- {each}" for each in after.problems], form), sep="\n")
    else:
        print(*_report(changes, counts, len(before.problems), form), sep="\n")
    if after.problems:
        raise typer.Exit(1)
    if any(each in (change.impact, FailOn.any) for each in fail_on or () for change in changes):
        raise typer.Exit(FOUND)


def _report(changes: list[Change], counts: dict[Impact, int], base_errors: int, form: Format) -> Iterator[str]:
    for tenant, own in groupby(changes, lambda change: change.tenant):
        lines = [f"{_SIGNS[change.impact]} {change.impact:<8}  {change.message}" for change in own]
        yield from _section(f"Tenant {tenant}" if tenant else "Operator", lines, form)
    if base_errors:
        yield "The base has errors of its own, so what they switch off there counts as new here."
    yield (
        f"Changes: {', '.join(f'{count} {impact}' for impact, count in counts.items())}." if changes else "No changes."
    )


def _section(title: str, lines: list[str], form: Format) -> list[str]:
    """In Markdown the lines are code, each after a sign, so nothing in a file can become a link or close the block."""
    lines = [printable(line) for line in lines]
    if form is Format.markdown:
        return [f"### {title}", "", "```diff", *lines, "```", ""]
    return [title, *(f"  {line}" for line in lines), ""]

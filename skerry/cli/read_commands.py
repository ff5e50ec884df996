"""The commands that look at a workspace. They read the published tables and take no lock."""

import json
import sys
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from skerry.choices import share_units
from skerry.cli.options import DEFAULT_WORKSPACE, WorkspaceOption, app, open_workspace
from skerry.cli.text import say, write_csv, write_json, write_table
from skerry.monitoring.verdict import Verdict
from skerry.report.lines import coverage_words, verdict_lines

TABLE_ROWS = 200  # a few screens; more belongs in a file


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


class StatusFormat(StrEnum):
    text = "text"
    json = "json"


@app.command()
def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY")],
    format: Annotated[Format, typer.Option(help="table shows the first rows; csv and json give all.")] = Format.table,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Run SQL over the published tables. COPY writes files, as in DuckDB."""
    with open_workspace(workspace).relation(query) as result:
        if result is None:
            return
        # DuckDB writes the text, which is quicker than Python and the same for every type.
        as_text = result.select("COLUMNS(*)::VARCHAR")
        kinds = [kind.id for kind in result.types]
        if format is Format.json:
            write_json(row for (row,) in result.set_alias("skerry_row").select("to_json(skerry_row)").iter_rows())
        elif format is Format.csv:
            write_csv(result.columns, as_text.iter_rows(), [kind == "varchar" for kind in kinds])
        else:
            shown = as_text.limit(TABLE_ROWS + 1).fetchall()
            write_table(result.columns, shown[:TABLE_ROWS], [kind in ("double", "float") for kind in kinds])
            if len(shown) > TABLE_ROWS:
                print(f"These are the first {TABLE_ROWS} rows. --format csv gives all.", file=sys.stderr)


@app.command()
def status(
    format: Annotated[StatusFormat, typer.Option(help="json is one object, for programs.")] = StatusFormat.text,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Say how the workspace stands."""
    found = open_workspace(workspace).status()
    if format is StatusFormat.json:
        print(json.dumps(asdict(found), default=str))
        return
    say(f"Workspace  {workspace.resolve()}")
    say("Stored     {stored:,} rows from {files:,} files; {quarantined:,} quarantined".format(**found.stored))
    if champion := found.champion:
        pinned = " (pinned)" if champion["pinned"] else ""
        say(f"Model      version {champion['model_version']}{pinned}, trained {champion['trained']}")
        say(f"Test       {coverage_words(champion)}{', all targets together' if len(_targets(workspace)) > 1 else ''}")
    else:
        say("Model      none yet; run `skerry train`")
    for row in found.live:
        say(f"Live       {coverage_words(row)}, in the 30 days to {row['day']}")
    if found.batch:
        say("Last batch {records:,} records at {scored}, by version {model_version}".format(**found.batch))
    for row in found.alarms:
        say("Alarm      {signal}: {statistic:.2f} against {threshold:.2f} ({action})".format(**row))
    if found.waiting:
        say(f"Inbox      {len(found.waiting)} waiting")
    if found.refused:
        say(f"Refused    {len(found.refused)} in {found.refused[0].parent}, each with its reason")
    if found.decided:
        say(f"Decided    {found.decided}")
    say("\n".join(verdict_lines(Verdict(found.verdict, found.reasons, found.advice))))


@app.command()
def models(workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """List the model versions."""
    from skerry.storage import published

    rows = published.rows(open_workspace(workspace).layout, "status.models")
    if not rows:
        say("There is no model yet. Run `skerry train`.")
        return
    if not share_units(_targets(workspace)):
        rows = [{name: value for name, value in row.items() if name != "width"} for row in rows]
    rounded = [isinstance(value, float) for value in rows[0].values()]
    write_table(list(rows[0]), [list(row.values()) for row in rows], rounded)


@app.command()
def report(
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Build it again from the tables.")] = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Print the path of the latest report, building it if there is none."""
    say(str(open_workspace(workspace).report(rebuild=rebuild)))


def _targets(folder: Path) -> list[str]:
    return [target["name"] for target in open_workspace(folder).layout.description()["schema"]["targets"]]

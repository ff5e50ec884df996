"""The commands that look at a workspace. They read the published tables and take no lock."""

import sys
from enum import StrEnum
from typing import Annotated

import typer

from skerry.cli.options import DEFAULT_WORKSPACE, WorkspaceOption, app
from skerry.cli.text import NO_IDS, coverage_words, say, write_csv, write_json, write_table
from skerry.errors import Refusal

TABLE_ROWS = 200


class Format(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


@app.command()
def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY")],
    format: Annotated[Format, typer.Option(help="table shows the first rows; csv and json give all.")] = Format.table,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Run SQL over the published tables."""
    import duckdb

    from skerry.storage.layout import Layout

    with Layout(workspace).views(query) as db:
        try:
            result = db.sql(query)
            if result is None:
                return
            # DuckDB writes the text, which is quicker than Python and the same for every type.
            kinds, as_text = [kind.id for kind in result.types], "COLUMNS(*)::VARCHAR"
            if format is Format.json:
                write_json(row for (row,) in result.set_alias("skerry_row").select("to_json(skerry_row)").iter_rows())
            elif format is Format.csv:
                write_csv(result.columns, result.select(as_text).iter_rows(), [kind == "varchar" for kind in kinds])
            else:
                shown = result.select(as_text).limit(TABLE_ROWS + 1).fetchall()
                write_table(result.columns, shown[:TABLE_ROWS], [kind in ("double", "float") for kind in kinds])
                if len(shown) > TABLE_ROWS:
                    print(f"These are the first {TABLE_ROWS} rows. --format csv gives all.", file=sys.stderr)
        except duckdb.Error as error:
            raise Refusal(f'{error}\n`skerry sql "SHOW TABLES"` lists the views.') from None


@app.command()
def status(workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Say how the workspace stands."""
    from skerry.storage.layout import Layout

    layout = Layout(workspace)
    stored, champion, batch, live, alarms = (
        layout.rows(f"status.{name}") for name in ("stored", "champion", "batch", "live", "alarms")
    )
    say(f"Workspace  {layout.root}")
    say("Stored     {stored:,} rows from {files:,} files; {quarantined:,} quarantined".format(**stored[0]))
    if not champion:
        say("Model      none yet; run `skerry train`")
    for row in champion:
        say("Model      version {model_version}{pinned}, trained {trained}".format(**row))
        say(f"Test       {coverage_words(row)}")
    for row in live:
        say(f"Live       {coverage_words(row)}, in the 30 days to {row['day']}")
    if layout.description()["schema"]["keyed_by"] == "row":
        say(f"Live       {NO_IDS}")
    for row in batch:
        say("Last batch {records:,} records at {scored}, by version {model_version}".format(**row))
    for row in alarms:
        say("Alarm      {signal}: {statistic:.2f} against {threshold:.2f} ({action})".format(**row))
    if waiting := layout.waiting():
        say(f"Inbox      {len(waiting)} waiting")
    if refused := layout.refused():
        say(f"Refused    {len(refused)} in {refused[0].parent}, each with its reason")


@app.command()
def models(workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """List the model versions."""
    from skerry.storage.layout import Layout

    rows = Layout(workspace).rows("status.models")
    if not rows:
        return say("There is no model yet. Run `skerry train`.")
    return write_table(
        list(rows[0]), [list(row.values()) for row in rows], [isinstance(v, float) for v in rows[0].values()]
    )


@app.command()
def report(
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Build it again from the tables.")] = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Print the path of the latest report, building it if there is none."""
    from skerry.storage.layout import Layout

    layout = Layout(workspace)
    layout.description()
    latest = max(layout.reports.glob("[0-9]*.html"), default=None)
    if rebuild or latest is None:
        from skerry.report import build
        from skerry.storage.workspace import Workspace

        latest = build(Workspace(workspace)).path
    say(str(latest))

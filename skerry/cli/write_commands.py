"""The commands that change a workspace."""

import logging
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from skerry.cli import summary
from skerry.cli.options import (
    DEFAULT_WORKSPACE,
    Append,
    Replace,
    WorkspaceOption,
    app,
    describes_table,
    open_workspace,
    reads_databases,
)
from skerry.cli.text import StderrHandler, say

if TYPE_CHECKING:
    from skerry.flows.done import Done
    from skerry.workspace import Workspace

File = Annotated[
    str, typer.Argument(metavar="FILE", help="CSV, TSV, Parquet, Excel, JSON Lines, DuckDB, postgresql://… or s3://….")
]


@app.command()
def demo(workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Run the whole chain on a generated table."""
    from skerry.cli.demo import OPTIONS, deliveries

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "deliveries.csv"
        deliveries().to_csv(file, index=False)
        _do(workspace, lambda opened: opened.run(file, **OPTIONS))


@app.command()
@describes_table
def run(
    file: File,
    options: dict[str, Any],
    score: Annotated[list[str] | None, typer.Option(metavar="FILE", help="A file of records to score too.")] = None,
    append: Append = False,
    replace: Replace = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """From a file to published sets: ingest, train, calibrate, score and report."""
    _do(workspace, lambda opened: opened.run(file, score=score, append=append, replace=replace, **options))


@app.command()
@describes_table
def ingest(
    files: Annotated[list[str], typer.Argument(metavar="FILE...")],
    options: dict[str, Any],
    append: Append = False,
    replace: Replace = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Validate and store records or labels. With --target, it can start a workspace."""
    _do(workspace, lambda opened: opened.ingest(*files, append=append, replace=replace, **options))


@app.command()
def train(workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Train, calibrate and test a new champion on the stored rows."""
    _do(workspace, lambda opened: opened.train())


@app.command()
def calibrate(workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Calibrate the champion again on the stored rows, without retraining."""
    _do(workspace, lambda opened: opened.calibrate())


@app.command()
@reads_databases
def score(
    options: dict[str, Any],
    files: Annotated[list[str] | None, typer.Argument(metavar="[FILE...]")] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Publish sets for these files' records, and for stored ones that wait."""
    _do(workspace, lambda opened: opened.score(*files or (), **options))


@app.command()
def nightly(
    as_of: Annotated[
        str | None, typer.Option(metavar="TIME", help="The time to record, for a backfill; UTC unless it has a zone.")
    ] = None,
    fail_on_alarm: Annotated[
        bool, typer.Option("--fail-on-alarm", help="Exit 3 if broken, too_wide or stale, or if a file was set aside.")
    ] = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Ingest the inbox, judge labels, track, check drift, score and report."""
    done = _do(workspace, lambda opened: opened.nightly(as_of))
    if fail_on_alarm and done.alarms:
        raise typer.Exit(3)


@app.command()
@describes_table
def backtest(
    file: File,
    options: dict[str, Any],
    warmup: Annotated[str, typer.Option(metavar="90d", help="How much history the first model gets.")] = "90d",
    label_delay: Annotated[
        str | None, typer.Option(metavar="2d", help="How long after its record a label comes; 0d with --horizon.")
    ] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Replay a file's history through the nightly code."""
    _do(workspace, lambda opened: opened.backtest(file, warmup=warmup, label_delay=label_delay, **options))


@app.command()
def promote(
    version: Annotated[str | None, typer.Argument(metavar="[VERSION]")] = None,
    unpin: Annotated[bool, typer.Option("--unpin", help="Let better challengers take over again.")] = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Make a version the champion, and pin it until --unpin."""
    number = open_workspace(workspace).promote(version, unpin=unpin)
    say(f"Version {number} is the champion" + ("." if unpin else ", pinned until `skerry promote --unpin`."))


@app.command()
def forget(
    id: Annotated[list[str] | None, typer.Option("--id", metavar="ID", help="A record_id. Can be repeated.")] = None,
    entity: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="An entity or a series. Can be repeated.")
    ] = None,
    before: Annotated[
        str | None, typer.Option(metavar="TIME", help="Everything earlier; UTC unless it has a zone.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask before acting on --before.")] = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Remove records for good, from the workspace and its destinations."""
    from skerry.flows.logs import quiet_console

    def agrees(extent: str) -> bool:
        with suppress(typer.Abort):  # as when nobody is there to answer
            return yes or typer.confirm(f"{extent} Go on?", err=True)
        return False

    quiet_console()
    say(open_workspace(workspace).forget(id=id, entity=entity, before=before, yes=agrees).summary)


@app.command()
def serve(
    port: Annotated[
        int, typer.Option(min=1, max=65535, help="The port of Prefect's server and UI, on 127.0.0.1.")
    ] = 4200,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Serve Prefect's UI, the nightly schedule and retraining on drift."""
    from skerry.flows import serving
    from skerry.storage.description import read_settings

    layout = open_workspace(workspace).layout
    settings = read_settings(layout)

    def announce(url: str, own: bool, is_scheduled: bool) -> None:
        login = f"; sign in with the line in {layout.prefect / 'password'}" if own else ""
        say(f"Serving at {url.removesuffix('/api')}{login}.")
        if is_scheduled:
            say(f"Nightly at '{settings.schedule}' ({settings.timezone}), from {layout.inbox}. Ctrl-C stops it.")
        else:
            say("No night will run by itself: the schedule is switched off. Switch it on in the UI, under `nightly`.")

    serving.serve(layout, port, announce)


def _do(folder: Path, command: Callable[["Workspace"], "Done"]) -> "Done":
    """Run a command with its progress on stderr, and then print its summary."""
    from skerry.flows.connection import quiet_console

    quiet_console()
    logger = logging.getLogger("skerry")
    logger.setLevel(logging.INFO)
    if not any(isinstance(handler, StderrHandler) for handler in logger.handlers):
        logger.addHandler(StderrHandler())
    workspace = open_workspace(folder, on_columns=summary.columns)
    done = command(workspace)
    summary.of(done, workspace)
    return done

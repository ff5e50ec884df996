"""The commands that change a workspace."""

import re
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from skerry.cli.options import DEFAULT_WORKSPACE, Append, Replace, WorkspaceOption, app, describes_table
from skerry.cli.text import say
from skerry.errors import Refusal

if TYPE_CHECKING:
    from skerry.storage.workspace import Workspace

File = Annotated[Path, typer.Argument(metavar="FILE", help="CSV, TSV, Parquet, Excel, JSON Lines or DuckDB.")]


@app.command()
def demo(workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Run the whole chain on a generated table."""
    from skerry.cli.demo import OPTIONS, deliveries

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "deliveries.csv"
        deliveries().to_csv(file, index=False)
        _create_and("run", workspace, file, OPTIONS, file=file, score=[])


@app.command()
@describes_table
def run(
    file: File,
    options: dict[str, object],
    score: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="A file of records to score too.")] = None,
    append: Append = False,
    replace: Replace = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """From a file to published sets: ingest, train, calibrate, score and report."""
    (path,), new = _existing([file]), _existing(score)
    _create_and("run", workspace, path, options, file=path, score=new, mode=_mode(append, replace))


@app.command()
@describes_table
def ingest(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    options: dict[str, object],
    append: Append = False,
    replace: Replace = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Validate and store records or labels. With --target, it can start a workspace."""
    paths = _existing(files)
    _create_and("ingest", workspace, paths[0], options, files=paths, mode=_mode(append, replace))


@app.command()
def train(workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Train, calibrate and test a new champion on the stored rows."""
    _open_and("train", workspace, needs_model=False)


@app.command()
def calibrate(workspace: WorkspaceOption = DEFAULT_WORKSPACE) -> None:
    """Calibrate the champion again on the stored rows, without retraining."""
    _open_and("calibrate", workspace)


@app.command()
def score(
    files: Annotated[list[Path] | None, typer.Argument(metavar="[FILE...]")] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Publish sets for these files' records, and for stored ones that wait."""
    _open_and("score", workspace, files=_existing(files))


@app.command()
def nightly(
    as_of: Annotated[
        str | None, typer.Option(metavar="TIME", help="The time to record, for a backfill; UTC unless it has a zone.")
    ] = None,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Ingest the inbox, judge labels, track, check drift, score and report."""
    try:
        when = datetime.fromisoformat(as_of) if as_of else None
    except ValueError:
        raise Refusal(f"--as-of {as_of!r} is no ISO time. Write it as 2026-03-24 or 2026-03-24T02:00.") from None
    _open_and("nightly", workspace, as_of=when)


@app.command()
@describes_table
def backtest(
    file: File,
    options: dict[str, object],
    warmup: Annotated[str, typer.Option(metavar="90d", help="How much history the first model gets.")] = "90d",
    label_delay: Annotated[str, typer.Option(metavar="2d", help="How long after its record a label comes.")] = "2d",
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Replay a file's history through the nightly code."""
    (path,) = _existing([file])
    spans = {"warmup": _days("--warmup", warmup), "label_delay": _days("--label-delay", label_delay)}
    if "time" not in options:
        raise Refusal("A backtest needs each record's time. Name its column with --time.")
    _create_and("backtest", workspace, path, options, file=path, **spans)


@app.command()
def promote(
    version: Annotated[str | None, typer.Argument(metavar="[VERSION]")] = None,
    unpin: Annotated[bool, typer.Option("--unpin", help="Let better challengers take over again.")] = False,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Make a version the champion, and pin it until --unpin."""
    from skerry.storage import registry
    from skerry.storage.workspace import Workspace

    if not (re.fullmatch(r"v?\d{1,9}", version) if version else unpin):
        raise Refusal("Name a version by its number, as `skerry models` lists it, or pass --unpin.")
    with Workspace(workspace).locked() as opened:
        number = registry.promote(
            opened, int(version.lstrip("v")) if version else None, datetime.now(UTC), pinned=not unpin
        )
    say(f"Version {number} is the champion" + ("." if unpin else ", pinned until `skerry promote --unpin`."))


@app.command()
def serve(
    port: Annotated[
        int, typer.Option(min=1, max=65535, help="The port of Prefect's server and UI, on 127.0.0.1.")
    ] = 4200,
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
) -> None:
    """Serve Prefect's UI, the nightly schedule and retraining on drift."""
    from skerry.flows import serving
    from skerry.storage.workspace import Workspace

    opened = Workspace(workspace)
    settings = opened.settings

    def announce(url: str, own: bool) -> None:
        login = f"; sign in with the line in {opened.prefect / 'password'}" if own else ""
        say(f"Serving at {url.removesuffix('/api')}{login}.")
        say(f"Nightly at '{settings.schedule}' ({settings.timezone}), from {opened.inbox}. Ctrl-C stops it.")

    serving.serve(opened, port, announce)


def _create_and(flow: str, root: Path, first: Path, options: dict[str, object], **parameters: Any) -> None:
    from skerry.cli import summary
    from skerry.storage.creation import prepared

    _log_to_stderr()
    with prepared(root, first, options, must_be_new=flow == "backtest") as workspace:
        if not workspace.expectations.exists():
            summary.columns(workspace.schema)
        _call(flow, workspace, parameters)


def _open_and(flow: str, root: Path, *, needs_model: bool = True, **parameters: Any) -> None:
    from skerry.storage import registry
    from skerry.storage.workspace import Workspace

    _log_to_stderr()
    with Workspace(root).locked() as workspace:
        if needs_model:
            registry.champion(workspace)
        _call(flow, workspace, parameters)


def _call(flow: str, workspace: "Workspace", parameters: dict[str, Any]) -> None:
    from skerry.cli import summary
    from skerry.flows.connection import connected

    workspace.settings  # noqa: B018 (refuses a broken skerry.toml before a server is started)
    with connected(workspace):
        from skerry.flows import pipeline

        _log_to_stderr()
        done = getattr(pipeline, flow)(workspace.root, **parameters)
    summary.of(done, workspace)


def _log_to_stderr() -> None:
    import logging

    from skerry.cli.text import StderrHandler

    logger = logging.getLogger("skerry")
    logger.setLevel(logging.INFO)
    if not any(isinstance(handler, StderrHandler) for handler in logger.handlers):
        logger.addHandler(StderrHandler())


def _existing(paths: list[Path] | None) -> list[Path]:
    for path in paths or ():
        if not path.exists():
            raise Refusal(f"There is no file {path}. Check the name, and that you are in the right folder.")
    return [path.absolute() for path in paths or ()]


def _mode(append: bool, replace: bool) -> Literal["append", "replace"] | None:
    if append and replace:
        raise Refusal("--append and --replace contradict each other. Give one.")
    return "append" if append else "replace" if replace else None


def _days(option: str, text: str) -> timedelta:
    found = re.fullmatch(r"(\d{1,5}) *([dw]?)", text.strip().lower())
    if not found or not int(found[1]):
        raise Refusal(f"{option} takes a day or more, as in 2d or 4w, not {text!r}.")
    return timedelta(days=int(found[1]) * (7 if found[2] == "w" else 1))

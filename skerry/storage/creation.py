"""Makes a workspace, or applies a command's options to one, and undoes that if the command is refused."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from skerry import settings, sql
from skerry.errors import Refusal
from skerry.storage.layout import FORMAT
from skerry.storage.schema import describe
from skerry.storage.workspace import Workspace

MADE = ("expectations.json", "store.duckdb.wal", "store.duckdb", "views.sql", "tables", "work/pending")


@contextmanager
def prepared(
    root: Path, file: Path, options: Mapping[str, object], *, must_be_new: bool = False
) -> Iterator[Workspace]:
    """The locked workspace with these options, described from `file` if nothing is stored in it yet."""
    given = settings.check(options, "The command line")
    changes = given.model_dump(mode="json", include=set(options))
    workspace = Workspace(root)
    before = _entries(workspace)
    with workspace.exclusive():
        text = workspace.settings_text() if workspace.settings_file.exists() else None
        steps = _steps(workspace)
        if steps and must_be_new:
            raise Refusal(
                f"{workspace.root} is in use, and a backtest needs a new workspace. Name one with --workspace."
            )
        try:
            if steps:
                _check_same_table(workspace, given, changes)
            else:
                settings.parse(text or "", str(workspace.settings_file))
            wanted = settings.edited(text or settings.template(), changes)
            if not steps:
                _create(workspace, file, settings.parse(wanted, str(workspace.settings_file)))
            _write(workspace.settings_file, wanted)
            workspace = Workspace(root)
            try:
                workspace.recover()
                yield workspace
            finally:
                shutil.rmtree(workspace.scratch, ignore_errors=True)
        except Refusal:
            if _steps(workspace) == steps:
                if text is not None:
                    _write(workspace.settings_file, text)
                if not steps:
                    _undo(workspace, before, had_settings=text is not None)
            raise


def _entries(workspace: Workspace) -> set[str] | None:
    """What the folder holds already; None if it is not there. Skerry never moves in among other files."""
    if not workspace.root.exists():
        return None
    if not workspace.root.is_dir():
        raise Refusal(f"{workspace.root} is a file. Name a folder with --workspace.")
    marked = workspace.marker.exists()  # before and after, as another run may be making it or taking it away
    names, ours = {path.name for path in workspace.root.glob("*")}, {"skerry.toml", "inbox", "lost+found"}
    if workspace.lock_file.exists() or not any(workspace.lock_file.parent.glob("*")):
        ours.add("work")
    foreign = sorted(name for name in names - ours if not name.startswith("."))
    if foreign and not marked and not workspace.marker.exists():
        raise Refusal(
            f"{workspace.root} holds other files ({foreign[0]}). Name a new or empty folder with --workspace."
        )
    return names


def _steps(workspace: Workspace) -> int:
    if not workspace.marker.exists():
        return 0
    workspace.description()
    workspace.recover()
    with workspace.store() as db:
        return int(sql.one(db, "store.last_step")[0])


def _check_same_table(workspace: Workspace, given: settings.Settings, changes: Mapping[str, object]) -> None:
    for name in changes.keys() & {*settings.ROLES, "missing", "time_format"}:
        if getattr(given, name) != getattr(workspace.settings, name):
            raise Refusal(
                f"{workspace.root} holds rows that were read with {name} = {getattr(workspace.settings, name)!r}, "
                f"not {changes[name]!r}. Start another workspace with --workspace, or delete this one."
            )


def _create(workspace: Workspace, file: Path, chosen: settings.Settings) -> None:
    schema = describe(file, chosen)
    _remove(workspace, MADE)
    roles = chosen.model_dump(mode="json", include=set(settings.ROLES))
    marker = {"format": FORMAT, "roles": roles, "schema": schema.model_dump(mode="json")}
    _write(workspace.marker, json.dumps(marker, indent=1))


def _undo(workspace: Workspace, before: set[str] | None, *, had_settings: bool) -> None:
    """Leave the folder as it was found. The lock goes last, as a waiting run moves in at that moment."""
    settings_file = () if had_settings else ("skerry.toml",)
    _remove(workspace, (*MADE, "prefect", "work/scratch", *settings_file, "workspace.json"))
    if "inbox" not in (before or ()):
        with suppress(OSError):
            workspace.inbox.rmdir()
    with suppress(OSError):
        workspace.lock_file.unlink()
        workspace.lock_file.parent.rmdir()
        if before is None:
            workspace.root.rmdir()


def _remove(workspace: Workspace, names: tuple[str, ...]) -> None:
    for name in names:
        path = workspace.root / name
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def _write(path: Path, text: str) -> None:
    if not path.exists() or path.read_text("utf-8-sig") != text:
        partial = path.with_name(f".{path.name}.partial")
        partial.write_text(text, "utf-8")
        partial.replace(path)

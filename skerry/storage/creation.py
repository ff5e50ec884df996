"""Makes a workspace, or applies a command's options to one, and undoes that if the command is refused."""

import json
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from skerry import settings
from skerry.errors import Refusal
from skerry.storage.description import read_settings, settings_text
from skerry.storage.layout import FORMAT, Layout
from skerry.storage.lock import exclusive
from skerry.storage.schema import Schema, read_schema
from skerry.storage.store import Store

Describe = Callable[[settings.Settings], Schema]
MADE = ("expectations.json", "store.duckdb.wal", "store.duckdb", "views.sql", "tables", "work/pending")


@contextmanager
def prepared(
    layout: Layout, options: Mapping[str, object], describe: Describe, *, must_be_new: bool = False
) -> Iterator[Store]:
    """The locked store with these options. If nothing is stored in it yet, `describe` gives its schema."""
    given = settings.check(options, "The options")
    changes = given.model_dump(mode="json", include=set(options))
    before = _entries(layout)
    with exclusive(layout):
        text = settings_text(layout) if layout.settings_file.exists() else None
        last_step = _last_step(layout)
        if last_step and must_be_new:
            raise Refusal(f"{layout.root} is in use, and a backtest needs a new workspace. Name one with --workspace.")
        try:
            if last_step:
                _check_same_table(layout, given, changes)
            else:
                settings.parse(text or "", str(layout.settings_file))
            wanted = settings.edited(text or settings.template(), changes)
            if not last_step:
                _create(layout, settings.parse(wanted, str(layout.settings_file)), describe)
            _write(layout.settings_file, wanted)
            store = Store(layout)
            store.make_ready()
            try:
                yield store
            finally:
                shutil.rmtree(layout.scratch, ignore_errors=True)
        except Refusal:
            if _last_step(layout) == last_step:
                if text is not None:
                    _write(layout.settings_file, text)
                if not last_step:
                    _undo(layout, before, had_settings=text is not None)
            raise


def _entries(layout: Layout) -> set[str] | None:
    """What the folder holds already; None if it is not there. Skerry never moves in among other files."""
    if not layout.root.exists():
        return None
    if not layout.root.is_dir():
        raise Refusal(f"{layout.root} is a file. Name a folder with --workspace.")
    marked = layout.marker.exists()  # before and after, as another run may be making it or taking it away
    names, ours = {path.name for path in layout.root.glob("*")}, {"skerry.toml", "inbox", "lost+found"}
    if layout.lock_file.exists() or not any(layout.lock_file.parent.glob("*")):
        ours.add("work")
    foreign = sorted(name for name in names - ours if not name.startswith("."))
    if foreign and not marked and not layout.marker.exists():
        raise Refusal(f"{layout.root} holds other files ({foreign[0]}). Name a new or empty folder with --workspace.")
    return names


def _last_step(layout: Layout) -> int:
    """0 while nothing is stored, also where an interrupted first run has left an empty store."""
    if not layout.marker.exists():
        return 0
    store = Store(layout)
    store.make_ready()
    return store.ledger.last() if store.intake.any_file() else 0


def _check_same_table(layout: Layout, given: settings.Settings, changes: Mapping[str, object]) -> None:
    stored, framing = read_settings(layout), read_schema(layout).framing
    if framing and framing.grid.zone and changes.get("timezone", framing.grid.zone) != framing.grid.zone:
        raise Refusal(
            f"{layout.root} holds series on the calendar of {framing.grid.zone}. Start another workspace with "
            "--workspace or, to move only the schedule, set `timezone` in skerry.toml."
        )
    for name in changes.keys() & {*settings.ROLES, "missing", "time_format"}:
        only_adds = name == "missing" and _only_adds_words(given.missing, stored.missing)
        if getattr(given, name) != getattr(stored, name) and not only_adds:
            raise Refusal(
                f"{layout.root} holds rows that were read with {name} = {getattr(stored, name)!r}, "
                f"not {changes[name]!r}. Start another workspace with --workspace, or delete this one."
            )


def _only_adds_words(given: tuple[str, ...], stored: tuple[str, ...]) -> bool:
    """Rows with a word among numbers were quarantined. A number such as -200 may be among the stored labels."""
    return set(given) >= set(stored) and not re.search(r"\d", "".join(set(given) - set(stored)))


def _create(layout: Layout, chosen: settings.Settings, describe: Describe) -> None:
    schema = describe(chosen)
    _remove(layout, MADE)
    roles = chosen.model_dump(mode="json", include=set(settings.ROLES))
    marker = {"format": FORMAT, "roles": roles, "schema": schema.model_dump(mode="json")}
    _write(layout.marker, json.dumps(marker, indent=1))


def _undo(layout: Layout, before: set[str] | None, *, had_settings: bool) -> None:
    """Leave the folder as it was found. The lock goes last, as a waiting run moves in at that moment."""
    settings_file = () if had_settings else ("skerry.toml",)
    _remove(layout, (*MADE, "prefect", "work/scratch", *settings_file, "workspace.json"))
    if "inbox" not in (before or ()):
        with suppress(OSError):
            layout.inbox.rmdir()
    with suppress(OSError):
        layout.lock_file.unlink()
        layout.lock_file.parent.rmdir()
        if before is None:
            layout.root.rmdir()


def _remove(layout: Layout, names: tuple[str, ...]) -> None:
    for name in names:
        path = layout.root / name
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def _write(path: Path, text: str) -> None:
    if not path.exists() or path.read_text("utf-8-sig") != text:
        partial = path.with_name(f".{path.name}.partial")
        partial.write_text(text, "utf-8")
        partial.replace(path)

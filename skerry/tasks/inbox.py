"""Which of the inbox's files a night may read, and where they go afterwards."""

import json
import os
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path

from skerry.sources.confined import size_of
from skerry.sources.names import usable_name
from skerry.storage.layout import Layout
from skerry.storage.readers import open_under

QUIET_SECONDS = 2.0  # without a write. A copy that stalls for longer is known by being open, or by growing later.
STAND_IN = ".elsewhere.txt"
REMEMBERED = 1000  # files that were put away: some nights' worth


@dataclass(frozen=True)
class Arrival:
    """A file or folder, as it was before it was read."""

    path: Path
    stamps: tuple[tuple[int, float], ...]  # the size of each file, and when it was written

    @classmethod
    def of(cls, path: Path) -> "Arrival":
        stamps = []
        for file in (path, *sorted(path.rglob("*"))):
            with suppress(OSError):  # it is gone, or a link to nothing, which the readers will say
                found = file.stat()
                stamps.append((found.st_size, found.st_mtime))
        return cls(path, tuple(stamps))

    def is_unfinished(self) -> bool:
        """Spark keeps a folder of this name until its job has committed."""
        return self.has_changed() or (self.path / "_temporary").is_dir()

    def has_changed(self) -> bool:
        return self != Arrival.of(self.path)


def arrivals(layout: Layout) -> tuple[list[Arrival], list[Path]]:
    """Those that are ready, and those that are still being written."""
    for folder in (layout.inbox / "done", layout.inbox / "refused"):
        if folder.is_file():
            folder.rename(_free_place(layout.inbox, folder.name))
    _bring_back_grown(layout)
    found = [Arrival.of(_well_named(path)) for path in layout.waiting()]
    if not found:
        return [], []
    newest = max((written for one in found for _, written in one.stamps), default=0)
    time.sleep(min(max(newest + QUIET_SECONDS - time.time(), 0), QUIET_SECONDS))
    written_to = _open_for_writing(layout.inbox.resolve())
    busy = [one.path for one in found if one.path.name in written_to or one.is_unfinished()]
    return [one for one in found if one.path not in busy], busy


def put_away(layout: Layout, arrival: Arrival, now: datetime, refusal: str | None = None) -> Path | None:
    """Move it to done/DATE/ or, with its reason beside it, to refused/. One that has changed meanwhile stays."""
    size = size_of(arrival.path)
    if arrival.has_changed():
        return None
    folder = layout.inbox / "refused" if refusal else layout.inbox / "done" / f"{now:%Y-%m-%d}"
    folder.mkdir(parents=True, exist_ok=True)
    place = _free_place(folder, arrival.path.name)
    if refusal:
        _reason(place).write_text(refusal + "\n", "utf-8", "backslashreplace")
    _remember(layout, _remembered(layout) | {str(place.relative_to(layout.inbox)): (arrival.path.name, size)})
    return arrival.path.rename(place)


def stand_in(path: Path, where: str) -> Arrival:
    """A note to set aside in place of a file whose original is elsewhere, and may hold forgotten records."""
    note = path.with_name(path.name + STAND_IN)
    note.write_text(f"The file is in {where}. Mend it there, and delete this note.\n", "utf-8")
    return Arrival.of(note)


def is_stand_in(path: Path) -> bool:
    return path.name.endswith(STAND_IN)


def delete(path: Path) -> None:
    """A file or a folder, with any reason beside it."""
    _reason(path).unlink(missing_ok=True)
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()


def _free_place(folder: Path, name: str) -> Path:
    places = (folder / (f"{copy}-{name}" if copy > 1 else name) for copy in count(1))
    return next(place for place in places if not os.path.lexists(place))


def _reason(place: Path) -> Path:
    return place.with_name(f"{place.name}.reason.txt")


def _well_named(path: Path) -> Path:
    name = usable_name(path)
    return path if name == path.name else path.rename(_free_place(path.parent, name))


def _open_for_writing(inbox: Path) -> set[str]:
    return {path.relative_to(inbox).parts[0] for path, mode in open_under(inbox) if mode != "r"}


def _bring_back_grown(layout: Layout) -> None:
    """A stalled copy from another machine goes on writing to its file, wherever that has been moved."""
    for place, (name, size) in _remembered(layout).items():
        path = layout.inbox / place
        if size_of(path) > size:
            path.rename(_free_place(layout.inbox, name))
            _reason(path).unlink(missing_ok=True)


def _remembered(layout: Layout) -> dict[str, tuple[str, int]]:
    """For each place in the inbox, the name and the size of what was put there."""
    try:
        return dict(json.loads(layout.put_away.read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}


def _remember(layout: Layout, places: dict[str, tuple[str, int]]) -> None:
    partial = layout.put_away.with_suffix(".partial")
    partial.write_text(json.dumps(list(places.items())[-REMEMBERED:]))
    partial.replace(layout.put_away)

"""Merges the small files that nights leave in the published tables, so that years of them stay quick to read."""

import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from pathlib import Path

from skerry import sql
from skerry.storage import damage, readers, tables
from skerry.storage.ledger import STREAMED_ROWS, Ledger, Step
from skerry.storage.schema import Schema

MB = 2**20
SPARE_FILES = 15  # in some table. Merging then, and all tables together, makes it rare.
SMALL = 4 * MB  # is written again in a tenth of a second. A larger file waits until half its size has gathered.
LARGEST = 64 * MB  # reads as fast as a larger one, and is soon written again when a record is forgotten


@dataclass(frozen=True)
class File:
    table_name: str
    path: str
    first_seq: int
    last_seq: int


def merge(ledger: Ledger, schema: Schema, now: datetime) -> int | None:
    """Count the files that there are fewer. None if a merge is due and has to wait, as the tables are being read."""
    layout = ledger.layout
    with ledger.database.connection() as db:
        listed = [File(**row) for row in sql.rows(db, "store.manifest")]
    lost = set(damage.lost(layout))  # keep their names, so that they can be restored
    by_table = {name: list(own) for name, own in groupby(listed, lambda file: file.table_name)}
    # The first file gives readers the columns.
    groups = {name: list(_groups(layout.tables, own[1 : -tables.UNMERGED], lost)) for name, own in by_table.items()}
    spare = [sum(len(group) - 1 for group in own) for own in groups.values()]
    if max(spare) < SPARE_FILES:
        return 0
    written = {group[0]: _joined(ledger, schema, group) for own in groups.values() for group in own}
    with readers.kept_out(layout) as is_alone:
        if not is_alone:
            return None
        with ledger.step("merge", now) as step:
            for name in (name for name, own in groups.items() if own):
                _replace(step, by_table[name], groups[name], written)
            step.republish("manifest")
    return sum(spare)


def _groups(folder: Path, files: Sequence[File], lost: set[str]) -> Iterator[list[File]]:
    """Neighbours that are to become one file."""
    group: list[File] = []
    total = 0
    for file in reversed(files):
        size = LARGEST if file.path in lost else (folder / file.path).stat().st_size
        if size > max(SMALL, 2 * total) or total + size > LARGEST:
            if len(group) > 1:
                yield group
            group, total = [], 0
        group, total = [file, *group], total + size
    if len(group) > 1:
        yield group


def _joined(ledger: Ledger, schema: Schema, group: Sequence[File]) -> Path:
    layout = ledger.layout
    path = layout.scratch / "merged" / group[0].path
    with ledger.database.connection() as db:
        rows = sql.select(db, "store.rows_of_files", files=layout.patterns(file.path for file in group))
        tables.write(path, schema.published(group[0].table_name), rows.to_arrow_reader(STREAMED_ROWS))
    return path


def _replace(step: Step, files: Sequence[File], groups: Sequence[Sequence[File]], written: dict[File, Path]) -> None:
    """The table gets a whole new folder, so that no reader finds a row both in its old file and in its new one."""
    name = files[0].table_name
    folder = step.new_folder(name)
    for file in set(files).difference(*groups):
        _link(step.layout.tables / file.path, folder / Path(file.path).name)
    for group in groups:
        merged = written[group[0]].replace(folder / tables.merged_name(Path(group[0].path).name, step.seq))
        steps = {"first": min(file.first_seq for file in group), "last": group[-1].last_seq}
        paths = {"parts": [file.path for file in group], "path": f"{name}/{merged.name}"}
        sql.run(step.db, "store.merge_in_manifest", table=name, **paths, **steps)


def _link(old: Path, new: Path) -> None:
    try:
        os.link(old, new)
    except OSError:  # not every file system has hard links
        shutil.copyfile(old, new)

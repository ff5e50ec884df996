"""How rows come in: from the tables that a command is given and, at night, from the inbox and the sources."""

import logging
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from skerry.errors import Refusal, WorkspaceFault
from skerry.flows import tasks
from skerry.flows.done import Done
from skerry.storage.fetched import Fetched
from skerry.storage.store import Store
from skerry.tasks import inbox
from skerry.tasks.fetch import can_follow
from skerry.tasks.store import Mode, Purpose, Stored
from skerry.tasks.validate import Validated, check_rules

log = logging.getLogger(__name__)
Table = Path | Fetched
Checked = list[tuple[Table, Validated]]


def checked(store: Store, tables: Sequence[Table], *, advise: bool = False) -> Checked:
    """ingest → validate, for each file. `advise` is for the first."""
    files = [(table, path) for table in tables for path in (table.files if isinstance(table, Fetched) else [table])]
    return [
        (table, tasks.validate(store, tasks.ingest(store, path, advise=advise and number == 0)))
        for number, (table, path) in enumerate(files)
    ]


def stored(store: Store, files: Checked, now: datetime, mode: Mode = None, to: Purpose = None) -> list[Stored]:
    """Whether there is enough `to` train on shows with the last file."""
    return [
        tasks.store(store, rows, now, _mode(store, table, mode), None if to == "train" and left else to)
        for left, (table, rows) in zip(reversed(range(len(files))), files, strict=True)
    ]


def remember(store: Store, tables: Sequence[Table], now: datetime, done: Done) -> None:
    """From now on, nights read the sources among a command's tables."""
    for fetched in (table for table in tables if isinstance(table, Fetched)):
        done.sources[str(fetched.source)] = can_follow(store, fetched.source)
        if done.sources[str(fetched.source)]:
            tasks.remember(store, fetched, now, **tasks.after(done.ingested))


def of_the_night(store: Store, now: datetime) -> Done:
    """A fault of a source, the workspace or the disk fails the night. That of a file sets only that file aside."""
    sources = [tasks.fetch(store, source) for source in store.settings.sources]
    ready, busy = inbox.arrivals(store.layout)
    done = Done(left=[path.name for path in busy])
    if ready or any(fetched.files for fetched in sources):
        check_rules(store)
    for arrival in ready:
        reason, is_kept = _take(store, arrival, now, done)
        _put_away(store, arrival, now, done, reason, is_kept=is_kept)
    for fetched in sources:
        for arrival in map(inbox.Arrival.of, fetched.files):
            reason, _ = _take(store, arrival, now, done, _mode(store, fetched, None))
            if reason and fetched.source.is_database:  # its rows are still there to be mended
                done.unread[str(fetched.source)] = fetched.plain(reason)
            elif reason:
                note = inbox.stand_in(arrival.path, fetched.source.url)
                _put_away(store, note, now, done, fetched.plain(reason), is_kept=True)
        if str(fetched.source) not in done.unread:
            tasks.remember(store, fetched, now, **tasks.after([fetched, *done.ingested]))
    return done


def _take(
    store: Store, arrival: inbox.Arrival, now: datetime, done: Done, mode: Mode = None
) -> tuple[str | None, bool]:
    """Store a file. Gives the reason if it is refused, and whether the workspace may keep a copy of it."""
    try:
        staged = tasks.ingest(store, arrival.path, unattended=True)
        valid = tasks.validate(store, staged)
        if not arrival.has_changed():
            done.ingested.append(tasks.store(store, valid, now, mode))
    except WorkspaceFault:
        raise
    except Refusal as refusal:
        return str(refusal), True
    return None, not staged.had_forgotten


def _put_away(
    store: Store, arrival: inbox.Arrival, now: datetime, done: Done, reason: str | None, *, is_kept: bool
) -> None:
    name = arrival.path.name
    if not is_kept and not arrival.has_changed():
        inbox.delete(arrival.path)
    elif not (place := inbox.put_away(store.layout, arrival, now, reason)):
        done.left.append(name)
    elif reason:
        done.refused[place.name] = reason
        log.warning("Set aside %s: %s", name, reason)


def _mode(store: Store, table: Table, asked: Mode) -> Mode:
    """A database's row takes the place of what it was before, and is never another series'."""
    is_database = isinstance(table, Fetched) and table.source.is_database
    return "replace" if is_database and store.table.keyed_by == "time" else asked

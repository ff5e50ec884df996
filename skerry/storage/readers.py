"""Keeps a merge of published files apart from those who read them. Quick to import."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from skerry.storage.layout import Layout

GLANCES = 10  # at other programs, which may be between two files,
GLANCE_SECONDS = 0.05  # over half a second
TRIES = 100  # for the lock, likewise: a few seconds let most queries end


@contextmanager
def admitted(layout: Layout) -> Iterator[None]:
    """No file of the tables goes away during this block."""
    with _opened(layout.tables) as folder:
        fcntl.flock(folder, fcntl.LOCK_SH)
        yield


@contextmanager
def kept_out(layout: Layout) -> Iterator[bool]:
    """Say whether nobody is reading. If so, those who ask to be `admitted` wait until this block ends."""
    with _opened(layout.tables) as folder:
        yield any(_took(folder) for _ in range(TRIES)) and not any(_is_read(layout) for _ in range(GLANCES))


def open_under(folder: Path) -> Iterator[tuple[Path, str]]:
    """The files that processes of this machine have open, as far as this user may see, each with its mode."""
    import psutil

    for process in psutil.process_iter(["open_files"]):
        for file in process.info["open_files"] or ():
            if folder in Path(file.path).parents:
                yield Path(file.path), getattr(file, "mode", "r")  # only Linux gives the mode


def _took(folder: int) -> bool:
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        time.sleep(GLANCE_SECONDS)
        return False
    return True


def _is_read(layout: Layout) -> bool:
    """By another engine, which knows of no lock."""
    time.sleep(GLANCE_SECONDS)
    return any(open_under(layout.tables.resolve()))


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    """The lock is on the folder itself, so that a reader need not be able to write."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)

"""The lock that admits one writer to a workspace."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from skerry.errors import Refusal
from skerry.storage.layout import Layout

log = logging.getLogger(__name__)
POLL_SECONDS = 0.1  # short beside any command


@contextmanager
def exclusive(layout: Layout) -> Iterator[bool]:
    """Keep other processes and other threads out, and say whether this is this thread's outermost hold."""
    if "?" in str(layout.root):
        raise Refusal(f"DuckDB cannot write under a path with a question mark, as in {layout.root}. Rename it.")
    lock = FileLock(layout.lock_file, is_singleton=True, thread_local=True)
    if not _took(lock):
        log.warning("Waiting for another run on this workspace to finish")
        while not _took(lock):
            time.sleep(POLL_SECONDS)
    try:
        yield lock.lock_counter == 1
    finally:
        lock.release()


def _took(lock: FileLock) -> bool:
    try:
        lock.acquire(timeout=0)
    except (Timeout, FileNotFoundError):  # a first run that is refused takes its folder away, lock and all
        return False
    return True

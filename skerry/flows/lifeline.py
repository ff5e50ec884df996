"""Ends a child process when the command that started it is gone, even by `kill -9`."""

import os
import threading
import time

PARENT = "SKERRY_PARENT_PID"


def offered() -> dict[str, str]:
    """The environment that ties a child to this process, from the moment the child imports `skerry.flows`."""
    return {PARENT: str(os.getpid())} if os.name == "posix" else {}


def hold() -> None:
    if parent := os.environ.pop(PARENT, None):
        threading.Thread(target=_watch, args=[int(parent)], daemon=True).start()


def _watch(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)  # the store and Prefect's database both survive this

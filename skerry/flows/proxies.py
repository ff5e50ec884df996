"""Keeps traffic for this machine from the user's proxy, which cannot deliver it."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from urllib.request import getproxies

THIS_MACHINE = ("127.0.0.1", "localhost", "::1")

_lock = threading.Lock()
_users = 0
_undo = ExitStack()


@contextmanager
def bypassed() -> Iterator[None]:
    """Prefect's HTTP and websocket clients take this from the environment only.

    Threads share it, so the first in changes it and the last out restores it.
    """
    global _users
    with _lock:
        if not _users:
            _undo.enter_context(_no_proxy())
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _undo.close()


@contextmanager
def _no_proxy() -> Iterator[None]:
    proxies = getproxies()
    exempt = proxies.pop("no", "")
    if not proxies or exempt == "*":
        yield
        return
    before = os.environ.get("no_proxy")  # in lower case, it wins over NO_PROXY
    os.environ["no_proxy"] = ",".join([exempt, *THIS_MACHINE]).lstrip(",")
    try:
        yield
    finally:
        if before is None:
            os.environ.pop("no_proxy", None)
        else:
            os.environ["no_proxy"] = before

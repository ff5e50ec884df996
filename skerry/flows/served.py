"""How commands and flows find a running `skerry serve`, and signal to it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from filelock import FileLock, Timeout

from skerry.storage.layout import Layout

DRIFT_EVENT = "skerry.drift.detected"
SERVED_WORKSPACE = "SKERRY_SERVED_WORKSPACE"  # the variable by which `serve` tells its runs where to work
GLANCE_SECONDS = 0.2  # longer than another command holds the lock just to look
Whose = Literal["own", "external", "*"]  # the server: Skerry's, the user's, or either


def workspace_id(layout: Layout) -> str:
    """Tells this workspace's events, flows and artifacts from others' on a shared server."""
    return hashlib.sha256(bytes(layout.root)).hexdigest()[:8]


def resource_id(layout: Layout) -> str:
    return f"skerry.workspace.{workspace_id(layout)}"


def serve_lock(layout: Layout) -> FileLock:
    """Held by `skerry serve` for as long as it lives."""
    layout.prefect.mkdir(mode=0o700, exist_ok=True)
    return FileLock(layout.prefect / "serve.lock")


def served_at(layout: Layout, whose: Whose = "*") -> str | None:
    """The API address that a running `skerry serve` uses.

    An address can outlive a killed `serve`. The lock cannot, so the lock decides.
    """
    for address in layout.prefect.glob(f"{whose}.address"):
        try:
            with serve_lock(layout).acquire(timeout=GLANCE_SECONDS):
                pass
        except Timeout:
            return address.read_text()
    return None


@contextmanager
def advertised(layout: Layout, url: str, *, own: bool) -> Iterator[None]:
    """Let commands find the server, and know whether it is the workspace's own."""
    address = layout.prefect / ("own.address" if own else "external.address")
    partial = address.with_suffix(".partial")
    partial.write_text(url)
    partial.replace(address)
    try:
        yield
    finally:
        address.unlink(missing_ok=True)

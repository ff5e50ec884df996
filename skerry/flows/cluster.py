"""Runs tasks side by side on a Dask cluster.

The scheduler and the workers import this module before any task reaches them, which switches Prefect's telemetry
off there too. So it must not import Prefect at the top.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import httpx
from distributed import KilledWorker, WorkerPlugin

from skerry.errors import Refusal
from skerry.version import __version__

PATIENCE = 120.0
"""Seconds to wait for a cluster that has no worker: enough for one to restart."""


class Quiet(WorkerPlugin):
    """Loading it imports this module, also on workers that join or restart later."""

    name = "skerry"
    idempotent = True


@contextmanager
def joined(address: str, scratch: Path) -> Iterator[tuple[Any, Callable[[Any], None]]]:
    """A task runner on the cluster, whose workers can all write to `scratch`, and how to wait for its futures."""
    from prefect.settings import get_current_settings
    from prefect_dask.task_runners import DaskTaskRunner

    with DaskTaskRunner(address=address) as runner:
        try:
            client = runner.client
            client.wait_for_workers(1, timeout=PATIENCE)
        except (OSError, ValueError) as error:
            raise Refusal(
                f"No Dask scheduler with a worker answers at {address} ({error}). "
                "Start them, or correct or remove `cluster` in skerry.toml."
            ) from None
        try:
            client.run_on_scheduler(_version)
            client.register_plugin(Quiet())
            faults = client.run(_fault, __version__, scratch, get_current_settings().api.url)
        except ImportError as error:
            raise Refusal(f"Install skerry[dask] on the scheduler at {address} and on its workers ({error}).") from None
        for worker, fault in faults.items():
            if fault:
                raise Refusal(f"The Dask worker at {worker} {fault}.")
        try:
            yield runner, partial(_wait, client)
        except (CancelledError, KilledWorker, TimeoutError) as error:
            raise OSError(f"The Dask cluster at {address} lost its scheduler or workers: {error}") from None


def _wait(client: Any, future: Any) -> None:
    """Dask gives a dead worker's tasks to another, but would wait for ever if none were left."""
    while not future.wrapped_future.done():
        client.wait_for_workers(1, timeout=PATIENCE)
        future.wait(2)


def _version() -> str:
    return __version__


def _fault(version: str, folder: Path, api: str) -> str | None:
    """What keeps this worker from doing the work."""
    if version != __version__:
        return f"has Skerry {__version__}. Install {version} there"
    if not os.access(folder, os.W_OK):
        return f"cannot write to {folder}. Mount the workspace there at the same path, and run it as the same user"
    try:
        httpx.get(f"{api}/health", timeout=30)
    except httpx.HTTPError:
        return f"cannot reach Prefect at {api}. Set PREFECT_API_URL here to a server that the workers can reach"
    return None

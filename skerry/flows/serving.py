"""`skerry serve`: Prefect's server and UI, the nightly schedule and the drift trigger."""

import asyncio
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from importlib import import_module
from typing import Any

from filelock import Timeout

from skerry.errors import Refusal
from skerry.flows import lifeline, loading, server
from skerry.flows.connection import connected, quiet_console, users_server
from skerry.flows.served import DRIFT_EVENT, advertised, resource_id, serve_lock
from skerry.storage.description import read_settings
from skerry.storage.layout import Layout


def serve(layout: Layout, port: int, announce: Callable[[str, bool], None]) -> None:
    """Run until Ctrl-C or SIGTERM. `announce` is told the API's address, and whether the server is Skerry's own."""
    quiet_console("WARNING")
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        try:
            stack.enter_context(serve_lock(layout).acquire(timeout=2))
        except Timeout:
            raise Refusal(f"`skerry serve` is already running for {layout.root}. Stop that one first.") from None
        for stale in layout.prefect.glob("*.address"):
            stale.unlink()
        own = users_server() is None
        url = stack.enter_context(connected(layout, _import_flows, port))
        if own:
            stack.callback((stopping := threading.Event()).set)
            threading.Thread(target=_end_with_server, args=[layout, port, stopping], daemon=True).start()
        from prefect.runner import Runner

        # The workspace admits one writer, so further runs wait in Prefect's queue, and not in memory.
        runner = Runner("skerry", query_seconds=3, limit=1, pause_on_shutdown=True)
        for deployment in _deployments(layout, "skerry" if own else f"skerry-{resource_id(layout)[-8:]}"):
            runner.add_deployment(deployment)
        _prepare_for_runs(layout, own=own)
        stack.enter_context(advertised(layout, url, own=own))
        signal.signal(signal.SIGINT, runner.handle_sigterm)
        announce(url, own)
        asyncio.run(runner.start())


def _import_flows() -> None:
    import_module("skerry.flows.pipeline")


def _prepare_for_runs(layout: Layout, *, own: bool) -> None:
    """Runs are child processes. They get this one's settings, environment and folder."""
    os.environ.update(lifeline.offered(), PYTHONSAFEPATH="1")
    if own:  # their PREFECT_HOME is the workspace's, which has no profiles
        os.environ.pop("PREFECT_PROFILE", None)
    # A run imports Prefect before Skerry, so a forbidden settings file would end it.
    if any(map(_forbidden, loading.IN_CURRENT_FOLDER)):
        os.chdir(layout.prefect)


def _forbidden(name: str) -> bool:
    if not os.access(os.curdir, os.X_OK):
        return True
    return os.access(name, os.F_OK) and not os.access(name, os.R_OK)


def _end_with_server(layout: Layout, port: int, stopping: threading.Event) -> None:
    """A runner whose server has died retries for minutes, even to stop. Exit, so that a supervisor restarts both."""
    while not stopping.wait(2):
        try:
            socket.create_connection((server.HOST, port)).close()
        except ConnectionRefusedError:
            log = layout.prefect / "server.log"
            print(f"skerry: failed: Prefect's server stopped. See {log}.", file=sys.stderr, flush=True)
            os._exit(1)


def _deployments(layout: Layout, flow_name: str) -> list[Any]:
    from prefect.events import DeploymentEventTrigger
    from prefect.schedules import Cron
    from prefect.types.entrypoint import EntrypointType

    from skerry.flows import pipeline

    settings = read_settings(layout)
    try:
        schedule = Cron(settings.schedule, timezone=settings.timezone, slug="nightly")
    except ValueError:
        raise Refusal(
            f"schedule = {settings.schedule!r} in skerry.toml is not cron. For 02:00, write '0 2 * * *'."
        ) from None
    drift = DeploymentEventTrigger(
        expect={DRIFT_EVENT},
        match={"prefect.resource.id": resource_id(layout)},
        parameters={"only_if_due": True, "as_of": "{{ event.payload.as_of }}"},
    )
    starts: dict[str, dict[str, Any]] = {
        "nightly": {"schedule": schedule},
        "retrain": {"triggers": [drift]},
        "score": {},
    }
    deployments = [
        getattr(pipeline, name).to_deployment(
            name, parameters={"workspace": str(layout.root)}, entrypoint_type=EntrypointType.MODULE_PATH, **start
        )
        for name, start in starts.items()
    ]
    for deployment in deployments:
        deployment.flow_name = flow_name
    return deployments

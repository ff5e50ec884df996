"""`skerry serve`: Prefect's server and UI, the nightly schedule and the drift trigger."""

import asyncio
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from filelock import Timeout

from skerry.errors import Refusal
from skerry.flows import lifeline, server
from skerry.flows.connection import DRIFT_EVENT, advertised, connected, resource_id, serve_lock
from skerry.storage.workspace import Workspace


def serve(workspace: Workspace, port: int, announce: Callable[[str, bool], None]) -> None:
    """Run until Ctrl-C or SIGTERM. `announce` is told the API's address, and whether the server is Skerry's own."""
    own = not os.environ.get("PREFECT_API_URL")
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        try:
            stack.enter_context(serve_lock(workspace).acquire(timeout=2))
        except Timeout:
            raise Refusal(f"`skerry serve` is already running for {workspace.root}. Stop that one first.") from None
        for stale in workspace.prefect.glob("*.address"):
            stale.unlink()
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "WARNING")
        url = stack.enter_context(connected(workspace, port))
        if own:
            stack.callback((stopping := threading.Event()).set)
            threading.Thread(target=_end_with_server, args=[workspace, port, stopping], daemon=True).start()
        from prefect.runner import Runner

        # The workspace admits one writer, so further runs wait in Prefect's queue, and not in memory.
        runner = Runner("skerry", query_seconds=3, limit=1, pause_on_shutdown=True)
        for deployment in _deployments(workspace, "skerry" if own else f"skerry-{resource_id(workspace)[-8:]}"):
            runner.add_deployment(deployment)
        os.environ.update(lifeline.offered(), PYTHONSAFEPATH="1")  # for the runs, which are child processes
        stack.enter_context(advertised(workspace, url, own=own))
        signal.signal(signal.SIGINT, runner.handle_sigterm)
        announce(url, own)
        asyncio.run(runner.start())


def _end_with_server(workspace: Workspace, port: int, stopping: threading.Event) -> None:
    """A runner whose server has died retries for minutes, even to stop. Exit, so that a supervisor restarts both."""
    while not stopping.wait(2):
        try:
            socket.create_connection((server.HOST, port)).close()
        except ConnectionRefusedError:
            log = workspace.prefect / "server.log"
            print(f"skerry: failed: Prefect's server stopped. See {log}.", file=sys.stderr, flush=True)
            os._exit(1)


def _deployments(workspace: Workspace, flow_name: str) -> list[Any]:
    from prefect.events import DeploymentEventTrigger
    from prefect.schedules import Cron
    from prefect.types.entrypoint import EntrypointType

    from skerry.flows import pipeline

    settings = workspace.settings
    try:
        schedule = Cron(settings.schedule, timezone=settings.timezone, slug="nightly")
    except ValueError:
        raise Refusal(
            f"schedule = {settings.schedule!r} in skerry.toml is not cron. For 02:00, write '0 2 * * *'."
        ) from None
    drift = DeploymentEventTrigger(
        expect={DRIFT_EVENT},
        match={"prefect.resource.id": resource_id(workspace)},
        parameters={"only_if_due": True, "as_of": "{{ event.payload.as_of }}"},
    )
    starts: dict[str, dict[str, Any]] = {
        "nightly": {"schedule": schedule},
        "retrain": {"triggers": [drift]},
        "score": {},
    }
    deployments = [
        getattr(pipeline, name).to_deployment(
            name, parameters={"workspace": str(workspace.root)}, entrypoint_type=EntrypointType.MODULE_PATH, **start
        )
        for name, start in starts.items()
    ]
    for deployment in deployments:
        deployment.flow_name = flow_name
    return deployments

"""`skerry serve`: Prefect's server and UI, the nightly schedule and the drift trigger."""

import asyncio
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from importlib import import_module
from typing import Any, cast
from uuid import UUID

from filelock import Timeout

from skerry.errors import Refusal
from skerry.flows import lifeline, loading, notify, server
from skerry.flows.connection import connected, quiet_console, users_server
from skerry.flows.served import DRIFT_EVENT, SERVED_WORKSPACE, advertised, resource_id, serve_lock, workspace_id
from skerry.storage.description import read_settings
from skerry.storage.layout import Layout


def serve(layout: Layout, port: int, announce: Callable[[str, bool, bool], None]) -> None:
    """Run until Ctrl-C or SIGTERM.

    `announce` is told the API's address, whether the server is Skerry's own, and whether the schedule is on.
    """
    notify.check()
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
        deployments = _deployments(layout, "skerry" if own else f"skerry-{workspace_id(layout)}")
        ids = {deployment.name: cast("UUID", runner.add_deployment(deployment)) for deployment in deployments}
        _drop_overdue(list(ids.values()))
        _prepare_for_runs(layout, own=own)
        stack.enter_context(advertised(layout, url, own=own))
        signal.signal(signal.SIGINT, runner.handle_sigterm)
        announce(url, own, _is_scheduled(ids["nightly"]))
        asyncio.run(runner.start())


def _import_flows() -> None:
    import_module("skerry.flows.deployed")


def _drop_overdue(deployments: list[UUID]) -> None:
    """The next night does the work of all that were missed. In a copied workspace, they were not even its own."""
    from prefect.client.orchestration import get_client
    from prefect.client.schemas.filters import FlowRunFilter

    overdue = {
        "deployment_id": {"any_": deployments},
        "state": {"type": {"any_": ["SCHEDULED"]}},
        "expected_start_time": {"before_": datetime.now(UTC)},
    }
    with get_client(sync_client=True) as client:
        while runs := client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(overdue)):
            for run in runs:
                client.delete_flow_run(run.id)


def _is_scheduled(deployment: UUID) -> bool:
    """A schedule that was switched off in the UI stays off at a restart."""
    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        return any(schedule.active for schedule in client.read_deployment_schedules(deployment))


def _prepare_for_runs(layout: Layout, *, own: bool) -> None:
    """Runs are child processes. They get this one's settings, environment and folder."""
    os.environ.update(lifeline.offered(), PYTHONSAFEPATH="1")
    os.environ[SERVED_WORKSPACE] = str(layout.root)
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
            reason = f"Prefect's server stopped. See {log}."
            print(f"skerry: failed: {reason}", file=sys.stderr, flush=True)
            notify.tell(layout, "serve failed", reason)
            os._exit(1)


def _deployments(layout: Layout, flow_name: str) -> list[Any]:
    from prefect.events import DeploymentEventTrigger
    from prefect.schedules import Cron
    from prefect.types.entrypoint import EntrypointType

    from skerry.flows import deployed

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
        getattr(deployed, name).to_deployment(name, parameters={}, entrypoint_type=EntrypointType.MODULE_PATH, **start)
        for name, start in starts.items()
    ]
    for deployment in deployments:
        deployment.flow_name = flow_name
    return deployments

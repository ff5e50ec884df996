"""`skerry serve`: Prefect's server and UI, the nightly schedule and the drift trigger."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import httpx
from filelock import Timeout

from skerry.errors import Refusal
from skerry.flows.connection import DRIFT_EVENT, check_reachable, configure, resource_id, serve_lock
from skerry.storage.workspace import Workspace


def serve(workspace: Workspace, port: int, announce: Callable[[str, bool], None]) -> None:
    """Run until Ctrl-C or SIGTERM. `announce` is told the API's address, and whether the server is Skerry's own."""
    workspace.prefect.mkdir(mode=0o700, exist_ok=True)
    address, external = workspace.prefect / "address", os.environ.get("PREFECT_API_URL")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        try:
            stack.enter_context(serve_lock(workspace).acquire(timeout=2))
        except Timeout:
            raise Refusal(f"`skerry serve` is already running for {workspace.root}. Stop that one first.") from None
        address.unlink(missing_ok=True)
        configure(workspace, origin=f"http://127.0.0.1:{port}")
        url = os.environ["PREFECT_API_URL"] = external or f"http://127.0.0.1:{port}/api"
        os.environ.setdefault("PREFECT_RUNNER_POLL_FREQUENCY", "3")
        deployments = _deployments(workspace, f"skerry-{resource_id(workspace)[-8:]}" if external else "skerry")
        if external:
            check_reachable(url)
        else:
            stack.enter_context(_server(workspace, port))
        from prefect.runner import Runner

        runner = Runner("skerry", pause_on_shutdown=True)
        for deployment in deployments:
            runner.add_deployment(deployment)
        stack.callback(address.unlink, missing_ok=True)
        address.with_suffix(".partial").write_text(url)
        address.with_suffix(".partial").replace(address)
        announce(url, not external)
        asyncio.run(runner.start())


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
            name,
            parameters={"workspace": str(workspace.root)},
            entrypoint_type=EntrypointType.MODULE_PATH,
            **start,
        )
        for name, start in starts.items()
    ]
    for deployment in deployments:
        deployment.flow_name = flow_name
    return deployments


@contextmanager
def _server(workspace: Workspace, port: int) -> Iterator[None]:
    """In a session of its own, so that Ctrl-C stops the runner first: a runner whose server has gone hangs."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise Refusal(f"Cannot listen on port {port} ({error.strerror}). Choose another with --port.") from None
    log = workspace.prefect / "server.log"
    command = [sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    with log.open("w") as out:
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=out, start_new_session=True)
    try:
        while not _healthy(port):
            if server.poll() is not None:
                raise OSError(f"Prefect's server stopped while starting. See {log}.")
            time.sleep(0.3)
        yield
    finally:
        server.terminate()
        try:
            server.wait(20)
        except subprocess.TimeoutExpired:
            server.kill()


def _healthy(port: int) -> bool:
    try:
        return httpx.get(f"http://127.0.0.1:{port}/api/health", trust_env=False).is_success
    except httpx.HTTPError:
        return False

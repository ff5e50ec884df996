"""Which Prefect server a command talks to: the user's, a running `skerry serve`, or an embedded one."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib import import_module

import httpx
from filelock import FileLock, Timeout

from skerry.errors import Refusal
from skerry.storage.layout import Layout

DRIFT_EVENT = "skerry.drift.detected"


def resource_id(workspace: Layout) -> str:
    """Tells this workspace's events from others' on a shared server."""
    return f"skerry.workspace.{hashlib.sha256(bytes(workspace.root)).hexdigest()[:8]}"


def serve_lock(workspace: Layout) -> FileLock:
    return FileLock(workspace.prefect / "serve.lock")


def served_at(workspace: Layout) -> str | None:
    """The API address of a running `skerry serve`. Its lock dies with it, so a stale address is never used."""
    address = workspace.prefect / "address"
    if address.exists():
        try:
            with serve_lock(workspace).acquire(timeout=0):
                pass
        except Timeout:
            return address.read_text()
    return None


def password(workspace: Layout) -> str:
    """'user:password' for the workspace's own server, made at first use and readable by its owner alone."""
    path = workspace.prefect / "password"
    workspace.prefect.mkdir(mode=0o700, exist_ok=True)
    if not path.exists() or not path.stat().st_size:
        path.touch(mode=0o600)
        path.write_text(f"skerry:{secrets.token_urlsafe(18)}")
    return path.read_text().strip()


def configure(workspace: Layout, origin: str = "http://127.0.0.1:1") -> None:
    """Set Prefect's environment, before it is imported. With PREFECT_API_URL set, the user's settings stand."""
    defaults = {
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
        "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    }
    if not os.environ.get("PREFECT_API_URL"):
        secret = os.environ.get("PREFECT_SERVER_API_AUTH_STRING") or password(workspace)
        os.environ.update(PREFECT_SERVER_API_AUTH_STRING=secret, PREFECT_API_AUTH_STRING=secret)
        os.environ["PREFECT_HOME"] = str(workspace.prefect)
        defaults |= {
            "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": origin,
            "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
        }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)


def check_reachable(url: str) -> None:
    try:
        httpx.get(f"{url.rstrip('/')}/health", timeout=20)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise Refusal(f"No Prefect server answers at {url} ({error}). Start it, or unset PREFECT_API_URL.") from None


@contextmanager
def connected(workspace: Layout) -> Iterator[None]:
    """Flows called inside run on one server, which is started here if need be."""
    configure(workspace)
    url = os.environ.get("PREFECT_API_URL") or served_at(workspace)
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with ExitStack() as stack:
        if url:
            check_reachable(url)
        else:
            from prefect.server.api.server import SubprocessASGIServer

            server = SubprocessASGIServer()
            stack.callback(server.stop)
            with ThreadPoolExecutor(1) as pool:  # the server and the slow imports each take seconds
                started = pool.submit(server.start)
                import_module("skerry.flows.pipeline")
                import_module("great_expectations")
                started.result()
            url = server.api_url
        stack.enter_context(temporary_settings({PREFECT_API_URL: url}))
        stack.callback(_flush)
        yield


def _flush() -> None:
    """Logs and events are sent in the background, and must arrive before the server stops."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all(timeout=10)
    EventsWorker.drain_all(timeout=10)

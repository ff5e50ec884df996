"""Which Prefect server a command talks to: the user's, a running `skerry serve`, or an embedded one."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from urllib.request import getproxies

import httpx
from filelock import FileLock, Timeout

from skerry.errors import Refusal
from skerry.flows import server
from skerry.storage.layout import Layout

DRIFT_EVENT = "skerry.drift.detected"


def resource_id(workspace: Layout) -> str:
    """Tells this workspace's events from others' on a shared server."""
    return f"skerry.workspace.{hashlib.sha256(bytes(workspace.root)).hexdigest()[:8]}"


def serve_lock(workspace: Layout) -> FileLock:
    workspace.prefect.mkdir(mode=0o700, exist_ok=True)
    return FileLock(workspace.prefect / "serve.lock")


def served_at(workspace: Layout, whose: str = "*") -> str | None:
    """The API address of a running `skerry serve`. Its lock dies with it, so a stale address is never used."""
    for address in workspace.prefect.glob(f"{whose}.address"):
        try:
            with serve_lock(workspace).acquire(timeout=0.2):  # another command may be looking too
                pass
        except Timeout:
            return address.read_text()
    return None


@contextmanager
def advertised(workspace: Layout, url: str, *, own: bool) -> Iterator[None]:
    """Let commands find the server. The workspace's password is for its own server only."""
    address = workspace.prefect / ("own.address" if own else "external.address")
    address.with_suffix(".partial").write_text(url)
    address.with_suffix(".partial").replace(address)
    try:
        yield
    finally:
        address.unlink(missing_ok=True)


def password(workspace: Layout) -> str:
    """'user:password' for the workspace's own server, made at first use and readable by its owner alone."""
    path = workspace.prefect / "password"
    workspace.prefect.mkdir(mode=0o700, exist_ok=True)
    with FileLock(workspace.prefect / "password.lock"):
        path.touch(mode=0o600)
        if not path.read_text().strip():
            path.write_text(f"skerry:{secrets.token_urlsafe(18)}\n")
        return path.read_text().strip()


@contextmanager
def connected(workspace: Layout, port: int = 0) -> Iterator[str]:
    """Flows called inside run on one server, which is started here if need be. Call it before importing Prefect."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_INTERNAL_LOGGING_LEVEL", "CRITICAL")
    with ExitStack() as stack:
        url = os.environ.get("PREFECT_API_URL") or served_at(workspace, "external")
        if not url:
            secret = password(workspace)
            os.environ.update(PREFECT_API_AUTH_STRING=secret, PREFECT_HOME=str(workspace.prefect))
            if proxies := getproxies():
                os.environ["no_proxy"] = ",".join(filter(None, [proxies.get("no"), server.HOST]))
            url = served_at(workspace) or stack.enter_context(server.running(workspace.prefect, secret, _import, port))
        from prefect.settings import PREFECT_API_URL, temporary_settings

        stack.enter_context(temporary_settings({PREFECT_API_URL: url}))
        _check(url)
        stack.callback(_flush)
        try:
            yield url
        except Exception as error:
            if cause := _from_server(error):
                raise server.failure(workspace.root, f"Prefect's server at {url} failed ({cause!r:.200})") from error
            raise


def _import() -> None:
    import_module("skerry.flows.pipeline")
    import_module("great_expectations")


def _check(url: str) -> None:
    from prefect.client.orchestration import get_client

    try:
        with get_client(sync_client=True) as client:
            client.hello()
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        if isinstance(error, httpx.HTTPStatusError) and error.response.status_code in (401, 403):
            raise Refusal(
                f"The Prefect server at {url} refuses the password. Set PREFECT_API_AUTH_STRING to its user:password."
            ) from None
        raise Refusal(
            f"No Prefect server answers at {url} ({str(error).partition(chr(10))[0]}). "
            "Start it, or correct or unset PREFECT_API_URL, which ends in /api."
        ) from None


def _from_server(error: BaseException | None) -> BaseException | None:
    """The failed request behind an error, which Prefect may have wrapped."""
    if error is None or isinstance(error, httpx.HTTPError):
        return error
    if isinstance(error, ExceptionGroup):
        return _from_server(error.exceptions[0])
    return _from_server(error.__cause__)


def _flush() -> None:
    """Logs and events are sent in the background, and must arrive before the server stops."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all(timeout=10)
    EventsWorker.drain_all(timeout=10)

"""A workspace's own Prefect server, as a child process on 127.0.0.1. Run as a module, this is that child."""

import errno
import os
import secrets
import shutil
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path

import httpx
from filelock import FileLock

from skerry.errors import Refusal
from skerry.flows import lifeline

HOST = "127.0.0.1"
START_SECONDS = 300  # building the database on a busy machine can take minutes
LOG_BYTES = 2**20  # past this, a log is put aside at the next start, in place of the one before
FOR_OTHER_SERVERS = ("PREFECT_API_", "PREFECT_CLIENT_CUSTOM_HEADERS", "PREFECT_PROFILE", "SKERRY_NOTIFY")
"""How the names begin of the user's variables that this server must not inherit."""


def password(folder: Path) -> str:
    """The server's 'user:password', made at first use, and readable by its owner alone."""
    path = folder / "password"
    folder.mkdir(mode=0o700, exist_ok=True)
    with FileLock(folder / "password.lock"):
        path.touch(mode=0o600)
        if not path.read_text().strip():
            path.write_text(f"skerry:{secrets.token_urlsafe(18)}\n")
        return path.read_text().strip()


@contextmanager
def running(folder: Path, secret: str, meanwhile: Callable[[], object], port: int = 0) -> Iterator[str]:
    """The API's address. With a port, the server has its UI and scheduler; with none, just what one command needs.

    It takes seconds to start, so `meanwhile` is called in that time.
    """
    unfinished = folder / "prefect.db.unfinished"
    with ExitStack() as stack:
        with FileLock(folder / "start.lock"):
            # Prefect builds its database in many transactions, and cannot always resume after a kill.
            if unfinished.exists() or not (folder / "prefect.db").exists():
                unfinished.touch()
                for suffix in ("", "-wal", "-shm"):
                    (folder / f"prefect.db{suffix}").unlink(missing_ok=True)
            url = stack.enter_context(_child(folder, secret, port))
            meanwhile()
            try:
                httpx.get(f"{url}/health", timeout=START_SECONDS, trust_env=False).raise_for_status()
            except httpx.HTTPError:
                raise failure(folder, f"Prefect's server did not start. See {_log(folder, port)}") from None
            unfinished.unlink(missing_ok=True)
        yield url


def failure(folder: Path, otherwise: str) -> OSError:
    """A server on a full disk cannot log why it fails, so look at the disk."""
    full = shutil.disk_usage(folder).free < 2**20
    return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder)) if full else OSError(otherwise)


def _log(folder: Path, port: int) -> Path:
    return folder / ("server.log" if port else "embedded.log")


@contextmanager
def _child(folder: Path, secret: str, port: int) -> Iterator[str]:
    """In a session of its own, so that Ctrl-C stops its clients first: a runner whose server has gone hangs."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(FOR_OTHER_SERVERS)}
    settings = {
        "PREFECT_HOME": str(folder),  # so it reads none of the user's profiles
        "PREFECT_API_AUTH_STRING": secret,
        "PREFECT_SERVER_API_AUTH_STRING": secret,
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": "sqlite+aiosqlite:///prefect.db",  # a URL cannot hold every path
        "PREFECT_SERVER_UI_API_URL": "/api",  # the page's own origin, also through a tunnel
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": "ui",  # the default is inside the installed package
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": str(bool(port)),
        "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": str(bool(port)),
        "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",  # runs go after 90 days, by its own setting
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
    }
    path = _log(folder, port)
    # A restart must not lose what the failure before it points to.
    if path.exists() and path.stat().st_size > LOG_BYTES:
        path.replace(path.with_suffix(".log.1"))
    with path.open("a") as log:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(port)],
            cwd=folder,
            env=inherited | settings | lifeline.offered(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            start_new_session=True,
        )
    with child:
        try:
            assert child.stdout
            answer = child.stdout.readline().strip()
            if not answer:
                raise failure(folder, f"Prefect's server did not start. See {_log(folder, port)}")
            if not answer.isdigit():
                raise Refusal(f"Cannot listen on port {port} ({answer}). Choose another with --port.")
            yield f"http://{HOST}:{answer}/api"
        finally:
            child.terminate()
            try:
                child.wait(20)
            except subprocess.TimeoutExpired:
                child.kill()


def _serve(port: int) -> None:
    """Take the port first, and tell the parent which it is, or why it cannot be had."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        return print(os.strerror(error.errno or 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(taken := listener.getsockname()[1], flush=True)
    os.dup2(2, 1)
    os.environ["PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS"] = f"http://{HOST}:{taken}"

    import uvicorn
    from prefect.server.api.server import create_app
    from prefect.server.database import provide_database_interface
    from prefect.server.services.db_vacuum import vacuum_old_flow_runs

    app = create_app(ephemeral=not port)
    lifespan = app.router.lifespan_context

    @asynccontextmanager
    async def pruned(app: object) -> AsyncIterator[None]:
        """Prefect deletes old runs only where it has a scheduler, and a server for one command has none."""
        async with lifespan(app):
            await vacuum_old_flow_runs(db=provide_database_interface())
            yield

    app.router.lifespan_context = pruned
    return uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=5)).run([listener])


if __name__ == "__main__":
    _serve(int(sys.argv[1]))

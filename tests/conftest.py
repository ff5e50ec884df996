"""Shared fixtures. Commands run in this process, on one real Prefect server for the whole session."""

import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from unittest import mock

import pytest

# One core for each test process, and none of the user's own Prefect or Skerry settings.
os.environ["OMP_NUM_THREADS"] = "1"
for name in [name for name in os.environ if name.startswith(("PREFECT_", "SKERRY_", "PG"))]:
    del os.environ[name]
HOME = tempfile.TemporaryDirectory(prefix="skerry-tests-")
os.environ.update(
    PREFECT_HOME=HOME.name,
    PREFECT_API_AUTH_STRING=(SECRET := f"tests:{os.urandom(12).hex()}"),
    PREFECT_SERVER_API_AUTH_STRING=SECRET,
    PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL",
)

import skerry.flows  # noqa: E402, F401 (switches telemetry off)
from skerry.cli import main  # noqa: E402
from skerry.workspace import Workspace  # noqa: E402
from tests import commands, servers  # noqa: E402
from tests.samples import shop  # noqa: E402


def pytest_collection_modifyitems(items):
    for item in items:
        if {"prefect_server", "postgres", "s3"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def prefect_server():
    from prefect.context import refresh_global_settings_context
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker
    from prefect.server.api.server import SubprocessASGIServer

    server = SubprocessASGIServer()
    server.start(timeout=180)
    with mock.patch.dict(os.environ, PREFECT_API_URL=server.api_url):
        refresh_global_settings_context()  # Prefect read the environment at its import
        yield server.api_url
    APILogWorker.drain_all(timeout=10)
    EventsWorker.drain_all(timeout=10)
    server.stop()


@pytest.fixture(autouse=True)
def no_wait_for_fresh_files(monkeypatch):
    monkeypatch.setattr("skerry.tasks.inbox.QUIET_SECONDS", 0)


@pytest.fixture
def quick(tmp_path):
    """A workspace that is not made yet, whose commands take a moment only."""
    with commands.briefly():
        yield Workspace(tmp_path / "workspace")


@dataclass
class Finished:
    status: int
    out: str
    err: str


def invoke(*arguments):
    with (
        mock.patch.object(sys, "argv", ["skerry", *map(str, arguments)]),
        pytest.raises(SystemExit) as stopped,
    ):
        main()
    return stopped.value.code or 0


@pytest.fixture
def cli(prefect_server, tmp_path, monkeypatch, capsys):
    """Runs a command in a folder of its own, whose workspace is the default one, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capsys.readouterr()
        finished = Finished(invoke(*arguments), *capsys.readouterr())
        assert finished.status == status, finished.err
        return finished

    return run


@pytest.fixture(scope="session")
def trained_once(prefect_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    shop(0, 1500).to_csv(folder / "history.csv", index=False)
    options = [
        "--target",
        "sales",
        "--target",
        "returns",
        "--id",
        "order",
        "--segment",
        "region",
        "--preset",
        "fast",
    ]
    assert invoke("run", folder / "history.csv", *options, "--workspace", folder / "workspace") == 0
    return folder / "workspace"


@pytest.fixture
def workspace(trained_once, tmp_path):
    """A workspace at `cli`'s default place, trained on `shop(0, 1500)`. Nothing is scored yet."""
    return shutil.copytree(trained_once, tmp_path / "skerry-workspace")


@pytest.fixture(scope="session")
def postgres():
    with servers.postgres() as server:
        yield server


@pytest.fixture
def database(postgres):
    return postgres.new_database()


@pytest.fixture(scope="session")
def s3():
    with servers.seaweed() as server:
        yield server


@pytest.fixture
def bucket(s3):
    return s3.new_bucket()

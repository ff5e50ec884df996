"""Which server a flow runs on, and that the caller is left as it was.

Run as a module, this file is a user's program, which starts with Prefect unimported.
"""

import asyncio
import json
import logging
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import psutil
import pytest
import tomlkit

from skerry import Refusal
from skerry.flows.connection import connected
from skerry.storage.layout import Layout
from tests.processes import DEADLINE, free_port, python, until

pytestmark = pytest.mark.slow

# Root may read anything, unless it gives up these two capabilities.
SHUT_IN = """
import os, sys
os.chdir(sys.argv[1])
os.chmod(".", 0)
drop = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]
command = [*(drop if os.getuid() == 0 else []), sys.executable, *sys.argv[2:]]
os.execvp(command[0], command)
"""
WITH_OWN_LOGGING = """
import logging, warnings
from skerry.flows.connection import users_server
from skerry.workspace import _import_flows

loggers = [logging.getLogger(name) for name in ("prefect", "prefect.flow_runs", "skerry")]
handler, shown_by = logging.NullHandler(), warnings.showwarning
for logger in loggers:
    logger.setLevel(logging.ERROR)
    logger.addHandler(handler)
users_server()
_import_flows()
assert all(logger.level == logging.ERROR and handler in logger.handlers for logger in loggers)
assert warnings.showwarning is shown_by
"""
FOR_OTHER_SERVERS = {
    "PREFECT_API_KEY": "their-key",
    "PREFECT_API_AUTH_STRING": "their:password",
    "PREFECT_CLIENT_CUSTOM_HEADERS": '{"X-Gateway": "their-token"}',
}


def from_forbidden_folder(parent):
    """Python's first arguments, to run the rest in a current folder that it cannot read."""
    (parent / "forbidden").mkdir(exist_ok=True)
    return "-c", SHUT_IN, parent / "forbidden"


def dead_proxy():
    """httpx follows the first variable, and websockets the second."""
    return dict.fromkeys(["ALL_PROXY", "HTTPS_PROXY"], f"socks5://127.0.0.1:{free_port()}")


def profile(parent, **settings):
    """The environment of a user with this profile, as `prefect config set` writes it."""
    (home := parent / "home").mkdir(exist_ok=True)
    profiles = {"active": "mine", "profiles": {"mine": settings}}
    (home / "profiles.toml").write_text(tomlkit.dumps(profiles))
    return {"PREFECT_HOME": str(home)}


@pytest.fixture
def mock_server():
    """Answers all with its `status`, and notes in `seen` what each request signed in with."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            mock.seen.add(self.headers["Authorization"])
            self.send_response(mock.status)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.url = f"http://127.0.0.1:{mock.server_port}/api"
        mock.status, mock.seen = 401, set()
        threading.Thread(target=mock.serve_forever, daemon=True).start()
        yield mock
        mock.shutdown()


def refusal(folder, settings):
    from prefect.settings import temporary_settings

    with temporary_settings(settings), pytest.raises(Refusal) as raised, connected(Layout(folder)):
        pass
    return str(raised.value)


def test_each_refusal_names_its_own_remedy(mock_server, tmp_path, monkeypatch):
    nothing = {"api.url": mock_server.url, "api.auth_string": None}
    password, key = {"api.auth_string": "not:this"}, {"api.key": "old"}
    cloud = {"cloud.api_url": mock_server.url}

    assert "needs a password" in refusal(tmp_path, nothing)
    assert "needs an API key" in refusal(tmp_path, nothing | cloud)
    assert "Set PREFECT_API_AUTH_STRING" in refusal(tmp_path, nothing | password)
    assert "unset PREFECT_API_AUTH_STRING" in refusal(tmp_path, nothing | password | key)
    rejected = refusal(tmp_path, nothing | key)
    assert "PREFECT_API_KEY" in rejected
    assert "AUTH_STRING" not in rejected

    mock_server.status = 200
    assert "ends in /api" in refusal(tmp_path, nothing)
    nowhere = {"api.url": f"http://127.0.0.1:{free_port()}/api"}
    assert "No Prefect server answers" in refusal(tmp_path, nowhere)
    monkeypatch.setenv("ALL_PROXY", f"socks4://127.0.0.1:{free_port()}")
    assert "socks5://" in refusal(tmp_path, nothing)
    assert not (tmp_path / "prefect").exists()


@pytest.mark.parametrize("source", ["cloud login", ".env", "prefect.toml", "broken"])
def test_prefects_own_settings_choose_the_server(source, mock_server, tmp_path):
    url, environment = mock_server.url, profile(tmp_path)
    if source == "cloud login":
        profile(tmp_path, PREFECT_API_URL=url, PREFECT_API_KEY="old", PREFECT_CLOUD_API_URL=url)
    elif source == ".env":
        (tmp_path / ".env").write_text(f"PREFECT_API_URL={url}\nPREFECT_API_KEY=old\n")
    else:
        table = "[api]" if source == "prefect.toml" else "[api"
        (tmp_path / "prefect.toml").write_text(f"{table}\nurl = '{url}'\nkey = 'old'\n")
    script = "import os, sys; os.chdir(sys.argv[1]); sys.excepthook = lambda *e: print(repr(e[1]))\n"
    script += "from skerry.flows.connection import Layout, connected\n"
    script += "connected(Layout('.')).__enter__()"

    with python("-c", script, tmp_path, **environment, **dead_proxy()) as program:
        said = program.stdout.read()
    assert said.startswith("Refusal")
    if source == "broken":
        assert "cannot read its settings" in said
    else:
        assert "prefect cloud login" in said
        assert mock_server.seen == {"Bearer old"}


def test_an_empty_address_overrules_the_profiles(mock_server, tmp_path):
    environment = profile(tmp_path, PREFECT_API_URL=mock_server.url)
    script = "from skerry.flows.connection import users_server; print(users_server())"
    with python("-c", script, **environment, PREFECT_API_URL="") as program:
        assert program.stdout.read().strip() == "None"


def test_the_callers_logging_outlasts_skerrys_imports(tmp_path):
    with python("-c", WITH_OWN_LOGGING, **profile(tmp_path)) as program:
        assert program.wait(DEADLINE) == 0


def test_a_program_uses_two_workspaces_at_once_and_then_flows_of_its_own(tmp_path):
    environment = profile(
        tmp_path,
        **FOR_OTHER_SERVERS,
        PREFECT_SERVER_EPHEMERAL_ENABLED="true",
        PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS=str(DEADLINE),
    )
    repository = str(Path(__file__).parents[1])
    environment["PYTHONPATH"] = os.pathsep.join([repository, *sys.path])
    arguments = [*from_forbidden_folder(tmp_path), "-m", __name__, tmp_path]
    with python(*arguments, **environment, **dead_proxy()) as program:
        assert program.wait(2 * DEADLINE) == 0


def test_skerrys_flows_are_subflows_on_the_users_server(prefect_server, tmp_path):
    from prefect.settings import temporary_settings

    # As when Prefect is imported before Skerry.
    with temporary_settings({"cloud.enable_orchestration_telemetry": True}):
        assert in_flows_of_the_users(Layout(tmp_path)) == {prefect_server}


def skerrys_flow(name):
    """Stands in for the pipeline. It has a task and a log line, and returns its own run."""
    from prefect import flow, task
    from prefect.context import FlowRunContext
    from prefect.settings import get_current_settings

    @flow
    def pipeline():
        assert not get_current_settings().cloud.enable_orchestration_telemetry
        task(logging.getLogger("skerry.tests").warning, name=name)(f"from {name}")
        return FlowRunContext.get().flow_run

    return pipeline()


def in_flows_of_the_users(layout):
    """The servers that Skerry takes in a flow, an async flow, and tasks."""
    from prefect import flow, task
    from prefect.context import FlowRunContext

    def call_skerry():
        with connected(layout) as url:
            run = skerrys_flow("subflow")
        assert bool(run.parent_task_run_id) == bool(FlowRunContext.get())
        return url

    async def call_skerry_async():
        return call_skerry()

    urls = {
        flow(call_skerry)(),
        asyncio.run(flow(call_skerry_async)()),
        flow(lambda: task(call_skerry).submit().result())(),
        task(call_skerry)(),
    }
    assert not layout.prefect.exists()
    return urls


def on_its_own_server(layout, together):
    layout.root.mkdir()
    name = layout.root.name
    with connected(layout) as url:
        from prefect import get_client

        together.wait(DEADLINE)
        skerrys_flow(name)
        together.wait(DEADLINE)
        with get_client(sync_client=True) as client:
            assert "their" not in json.dumps(dict(client.hello().request.headers))
        secret = (layout.prefect / "password").read_text().strip()
        with httpx.Client(base_url=url, auth=tuple(secret.split(":")), trust_env=False) as api:
            tasks = until(lambda: api.post("/task_runs/filter").json(), "the task's events")
            assert all(run["name"].startswith(name) for run in tasks)
            until(lambda: f"from {name}" in api.post("/logs/filter").text, "the log line")


def users_program(folder):
    with pytest.raises(PermissionError):
        Path(".env").stat()
    logging.getLogger("theirs").addHandler(logging.FileHandler(folder / "their.log", "w"))
    logging.root.setLevel(logging.ERROR)
    logging.getLogger("skerry").setLevel(logging.INFO)
    environment, here = dict(os.environ), Path.cwd()

    layouts = [Layout(folder / "first"), Layout(folder / "second")]
    together = threading.Barrier(len(layouts))
    with ThreadPoolExecutor() as pool:
        list(pool.map(on_its_own_server, layouts, [together] * len(layouts)))
    with connected(layouts[0]):
        skerrys_flow("again")

    assert (dict(os.environ), Path.cwd()) == (environment, here)
    assert not psutil.Process().children()
    assert (logging.root.level, logging.root.handlers) == (logging.ERROR, [])
    (console,) = logging.getLogger("prefect").handlers
    assert console.level == logging.NOTSET
    logging.getLogger("theirs").error("still open")
    assert "still open" in (folder / "their.log").read_text()

    from prefect.settings import get_current_settings

    settings = get_current_settings()
    assert (settings.api.url, settings.home) == (None, folder / "home")
    assert settings.client.custom_headers == {"X-Gateway": "their-token"}
    assert settings.api.auth_string.get_secret_value() == "their:password"

    # Prefect's ephemeral server works from no such folder, and through no such proxy.
    os.chdir(folder)
    os.environ["no_proxy"] = "127.0.0.1"
    assert len(in_flows_of_the_users(Layout(folder / "third"))) == 1


if __name__ == "__main__":
    users_program(Path(sys.argv[1]))

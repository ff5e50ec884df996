"""`skerry serve` and the embedded server, as real processes."""

import os
import shutil
import signal
import socket
import sqlite3
import stat
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import httpx
import psutil
import pytest

from skerry import Refusal, Workspace, settings
from skerry.flows import server
from tests.processes import DEADLINE, alive, free_port, listening, python, until
from tests.samples import TARGETS, query, shop
from tests.test_connection import FOR_OTHER_SERVERS, dead_proxy, from_forbidden_folder, profile
from tests.test_notify import SECRET, listener

pytestmark = pytest.mark.slow


@contextmanager
def serving(workspace, *options, **environment):
    """Behind a proxy, and from a folder that it cannot read."""
    command = ["-m", "skerry", "serve", "--workspace", workspace, *options]
    with python(*from_forbidden_folder(workspace.parent), *command, **environment, **dead_proxy()) as process:
        assert process.stdout.readline().startswith("Serving at http://127.0.0.1:")
        yield process


def client(url, secret):
    return httpx.Client(base_url=url, auth=tuple(secret.strip().split(":")), timeout=DEADLINE, trust_env=False)


def deployments(api):
    return {found["name"]: found for found in api.post("/deployments/filter").json()}


def runs(api, deployment, *states):
    wanted = {"deployments": {"id": {"any_": [deployment["id"]]}}}
    found = api.post("/flow_runs/filter", json=wanted).raise_for_status().json()
    return [run for run in found if not states or run["state_type"] in states]


def assert_guarded(url, secret):
    with client(url, secret) as api:
        assert api.post("/flows/filter").status_code == 200
        assert api.post("/flows/filter", auth=None).status_code == 401
        assert api.post("/flows/filter", auth=("skerry", "wrong")).status_code == 401
        assert "access-control-allow-origin" not in api.get("/health", headers={"Origin": "http://other.test"}).headers
        assert api.get("/admin/settings").json()["server"]["analytics_enabled"] is False


def test_a_scheduled_night_finds_drift_and_a_better_model_takes_over(workspace):
    toml, port = workspace / "skerry.toml", free_port()
    toml.write_text(settings.edited(toml.read_text(), {"schedule": "* * * * * */5", "cooldown_days": 0}))
    dearer = shop(2000, 600, shift=30).eval("price = price + 5")
    dearer.to_csv(workspace / "inbox/labelled.csv", index=False)
    shop(3000, 20).drop(columns=TARGETS).to_csv(workspace / "inbox/new.csv", index=False)
    url, password = f"http://127.0.0.1:{port}/api", workspace / "prefect/password"
    user = profile(workspace.parent, **FOR_OTHER_SERVERS)

    with serving(workspace, "--port", port, **user) as serve, client(url, password.read_text()) as api:
        assert_guarded(url, password.read_text())
        assert stat.S_IMODE(password.stat().st_mode) == 0o600
        assert listening(serve) == {"127.0.0.1"}
        assert "<html" in api.get(url.removesuffix("api")).text
        nightly, retrain, _ = (deployments(api)[name] for name in ("nightly", "retrain", "score"))

        until(lambda: runs(api, nightly, "RUNNING", "COMPLETED"), "the schedule")
        assert {child.environ()["DO_NOT_TRACK"] for child in serve.children()} == {"1"}
        api.post(f"/deployments/{nightly['id']}/pause_deployment").raise_for_status()  # one night is enough
        for late in runs(api, nightly, "SCHEDULED"):
            api.delete(f"/flow_runs/{late['id']}")
        until(lambda: runs(api, retrain, "COMPLETED", "FAILED", "CRASHED") or runs(api, nightly, "FAILED"), "a retrain")
        models = query(workspace, "FROM models ORDER BY model_version")
        assert models["status"].tolist() == ["retired", "champion"]
        assert "target:sales" in models["reason"][1]
        assert "feature:price" in set(query(workspace, "FROM drift WHERE action = 'retrain'")["signal"])
        assert query(workspace, "SELECT records FROM batches")["records"].tolist() == [20]

        with python("-m", "skerry", "score", "--workspace", workspace, **user) as typed:
            assert typed.wait(DEADLINE) == 0
        assert api.post("/flow_runs/count", json={"flows": {"name": {"any_": ["skerry-score"]}}}).json() == 1
        assert not (workspace / "prefect/embedded.log").exists()
        with python("-m", "skerry", "serve", "--workspace", workspace, **user) as second:
            assert second.wait(DEADLINE) == 2
        assert [run["state_type"] for run in runs(api, retrain)] == ["COMPLETED"]
        assert api.post("/artifacts/count").json() > 0
        assert "Reading labelled.csv" in api.post("/logs/filter").text

        children = serve.children(recursive=True)
        os.killpg(serve.pid, signal.SIGINT)  # as Ctrl-C does
        assert serve.wait(DEADLINE) == 0
        assert not any(map(alive, children))


def start(api, deployment, **fields):
    """A run, once it has ended."""
    run = api.post(f"/deployments/{deployment['id']}/create_flow_run", json=fields).raise_for_status().json()
    ended = ("COMPLETED", "FAILED", "CRASHED")
    return until(lambda: [one for one in runs(api, deployment, *ended) if one["id"] == run["id"]], "the run")[0]


def logs(api, run):
    found = api.post("/logs/filter", json={"logs": {"flow_run_id": {"any_": [run["id"]]}}}).json()
    return [entry["message"] for entry in found]


def test_a_served_run_shows_its_verdict_or_its_refusal_and_a_copy_keeps_to_itself(workspace):
    rows, port = shop(5000, 200, shift=40), free_port()
    rows.drop(columns=TARGETS).to_csv(workspace / "inbox/records.csv", index=False)
    with python("-m", "skerry", "nightly", "--workspace", workspace) as typed:
        assert typed.wait(DEADLINE) == 0
    rows[["order", *TARGETS]].to_csv(workspace / "inbox/labels.csv", index=False)
    url, secret = f"http://127.0.0.1:{port}/api", (workspace / "prefect/password").read_text()

    with (
        listener() as (hook, told),
        serving(workspace, "--port", port, SKERRY_NOTIFY=hook) as serve,
        client(url, secret) as api,
    ):
        assert serve.stdout.readline().startswith("Nightly at")
        nightly, score = deployments(api)["nightly"], deployments(api)["score"]
        night = start(api, nightly)
        status = Workspace(workspace).status()
        artifacts = api.post("/artifacts/filter", json={"artifacts": {"flow_run_id": {"any_": [night["id"]]}}}).json()
        summary = next(one["data"] for one in artifacts if one["key"].startswith("summary-"))
        assert status.verdict == "broken"
        for text in (summary, "\n".join(logs(api, night)), told[0]["message"]):
            assert all(part in text for part in ("Verdict: broken", *status.reasons, *status.advice))

        refused = start(api, score, parameters={"files": ["absent.csv"]})
        until(lambda: any("absent.csv" in line and "Finished" in line for line in logs(api, refused)), "its last line")
        assert refused["state_type"] == "FAILED" and told[1]["title"].endswith("a run failed")
        assert not any("Traceback" in line for line in logs(api, refused))
        assert sum("There is no file" in line for line in logs(api, refused)) == 1

        (schedule,) = nightly["schedules"]
        api.patch(f"/deployments/{nightly['id']}/schedules/{schedule['id']}", json={"active": False}).raise_for_status()
        soon = {
            "type": "SCHEDULED",
            "state_details": {"scheduled_time": (datetime.now(UTC) + timedelta(hours=1)).isoformat()},
        }
        missed = api.post(f"/deployments/{nightly['id']}/create_flow_run", json={"state": soon}).json()
        serve.terminate()
        assert serve.wait(DEADLINE) == 0

    copy, long_ago = shutil.copytree(workspace, workspace.parent / "copy"), "2020-01-01 00:00:00.000000"
    with closing(sqlite3.connect(copy / "prefect/prefect.db")) as db, db:  # as if it had lain for a long time
        db.execute("UPDATE flow_run SET end_time = ? WHERE id = ?", [long_ago, refused["id"]])
        overdue = "UPDATE flow_run SET expected_start_time = ?1, next_scheduled_start_time = ?1 WHERE id = ?2"
        db.execute(overdue, [long_ago, missed["id"]])
    (copy / "prefect/server.log").write_text("why it failed\n")
    for folder in (workspace, copy):
        shop(7000, 5).drop(columns=TARGETS).to_csv(folder / "inbox/next.csv", index=False)
    with serving(copy, "--port", port) as serve, client(url, secret) as api:
        assert "switched off" in serve.stdout.readline()
        assert [api.get(f"/flow_runs/{run['id']}").status_code for run in (missed, refused, night)] == [404, 404, 200]
        assert start(api, deployments(api)["nightly"])["state_type"] == "COMPLETED"
    assert (workspace / "inbox/next.csv").exists() and not (copy / "inbox/next.csv").exists()
    assert (copy / "prefect/server.log").read_text().startswith("why it failed")
    assert not any(SECRET.encode() in path.read_bytes() for path in workspace.rglob("*") if path.is_file())


def test_serve_registers_on_the_profiles_server_and_sigterm_ends_its_runs(workspace, prefect_server):
    secret = os.environ["PREFECT_API_AUTH_STRING"]
    theirs = profile(workspace.parent, PREFECT_API_URL=prefect_server, PREFECT_API_AUTH_STRING=secret)
    with (
        serving(workspace, **theirs) as serve,
        client(prefect_server, secret) as api,
    ):
        assert not serve.children()
        score = deployments(api)["score"]
        assert str(workspace) not in str(score["parameters"]) + str(score["parameter_openapi_schema"])
        api.post(f"/deployments/{score['id']}/create_flow_run", json={}).raise_for_status()
        children = until(serve.children, "the run")
        serve.terminate()
        assert serve.wait(DEADLINE) == 0
        assert not any(map(alive, children))
        assert all(deployment["paused"] for deployment in deployments(api).values())


def test_a_server_dies_with_its_killed_parent_and_the_next_one_starts(tmp_path):
    script = "import sys, pathlib, signal; from skerry.flows.server import running\n"
    script += "running(pathlib.Path(sys.argv[1]), 'a:b', signal.pause).__enter__()"
    with python("-c", script, tmp_path) as parent:
        until(lambda: any(wal.stat().st_size > 200_000 for wal in tmp_path.glob("*-wal")), "a half-built database")
        (orphan,) = parent.children()
        parent.kill()
        parent.wait()
        until(lambda: not alive(orphan), "the server's end")

    with server.running(tmp_path, "skerry:secret", lambda: None) as url:
        assert_guarded(url, "skerry:secret")
        (child,) = (child for child in psutil.Process().children() if server.__name__ in child.cmdline())
        assert listening(child) == {"127.0.0.1"}
    assert not alive(child)


def test_serve_ends_when_its_server_is_gone(tmp_path):
    script = "import sys, threading; from skerry.flows import serving; from skerry.storage.layout import Layout\n"
    script += "sys.stderr = sys.stdout\n"
    script += "serving._end_with_server(Layout(sys.argv[1]), int(sys.argv[2]), threading.Event())"
    with python("-c", script, tmp_path, free_port()) as serve:
        assert "server.log" in serve.stdout.readline()
        assert serve.wait(DEADLINE) == 1


def test_a_port_in_use_is_refused(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(Refusal, match=r"in use.*--port"):
        server.running(tmp_path, "a:b", lambda: None, taken.getsockname()[1]).__enter__()

"""Notifications, to a server of the tests' own, and the exit status that goes with them."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from skerry import Workspace
from skerry.flows.deployed import for_the_form
from tests.processes import free_port
from tests.samples import TARGETS, shop

SECRET = "s3cret-token"


@contextmanager
def listener():
    """Its Apprise URL, and the messages that it has had."""
    messages = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"json://127.0.0.1:{server.server_port}/{SECRET}", messages
        server.shutdown()


@pytest.fixture
def told(monkeypatch):
    with listener() as (url, messages):
        monkeypatch.setenv("SKERRY_NOTIFY", url)
        yield messages


def test_only_a_night_that_needs_someone_tells_them_and_exits_3(cli, workspace, told, prefect_server):
    rows = shop(5000, 300, shift=40)
    rows.drop(columns=TARGETS).to_csv(workspace / "inbox/a.csv", index=False)
    assert "Verdict: untested" in cli("nightly", "--fail-on-alarm").out and not told

    rows[["order", *TARGETS]].to_csv(workspace / "inbox/labels.csv", index=False)
    out = cli("nightly", "--fail-on-alarm", status=3).out
    assert "Verdict: broken" in out and "Verdict: broken" in cli("status").out
    assert told[0]["title"] == "Skerry, skerry-workspace: broken" and told[0]["message"] in out
    cli("nightly")  # without the option, a night that is done exits 0
    assert len(told) == 2
    assert not any(SECRET.encode() in path.read_bytes() for path in workspace.rglob("*") if path.is_file())


def test_a_file_that_is_set_aside_and_a_run_that_fails_are_told(cli, workspace, told):
    (workspace / "inbox/odd.csv").write_text("a,b\n1,2\n")
    cli("nightly", "--fail-on-alarm", status=3)
    assert told[0]["title"].endswith("a file was set aside") and "odd.csv" in told[0]["message"]
    cli("nightly", "--fail-on-alarm")  # it was told once
    (workspace / "skerry.toml").write_text("level = 90")
    cli("nightly", status=2)
    assert len(told) == 2 and told[1]["title"].endswith("a run failed") and "write 0.9" in told[1]["message"]


@pytest.mark.parametrize("url", ["json://user:{secret}@127.0.0.1:{port}/{secret}", "nonsense://{secret}"])
def test_a_url_that_does_not_work_fails_no_night_and_is_never_shown(url, cli, workspace, monkeypatch, caplog):
    monkeypatch.setenv("SKERRY_NOTIFY", url.format(secret=SECRET, port=free_port()))
    caplog.set_level("DEBUG")
    (workspace / "inbox/odd.csv").write_text("a,b\n1,2\n")
    finished = cli("nightly")
    assert "could be notified" in finished.err and SECRET not in finished.out + finished.err + caplog.text


def test_serve_refuses_a_url_that_could_never_work(cli, workspace, monkeypatch):
    monkeypatch.setenv("SKERRY_NOTIFY", f"nonsense://{SECRET}")
    refusal = cli("serve", status=2).err
    assert "no Apprise URL" in refusal and SECRET not in refusal


def test_every_files_troubles_count_and_the_summary_is_an_artifact_of_its_own_workspace(workspace, prefect_server):
    for name, start in (("a", 5000), ("b", 6000)):
        rows = shop(start, 100).drop(columns=TARGETS)
        rows.assign(order=rows["order"].mask(rows.index < 4)).to_csv(workspace / f"inbox/{name}.csv", index=False)
    shop(7000, 30)[["order", *TARGETS]].to_csv(workspace / "inbox/c.csv", index=False)
    done = Workspace(workspace).nightly()
    advice = " ".join(done.verdict.advice)
    assert "8 rows in the table `quarantine`" in advice and "30 labelled rows that matched no record" in advice

    from prefect.client.orchestration import get_client

    with get_client(sync_client=True) as client:
        found = client.request("POST", "/artifacts/filter", json={"sort": "CREATED_DESC", "limit": 4}).json()
    summary = next(one for one in found if one["key"].startswith("summary-skerry-workspace-"))
    assert "\n".join(line[4:] for line in summary["data"].splitlines()) == done.summary
    assert all(one["description"] and one["key"].endswith(summary["key"][-8:]) for one in found)


def test_a_remedy_in_the_form_names_no_option_alone():
    assert "set date_format in skerry.toml" in for_the_form("Its dates are ambiguous. Pass --date-format.")
    assert "on the serving machine" in for_the_form("Use `skerry ingest --replace`.")
    assert for_the_form("There is no file a--b.csv.") == "There is no file a--b.csv."

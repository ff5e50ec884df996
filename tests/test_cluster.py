"""Training and scoring on a real Dask scheduler with two worker processes."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import dask
import pandas as pd
import pytest
from distributed import Client

from skerry import settings
from skerry.flows import cluster
from skerry.storage import batches
from tests.processes import DEADLINE, alive, free_port, listening, python, until
from tests.samples import TARGETS, query, shop

pytestmark = pytest.mark.slow

LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def dask_cluster(tmp_path_factory):
    """A client, the scheduler's process and the workers'. Each test has its own, as most use them up."""
    home, port = str(tmp_path_factory.mktemp("dask")), free_port()
    address = f"tcp://127.0.0.1:{port}"
    scheduler = ["distributed.cli.dask_scheduler", "--port", port]
    worker = ["distributed.cli.dask_worker", address, "--nthreads", 1, "--no-nanny", "--local-directory", home]
    with ExitStack() as stack:
        processes = [
            stack.enter_context(python("-m", *command, *LOCAL, stdout=None, PREFECT_HOME=home))
            for command in (scheduler, worker, worker)
        ]
        client = stack.enter_context(Client(address, timeout=DEADLINE, set_as_default=False))
        client.wait_for_workers(2, timeout=DEADLINE)
        yield client, processes[0], processes[1:]


@pytest.fixture
def records(tmp_path, monkeypatch):
    """A file of eight shards."""
    monkeypatch.setattr(batches, "CHUNK_CELLS", 1)
    monkeypatch.setattr(batches, "CHUNKS_A_SHARD", 1)
    shop(5000, 8000).drop(columns=TARGETS).to_csv(tmp_path / "new.csv", index=False)
    return tmp_path / "new.csv"


@pytest.fixture
def local(cli, workspace, records, tmp_path):
    """The same workspace, scored on this machine."""
    copy = shutil.copytree(workspace, tmp_path / "local")
    cli("score", records, "--workspace", copy)
    return copy


def use(address, workspace):
    toml = workspace / "skerry.toml"
    toml.write_text(settings.edited(toml.read_text(), {"cluster": address}))


def assert_same_answers(one, other, tolerance):
    for view in ("intervals", "predictions"):
        text = f"SELECT * EXCLUDE (model_version, batch_id, scored_at) FROM all_{view} ORDER BY ALL"
        pd.testing.assert_frame_equal(query(one, text), query(other, text), rtol=tolerance, atol=tolerance)


def executed(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


def test_the_cluster_trains_and_scores_as_one_machine_does(dask_cluster, cli, workspace, records, local):
    client, scheduler, workers = dask_cluster
    use(client.scheduler.address, workspace)
    cli("train")
    assert list(executed(client).values()) == [1, 1]
    cli("score", records)
    assert sum(executed(client).values()) == 2 + 8
    assert_same_answers(workspace, local, 1e-3)

    assert {host for process in (scheduler, *workers) for host in listening(process)} == {"127.0.0.1"}

    def quiet_from_the_start():
        names = list(sys.modules)
        return os.environ["DO_NOT_TRACK"] == "1" and names.index("skerry.flows") < names.index("prefect")

    assert all([*client.run(quiet_from_the_start).values(), client.run_on_scheduler(quiet_from_the_start)])


def kill_when_busy(client, worker):
    """Frozen, a worker cannot finish what it is given, so the kill is sure to take a task with it."""
    address = next(address for address, pid in client.run(os.getpid).items() if pid == worker.pid)
    joined = cluster.joined

    def kill():
        until(lambda: client.processing()[address], "a task for the worker")
        worker.kill()

    @contextmanager
    def joined_and_killed(*arguments):
        with joined(*arguments) as workers, ThreadPoolExecutor(1) as pool:
            worker.suspend()
            killed = pool.submit(kill)
            yield workers
            killed.result()

    return joined_and_killed


def test_killing_a_worker_loses_nothing(dask_cluster, cli, workspace, records, local, monkeypatch):
    client, _, (worker, _) = dask_cluster
    use(client.scheduler.address, workspace)
    monkeypatch.setattr(cluster, "joined", kill_when_busy(client, worker))
    cli("score", records)
    assert not alive(worker)
    assert_same_answers(workspace, local, 1e-6)


def test_losing_every_worker_fails_plainly(dask_cluster, cli, workspace, records, monkeypatch):
    client, _, (first, last) = dask_cluster
    first.kill()
    until(lambda: len(client.nthreads()) == 1, "one worker")
    use(client.scheduler.address, workspace)
    monkeypatch.setattr(cluster, "PATIENCE", 1)
    monkeypatch.setattr(cluster, "joined", kill_when_busy(client, last))
    assert "lost its scheduler or workers" in cli("score", records, status=1).err
    assert query(workspace, "FROM intervals").empty


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:{port}", "tpc://127.0.0.1:{port}"])
def test_a_scheduler_that_is_not_there_is_refused(address, cli, workspace):
    use(address.format(port=free_port()), workspace)
    with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        refusal = cli("train", status=2).err
    assert "No Dask scheduler" in refusal and "`cluster` in skerry.toml" in refusal


def test_a_worker_says_what_it_lacks(prefect_server, tmp_path):
    version, nowhere = cluster.__version__, f"http://127.0.0.1:{free_port()}/api"
    assert cluster._fault(version, tmp_path, prefect_server) is None
    assert "Install 0.0.0" in cluster._fault("0.0.0", tmp_path, prefect_server)
    assert "Mount the workspace" in cluster._fault(version, tmp_path / "elsewhere", prefect_server)
    assert "PREFECT_API_URL" in cluster._fault(version, tmp_path, nowhere)

"""Erases what Prefect has kept of a workspace's runs. Their logs, messages and artifacts may show any record."""

import sqlite3
from contextlib import closing
from itertools import count
from typing import Any

from skerry.flows import connection
from skerry.flows.served import served_at, workspace_id
from skerry.storage.layout import Layout

PAGE = 200  # the most that Prefect's API gives at once
WAIT_SECONDS = 60  # for a server that is writing
EMPTIED = ("artifact", "artifact_collection", "log", "events", "event_resources")
WITH_MESSAGES = ("flow_run_state", "task_run_state")


def erase_runs(layout: Layout) -> None:
    _in_own_database(layout)
    if connection.users_server() or served_at(layout, "external"):
        with connection.connected(layout):
            _on_server(layout)


def _in_own_database(layout: Layout) -> None:
    """Not through the API, which leaves deleted rows in the file. Deployments and their schedules stay."""
    for log in layout.prefect.glob("*.log*"):
        log.write_bytes(b"")
    if not (layout.prefect / "prefect.db").exists() or (layout.prefect / "prefect.db.unfinished").exists():
        return
    with closing(sqlite3.connect(layout.prefect / "prefect.db", WAIT_SECONDS, isolation_level=None)) as db:
        for table in EMPTIED:
            db.execute(f"DELETE FROM {table}")
        for table in WITH_MESSAGES:
            db.execute(f"UPDATE {table} SET message = NULL")
        db.execute("VACUUM")
        is_busy, *_ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if is_busy:
        raise OSError(f"Another program is reading {layout.prefect / 'prefect.db'}, whose log may hold the records")


def _on_server(layout: Layout) -> None:
    """The finished runs go whole, as their messages cannot be changed. Other workspaces' stay."""
    from prefect import get_client
    from prefect.client.schemas import filters

    own = workspace_id(layout)
    with get_client(sync_client=True) as client:
        keys = filters.ArtifactFilter(key=filters.ArtifactFilterKey(like_=f"-{own}"))
        while artifacts := client.read_artifacts(artifact_filter=keys, limit=PAGE):
            for artifact in artifacts:
                client.delete_artifact(artifact.id)
        flows = filters.FlowFilter(name=filters.FlowFilterName(like_="skerry-"))
        served = {flow.id for flow in client.read_flows(flow_filter=flows) if flow.name == f"skerry-{own}"}
        runs: list[Any] = []
        for offset in count(0, PAGE):
            if not (page := client.read_flow_runs(flow_filter=flows, limit=PAGE, offset=offset)):
                break
            runs += [r for r in page if r.flow_id in served or r.parameters.get("workspace") == str(layout.root)]
        for run in runs:
            if run.state and run.state.is_final():
                client.delete_flow_run(run.id)

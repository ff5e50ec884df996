"""Model versions: their folders, and which one is the champion."""

from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa

from skerry import sql
from skerry.errors import Refusal
from skerry.storage.workspace import Step, Workspace, set_state


@dataclass(frozen=True)
class Version:
    """A row of `models`. The figures are from the test rows, at the monitored level."""

    model_version: int
    status: str  # champion, retired, rejected, or candidate while another version is pinned
    pinned: bool
    reason: str
    created_at: datetime
    trained_at: datetime
    seq: int
    preset: str
    n_train: int
    n_calibration: int
    n_test: int
    level: float
    picp: float | None
    picp_low: float | None
    picp_high: float | None
    mpiw: float | None
    pieces: float | None


def versions(db: sql.Connection) -> list[Version]:
    return [Version(**row) for row in sql.select(db, "store.models").to_arrow_table().to_pylist()]


def find_champion(db: sql.Connection) -> Version | None:
    return next((version for version in versions(db) if version.status == "champion"), None)


def champion(workspace: Workspace) -> Version:
    with workspace.store() as db:
        if found := find_champion(db):
            return found
    raise Refusal(f"The workspace at {workspace.root} has no model yet. Run `skerry train` first.")


def add(step: Step, version: Version) -> None:
    step.db.from_arrow(pa.Table.from_pylist([vars(version)])).insert_into("models")
    if version.status == "champion":
        crown(step, version.model_version, pinned=version.pinned)
    set_state(step.db, "retrain_due", None)
    step.republish("models")


def crown(step: Step, number: int, *, pinned: bool) -> None:
    """The evidence against the last champion says nothing of this one, so alarms start afresh."""
    sql.run(step.db, "store.crown", version=number, pinned=pinned)
    set_state(step.db, "crowned", step.seq)
    set_state(step.db, "cusums", {})
    set_state(step.db, "retrain_due", None)


def promote(workspace: Workspace, number: int | None, now: datetime, *, pinned: bool) -> int:
    """Make a version the champion, or with None just pin or unpin the present one."""
    present = champion(workspace).model_version
    with workspace.step("promote", now) as step:
        known = [version.model_version for version in versions(step.db)]
        if number is not None and number not in known:
            raise Refusal(f"There is no model version {number}. `skerry models` lists 1 to {known[-1]}.")
        if number in (None, present):
            sql.run(step.db, "store.crown", version=present, pinned=pinned)
        else:
            crown(step, int(number or present), pinned=pinned)
        step.republish("models")
    return number or present

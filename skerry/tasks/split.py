"""Gives each labelled record a role that never changes, and loads the rows of a role."""

from dataclasses import asdict, dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from skerry import sql
from skerry.errors import Refusal
from skerry.model.calibration import needed_for
from skerry.model.fitting import check_calibration_rows, check_training_rows
from skerry.model.rows import Rows
from skerry.storage.schema import Schema
from skerry.storage.workspace import Step, Workspace, set_state, state

Role = Literal["train", "calibration", "test"]
TEST_FROM = 0.9
MIN_PERIODS = 50
CELLS: dict[Role, int] = {"train": 100_000_000, "calibration": 5_000_000, "test": 5_000_000}
"""Past this many cells a role is sampled, which bounds memory. More rows would change next to nothing."""


@dataclass(frozen=True)
class Split:
    """Units (entities, periods or records) have places in [0, 1): training, then calibration, then test."""

    salt: str
    period: float | None  # seconds
    calibration_from: float = 0.7

    def range(self, role: Role) -> dict[str, float]:
        cuts = [0.0, self.calibration_from, TEST_FROM, 2.0]
        at = list(CELLS).index(role)
        return {"low": cuts[at], "high": cuts[at + 1]}


def fix_split(workspace: Workspace, step: Step) -> Split:
    """The workspace's split, made now if this is its first training. Refuses one with too few rows."""
    db, settings = step.db, workspace.settings
    if saved := state(db, "split"):
        split = Split(**saved)
        _place(workspace, db, split)
    else:
        split = Split(f"{settings.seed}:", _period(workspace.schema, db))
        _place(workspace, db, split)
        # A small table gives calibration up to 45% if the level needs it.
        nth = needed_for(max(settings.level), settings.calibration, len(workspace.schema.targets))
        place, found = sql.one(db, "rows.place_of_nth", test=TEST_FROM, nth=nth, entities=bool(settings.entity))
        split = replace(split, calibration_from=min(0.7, max(0.45, place if found == nth else 0)))
        set_state(db, "split", asdict(split))
    (count,) = sql.one(db, "rows.count", **split.range("train"))
    if not sql.one(db, "rows.count", low=0, high=2)[0]:
        raise Refusal("No stored record has a label. Ingest rows with values in the target columns.")
    rows = _load(workspace, db, split, "calibration")
    check_calibration_rows(rows, settings.calibration, settings.level)
    check_training_rows(count)
    return split


def _period(schema: Schema, db: sql.Connection) -> float | None:
    """The longest of a day, an hour, a minute and an instant that leaves enough units to split."""
    if schema.time is None or schema.entity:
        return None
    counts = zip((86_400, 3600, 60, 1e-3), sql.one(db, "rows.periods"), strict=True)
    return next((seconds for seconds, count in counts if count >= MIN_PERIODS), None)


def _place(workspace: Workspace, db: sql.Connection, split: Split) -> None:
    sql.run(db, "rows.placed", salt=split.salt, period=split.period, targets=len(workspace.schema.targets))


def _load(workspace: Workspace, db: sql.Connection, split: Split, role: Role) -> Rows:
    columns = len(workspace.schema.features) + len(workspace.schema.targets)
    sql.run(db, "rows.role", **split.range(role), most=max(20_000, CELLS[role] // columns))
    return chosen_rows(workspace, db, split)


def rows_of(workspace: Workspace, *roles: Role) -> list[Rows]:
    with workspace.store() as db:
        split = Split(**state(db, "split"))
        _place(workspace, db, split)
        return [_load(workspace, db, split, role) for role in roles]


def recent_calibration_rows(workspace: Workspace, since: int) -> Rows:
    """Rows that no model has trained on and that are no test rows: those labelled since a step, or the last 100."""
    with workspace.store() as db:
        split = Split(**state(db, "split"))
        _place(workspace, db, split)
        sql.run(db, "rows.recent", **split.range("calibration"), since=since, least=100, most=20_000)
        return chosen_rows(workspace, db, split)


def chosen_rows(workspace: Workspace, db: sql.Connection, split: Split) -> Rows:
    """The rows of the temporary table `chosen`, in its order."""
    schema = workspace.schema
    stored = sql.select(db, "rows.features").to_arrow_table().sort_by("n")
    labels = sql.select(db, "rows.labels").fetchnumpy()
    y = np.full((len(stored), len(schema.targets)), np.nan)
    y[labels["n"], labels["target"]] = labels["value"]
    units = pd.factorize(stored["unit"].to_pandas())[0] if schema.entity or split.period else None
    return Rows(y, schema.feature_frame(stored), schema.segments(stored), units, units if schema.entity else None)

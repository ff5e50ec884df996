"""Judges new labels against the sets that were issued, steers the threshold, and measures live coverage."""

import glob
from datetime import timedelta

import numpy as np
import pandas as pd

from skerry import sql
from skerry.model.calibration import Calibration
from skerry.model.features import category
from skerry.model.metrics import Coverage
from skerry.model.tracking import joint_misses
from skerry.storage.workspace import Step, Workspace, set_state, state
from skerry.tasks.evaluate import publish_coverage, strata
from skerry.tasks.score import OUTPUTS, load_tracker

WINDOW = timedelta(days=30)
SAMPLE_CELLS = 1_000_000


def judge(workspace: Workspace, step: Step, since: int) -> int:
    """Publish the outcomes of labels that came or changed after step `since`, and count them."""
    (batches,) = sql.one(step.db, "monitor.due", since=since, targets=workspace.schema.target_names)
    if not batches:
        return 0
    parts = [path.name for batch in batches for path in workspace.tables.glob(f"intervals/{batch:07d}-*.parquet")]
    files = {name: [glob.escape(str(workspace.tables / name / part)) for part in parts] for name in OUTPUTS}
    outcomes = sql.select(step.db, "monitor.judge", seq=step.seq, now=step.now, **files)
    count = step.append("outcomes", outcomes.to_arrow_reader(250_000))
    sql.run(step.db, "monitor.fresh", targets=len(workspace.schema.targets), seq=step.seq)
    return count


def track(workspace: Workspace, step: Step, calibration: Calibration) -> None:
    """A corrected label steers nothing: its first value already has."""
    tracker = load_tracker(workspace, step.db)
    for level, rows in sql.select(step.db, "monitor.tallies").df().groupby("level"):
        tallies = rows.drop(columns=["level", "segment"]).groupby(rows["segment"].map(category)).sum()
        if (found := joint_misses(tallies, calibration, level)) is not None:
            segments = found.index if workspace.settings.segment else None
            tracker = tracker.after(level, found["misses"].to_numpy(), found["labels"].to_numpy(), segments)
    set_state(step.db, "tracker", [[*key, offset] for key, offset in tracker.offsets.items()])


def live_coverage(workspace: Workspace, step: Step, version: int) -> tuple[float, Coverage] | None:
    """Publish the window's coverage. The headline is joint where that can be, or else the worst target's."""
    schema, period, by_level = workspace.schema, state(step.db, "split")["period"], {}
    (judged,) = sql.one(step.db, "monitor.levels", since=step.now - WINDOW)
    for level in sorted(judged, key=lambda level: level != workspace.settings.level[0]):
        window = {"level": level, "since": step.now - WINDOW, "most": SAMPLE_CELLS, "period": period}
        cells = sql.select(step.db, "monitor.window", targets=schema.target_names, **window).df()
        records = cells.drop_duplicates("n").sort_values("n")
        covered, width, median = figures = np.full((3, len(records), len(schema.targets)), np.nan)
        figures[:, cells["n"], cells["target"]] = cells[["covered", "width", "median"]].to_numpy(float).T
        units = pd.factorize(records["unit"])[0] if schema.entity or period else None
        segments = records["segment"] if schema.segment else None
        by_level[level] = strata(workspace, covered, width, median, segments, units)
    publish_coverage(step, version, "live", by_level.items())
    level, rows = next(iter(by_level.items()))
    headlines = [row for row in rows if row.scope in ("joint", "target")]
    return (level, min(headlines, key=lambda row: (row.scope != "joint", row.picp))) if headlines else None

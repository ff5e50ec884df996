"""The corners of the grid of `nights.py`, as real backtests on a table with no drift."""

import argparse
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.nights import DELAYS, LABELS, LEVELS
from skerry import Workspace
from skerry.monitoring.verdict import ALARMING

HISTORY_ROWS = 4500  # labelled when the replay starts, which gives about 900 calibration rows
TRACKED_DAYS = 35  # of records that are answered after the first live label has come


def table(labels: int, days: int) -> pd.DataFrame:
    rng, day = np.random.default_rng(0), np.arange(days).repeat(labels)
    x = rng.uniform(-1, 1, len(day))
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D")
    return pd.DataFrame({"id": range(len(day)), "day": dates, "x": x, "y": 20 + 5 * x + rng.normal(size=len(day))})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--levels", type=float, nargs="+", default=LEVELS)
    levels = parser.parse_args().levels
    print("| Level | Labels | Delay | Width over frozen's | Worst 30 days | Frozen's | Alarming nights |")
    print("|---|---|---|---|---|---|---|")
    for level, labels, delay in product(levels, (LABELS[0], LABELS[-1]), (DELAYS[0], DELAYS[-1])):
        warmup = HISTORY_ROWS // labels + delay
        options = {"target": "y", "id": "id", "time": "day", "level": level, "preset": "fast"}
        with tempfile.TemporaryDirectory() as folder:
            workspace = Workspace(Path(folder) / "workspace")
            rows = table(labels, warmup + delay + TRACKED_DAYS)
            nightly, frozen = workspace.backtest(rows, warmup=f"{warmup}d", label_delay=f"{delay}d", **options).policies
            alarms = workspace.sql("FROM verdicts WHERE run = 'night'")["verdict"].isin(ALARMING)
        figures = f"{nightly.width / frozen.width:.3f} | {nightly.worst_30_days:.1%} | {frozen.worst_30_days:.1%}"
        print(f"| {level} | {labels} | {delay} | {figures} | {alarms.sum()} of {len(alarms)} |", flush=True)


if __name__ == "__main__":
    main()

"""A night, `status` and a query for one record, after 30 nights and after 3,650.

The history is made by the nightly code itself, as a backtest without Prefect's bookkeeping. That takes over an hour,
and is kept in the folder for the next run.
"""

import argparse
import shutil
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

from benchmarks.scale import SKERRY, measure, rows
from benchmarks.timing import timed
from skerry import Workspace
from tests.commands import without_engine

RECORDS = 100  # a night
WARM_UP = 30  # days
START = pd.Timestamp("2010-01-01")
YEARLY = {"retrain_days": 365, "cooldown_days": 365}  # trainings add nothing to the tables, and take most of the time


def days(first: int, count: int) -> pd.DataFrame:
    table = rows(first * RECORDS, count * RECORDS, labelled=True).to_pandas()
    return table.assign(day=START + pd.to_timedelta(first + table.index // RECORDS, "D"))


def aged(folder: Path, nights: int) -> Path:
    if not (folder / str(nights)).exists():
        shutil.rmtree(folder / "unfinished", ignore_errors=True)
        workspace, options = Workspace(folder / "unfinished"), {"target": "y", "id": "id", "time": "day"}
        with pytest.MonkeyPatch.context() as patch:
            without_engine(patch.setattr)
            history = days(0, WARM_UP + nights - 1)
            workspace.backtest(history, warmup=f"{WARM_UP}d", label_delay="1d", preset="fast", **options, **YEARLY)
        workspace.layout.root.rename(folder / str(nights))
    return folder / str(nights)


def figures(aged: Path, nights: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(shutil.copytree(aged, Path(folder) / "copy"))
        workspace.promote(workspace.status().champion["model_version"])  # pinned, so that no timed night trains
        where, seconds = ["--workspace", workspace.layout.root], []
        for day in range(WARM_UP + nights, WARM_UP + nights + 4):
            days(day - 1, 1)[["id", "y"]].to_csv(workspace.layout.inbox / "labels.csv", index=False)
            days(day, 1).drop(columns="y").to_csv(workspace.layout.inbox / "records.csv", index=False)
            seconds.append(measure(*SKERRY, "nightly", "--as-of", START + pd.Timedelta(days=day + 1), *where)[0])
        query = f"FROM intervals WHERE record_id = '{(WARM_UP + nights // 2) * RECORDS}'"
        assert len(workspace.sql(query))
        return {
            "`skerry nightly`, seconds": min(seconds),
            "`skerry status`": measure(*SKERRY, "status", *where, repeats=5)[0],
            "`skerry sql`, one record": measure(*SKERRY, "sql", query, *where, repeats=5)[0],
            "`Workspace.status`": timed(workspace.status, 5)[0],
            "`Workspace.sql`, one record": timed(partial(workspace.sql, query), 5)[0],
            "Files in `tables/`": len(list(workspace.layout.tables.glob("*/*"))),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--nights", type=int, nargs=2, default=[30, 3650])
    args = parser.parse_args()
    workspaces = {nights: aged(args.folder, nights) for nights in args.nights}
    young, old = (figures(workspace, nights) for nights, workspace in workspaces.items())
    print("| | {:,} nights | {:,} nights | Ratio |\n|---|---|---|---|".format(*args.nights))
    for name in young:
        print(f"| {name} | {young[name]:.3g} | {old[name]:.3g} | {old[name] / young[name]:.2f} |")


if __name__ == "__main__":
    main()

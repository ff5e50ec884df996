"""How quickly series are forecast beside the peers, and what a night of 30,000 series takes."""

import argparse
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.forecasts import forecaster
from benchmarks.scale import SKERRY, measure
from benchmarks.series_data import Series, multiplied
from benchmarks.timing import timed
from skerry import Forecaster

SERIES = 30_000
LAST = pd.Timestamp("2025-12-31")
NIGHTS = 45  # so that 30 of them have judged forecasts of 14 days, as many as live coverage reads


def library(data: Path, peers_python: str, name: str, copies: int, model: Forecaster) -> None:
    """Skerry's time runs from the long table to a data frame of pieces."""
    many = multiplied(Series.load(data, name), copies)
    table, start = many.table, many.times[many.origins[-1]]
    seconds = timed(lambda: model.predict_sets(table, start).to_pandas())[0]
    command = [peers_python, "-m", "benchmarks.series_peers", data, "--sets", name, "--copies", str(copies)]
    peers = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])
    count = table["series"].nunique()
    ratios = " | ".join(f"{rate:,.1f} | {count / seconds / rate:,.1f}" for rate in peers.values())
    print(f"| {name}, {count:,} series | {count / seconds:,.0f} | {ratios} |", flush=True)


def sales(path: Path, first: pd.Timestamp, last: pd.Timestamp) -> Path:
    days = pd.date_range(first, last)
    rates = np.random.default_rng(0).lognormal(1, 1.5, (SERIES, 1)) * (1 + 0.4 * (days.day_of_week > 4))
    units = np.random.default_rng(first.toordinal()).poisson(rates)
    items = pd.Categorical.from_codes(np.arange(SERIES).repeat(len(days)), [f"item {j}" for j in range(SERIES)])
    pd.DataFrame({"item": items, "day": np.tile(days, SERIES), "units": units.ravel()}).to_parquet(path)
    return path


def nights(folder: Path) -> None:
    """The same night with two years of history, and with four."""
    workspace, day = folder / "two", pd.Timedelta(days=1)
    history = sales(folder / "history.parquet", LAST - 729 * day, LAST)
    roles = "--target", "units", "--time", "day", "--series", "item", "--horizon", "14"
    seconds, memory = measure(*SKERRY, "run", history, *roles, "--workspace", workspace)
    print(f"| `skerry run`, two years | {seconds:.0f} | {memory:.2f} GiB |", flush=True)
    for number in range(1, NIGHTS + 1):
        if number == NIGHTS - 1:
            longer = shutil.copytree(workspace, folder / "four")
            older = sales(folder / "older.parquet", LAST - 1459 * day, LAST - 730 * day)
            measure(*SKERRY, "ingest", older, "--workspace", longer)
        for own in (workspace, longer) if number >= NIGHTS - 1 else (workspace,):
            sales(own / "inbox" / "day.parquet", LAST + number * day, LAST + number * day)
            seconds, memory = measure(*SKERRY, "nightly", "--workspace", own)
            print(f"| Night {number}, {own.name} years | {seconds:.0f} | {memory:.2f} GiB |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["library", "nights"])
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--peers-python", default="python", help="The interpreter that has the peers.")
    args = parser.parse_args()
    if args.part == "nights":
        with tempfile.TemporaryDirectory() as folder:
            nights(Path(folder))
        return
    print("| Forecasts a second | Skerry | Chronos-2 | Ratio | mlforecast | Ratio |\n|---|---|---|---|---|---|")
    for data in (Series.load(args.data, name) for name in ("m4_hourly", "m5")):
        model = forecaster(data).fit(data.history)
        for copies in (1, 20):
            library(args.data, args.peers_python, data.name, copies, model)


if __name__ == "__main__":
    main()

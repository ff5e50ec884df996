"""Replays the last months of tables of series through the nightly code, with nothing matched."""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.series_data import Series
from skerry import Workspace

BOUNDS = "SELECT series, min(lower) AS least, max(upper) AS most FROM forecasts GROUP BY ALL"
TOTALS = """
SELECT (SELECT sum(width) FROM all_predictions WHERE target = 'y total')
     / (SELECT sum(width) FROM all_predictions WHERE target LIKE 'y+%')
"""


def replay(data: Series, days: int, preset: str, workspace: Workspace) -> None:
    warmup = (data.times[-1].floor("D") - data.times[0].floor("D")) - pd.Timedelta(days=days - 1)
    roles = {"target": "y", "time": "time", "series": "series", "known": data.known, "horizon": data.horizon}
    print(data.name, workspace.backtest(data.table, warmup=warmup, preset=preset, **roles).summary, sep="\n")
    bounds = workspace.sql(BOUNDS).set_index("series")
    record = (bounds["most"] / data.table.groupby("series")["y"].max()).max()
    print(f"The least bound is {bounds['least'].min():,.0f}, and the greatest {record:.2f} of its series' record.")
    print(f"Totals are {workspace.sql(TOTALS).iloc[0, 0]:.2f} as wide as the band's sum.\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["pjm", "victoria", "m5"])
    parser.add_argument("--days", type=int, default=120)
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--keep", type=Path, help="A folder to leave the workspaces in.")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in args.sets:
            replay(Series.load(args.data, name), args.days, args.preset, Workspace(Path(args.keep or folder) / name))


if __name__ == "__main__":
    main()

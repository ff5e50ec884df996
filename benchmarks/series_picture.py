"""Draws the README's forecast: PJM's four zones on the last test day."""

import argparse
from pathlib import Path

from benchmarks.forecasts import forecaster
from benchmarks.series_data import Series


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("docs/forecasts.png"))
    args = parser.parse_args()
    data = Series.load(args.data, "pjm")
    table, history = (rows.rename(columns={"y": "MW"}) for rows in (data.table, data.history))
    model = forecaster(data, preset="fast").set_params(target="MW").fit(history)
    model.predict_sets(table, data.times[data.origins[-1]]).plot(table).savefig(args.out, dpi=130)


if __name__ == "__main__":
    main()

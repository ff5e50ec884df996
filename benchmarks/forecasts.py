"""Forecasts' width on the tables of series, beside the peers that `benchmarks.series_peers` has measured."""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.series_data import LEVEL, RESULTS, TABLES, Series
from skerry import Forecaster
from skerry.conformal.answer import Cut
from skerry.conformal.predictor import Disjoint
from skerry.density.compute import Compute


def forecaster(data: Series, **params: object) -> Forecaster:
    return Forecaster(data.horizon, time="time", target="y", series="series", known=data.known, level=LEVEL, **params)


def measure(data: Series, fitted: Forecaster) -> dict[str, float]:
    found = {}
    for part in ("total", "peak", "curve"):
        issued = [fitted.predict_sets(data.table, start, of=part) for start in data.times[data.origins]]
        found[f"{part} coverage"] = np.mean([sets.contains(data.table).all(1) for sets in issued])
        found[f"{part} width"] = data.in_units(np.stack([sets.width() for sets in issued]))

    model, y = fitted.model_, data.truth.reshape(-1, data.horizon)
    records = pd.concat([sets.forecasts.records for sets in issued])
    answer = Disjoint(model.predictor, model.density.read(records), Compute.choose())
    needed = model.calibration.tails.depth(answer.scores(y)).max(1)
    depth = np.full((1, data.horizon), np.quantile(needed, LEVEL, method="inverted_cdf"))
    everyone = np.zeros(len(y), int)
    (matched,) = answer.sets([Cut(LEVEL, model.calibration.tails.score(depth), everyone, everyone > 0)])
    return {
        "width": data.in_units(matched.width().reshape(data.truth.shape)),
        "coverage": found["curve coverage"],
        "total coverage": found["total coverage"],
        "peak coverage": found["peak coverage"],
        "total / band": found["total width"] / found["curve width"] / data.horizon,
    }


def show(names: list[str]) -> None:
    found = {tuple(path.stem.split()): json.loads(path.read_text()) for path in RESULTS.glob("*.json")}
    results = pd.DataFrame(found).T.unstack(0).loc[names].dropna(axis=1, how="all")
    print(results.T.to_string(float_format="%.3f"))
    ratios = results["width"].drop(columns="Skerry").rdiv(results["width", "Skerry"], axis=0)
    ratios.loc["geometric mean"] = np.exp(np.log(ratios).mean())
    print(f"\nSkerry's width over each peer's\n{ratios.to_string(float_format='%.3f')}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=TABLES)
    args = parser.parse_args()
    RESULTS.mkdir(parents=True, exist_ok=True)
    for name in args.sets:
        if not (path := RESULTS / f"Skerry {name}.json").exists():
            data = Series.load(args.data, name)
            path.write_text(json.dumps(measure(data, forecaster(data).fit(data.history))))
    show(args.sets)


if __name__ == "__main__":
    main()

"""Shapes, quantiles, samples and baselines on real tables, beside their peers.

Each measurement is appended to --results and never repeated. The tables are printed at the end.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import distributions
from benchmarks.data import Split, load, numeric, split
from benchmarks.distributions import SHARES, crps
from benchmarks.peers import Rows
from benchmarks.width import fitted, judged
from skerry import DisjointRegressor
from skerry.arrays import Floats

TABLES = [
    *(f"everyday/{name}" for name in ("airfoil", "ames", "computer", "elevators", "miami", "sulfur", "turbine")),
    *(f"multi/{name}" for name in ("enb", "jura", "scpf", "wq", "load_curve", "households", "air", "bio", "taxi")),
]
SHAPES = ("pieces", "interval", "upper", "lower")
QUANTILES = np.array([0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99])
LEVEL = 0.9
SAMPLES = 400
SMALL = 2000  # rows: smaller tables get three splits
Figures = dict[str, float]


def each_target(rows: Split) -> Iterator[tuple[Rows, Rows, Floats]]:
    train, cal, test = (numeric(part.X, rows.train.X) for part in (rows.train, rows.cal, rows.test))
    for j in range(rows.train.y.shape[1]):
        yield (train, rows.train.y[:, j]), (cal, rows.cal.y[:, j]), test


def sigmas(seen: Floats, wanted: Floats, rows: Split) -> Floats:
    """How far a share is from the wanted one, in the standard errors that test and calibration rows give it."""
    return (seen - wanted) / np.sqrt(wanted * (1 - wanted) * (1 / len(rows.test.y) + 1 / len(rows.cal.y)))


def answers(name: str, rows: Split, folder: Path) -> Figures:
    model, X, y = fitted("skerry", name, rows, folder), rows.test.X, rows.test.y
    found = {shape: model.predict_sets(X, shape=shape).contains(y).all(1).mean() for shape in SHAPES}
    found["shape_sigmas"] = min(sigmas(np.array(list(found.values())), LEVEL, rows))

    distribution, sets = model.predict_distribution(X), model.predict_sets(X)
    quantiles = distribution.quantile(QUANTILES)
    # Where values repeat, a quantile is right if its share lies between these two.
    below, up_to = ((y[..., None] + sign * 1e-9 * rows.std[:, None] < quantiles).mean(0) for sign in (1, -1))
    off = sigmas(QUANTILES.clip(below, up_to), QUANTILES, rows)
    found |= {"quantiles": off.size, "beyond_2": (np.abs(off) > 2).sum(), "quantile_sigmas": np.abs(off).max()}
    found["crps"] = (crps(distribution.quantile(SHARES), y) / rows.std).mean()
    found["width"] = (sets.width() / rows.std).mean()

    first = sets.starts.reshape(y.shape)
    mass = distribution.cdf(sets.upper[first]) - distribution.cdf(sets.lower[first] - 1e-9 * rows.std)
    found["disagreement"] = np.abs(mass - sets.probability[first]).mean()
    if y.shape[1] > 1:
        for statistic in (np.sum, np.max):
            low, high = np.quantile(statistic(distribution.sample(SAMPLES), axis=1), [0.05, 0.95], axis=1)
            found[statistic.__name__] = ((low <= statistic(y, axis=1)) & (statistic(y, axis=1) <= high)).mean()
    return found


def peers(_: str, rows: Split, __: Path) -> Figures:
    found = {}
    for peer in (distributions.crepes_systems, distributions.lightgbm_quantiles):
        quantiles = np.stack([peer(*parts, rows.seed) for parts in each_target(rows)], axis=1)
        found[peer.__name__] = (crps(quantiles, rows.test.y) / rows.std).mean()
    return found


def baseline(_: str, rows: Split, __: Path) -> Figures:
    parts, count = list(each_target(rows)), rows.train.y.shape[1]
    centres = [distributions.forecasts(train, [cal[0], test], rows.seed) for train, cal, test in parts]
    each = 1 - (1 - LEVEL) / count  # Bonferroni
    bounds = [distributions.crepes_round(own, *part, each) for own, part in zip(centres, parts, strict=True)]
    _, plain = judged(*np.stack(bounds).T, rows)

    train, cal, test = (
        part.X.assign(**{f"forecast {j}": own[number] for j, own in enumerate(centres)})
        for number, part in enumerate((rows.train, rows.cal, rows.test))
    )
    named = "forecast 0" if count == 1 else {f"y{j}": f"forecast {j}" for j in range(count)}
    model = DisjointRegressor(baseline=named, random_state=rows.seed)
    sets = model.fit(train, rows.train.y, X_cal=cal, y_cal=rows.cal.y).predict_sets(test)
    return {
        "baseline_coverage": sets.contains(rows.test.y).all(1).mean(),
        "baseline_width": (sets.width() / rows.std).mean(),
        "crepes_width": (plain / rows.std).mean(),
    }


PARTS = {"answers": answers, "peers": peers, "baseline": baseline}


def show(results: pd.DataFrame) -> None:
    extremes = {"shape_sigmas": "min", "quantile_sigmas": "max", "quantiles": "sum", "beyond_2": "sum"}
    figures = results.drop(columns=["part", "seed"]).groupby("table", sort=False)
    table = figures.agg({name: extremes.get(name, "mean") for name in results.columns[3:]})
    ratios = {}
    if {"crps", "crepes_systems"} <= set(table):
        ratios["crps / better peer"] = table["crps"] / table[["crepes_systems", "lightgbm_quantiles"]].min(axis=1)
    if {"width", "baseline_width"} <= set(table):
        ratios["baseline / crepes"] = table["baseline_width"] / table["crepes_width"].replace(np.inf, np.nan)
        ratios["baseline / none"] = table["baseline_width"] / table["width"]
    print(table.assign(**ratios).to_string(float_format="%.3f"))
    for name, ratio in ratios.items():
        print(f"{name}: geometric mean {np.exp(np.log(ratio.dropna()).mean()):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=list(PARTS))
    parser.add_argument("--sets", nargs="+", default=TABLES)
    parser.add_argument("--results", type=Path, default=Path("benchmarks/results/questions/results.jsonl"))
    args = parser.parse_args()
    args.results.parent.mkdir(parents=True, exist_ok=True)
    args.results.touch()

    def read() -> pd.DataFrame:
        return pd.DataFrame(map(json.loads, args.results.read_text().splitlines()))

    done = set(read().iloc[:, :3].itertuples(index=False, name=None))
    for name in args.sets:
        for seed in range(3 if len(load(args.data, name)[0]) < SMALL else 1):
            for part in (part for part in args.parts if (part, name, seed) not in done):
                found = PARTS[part](name, split(args.data, name, seed), args.results.parent)
                line = {"part": part, "table": name, "seed": seed} | {key: float(value) for key, value in found.items()}
                with args.results.open("a") as results:
                    print(json.dumps(line), file=results)
    show(read())


if __name__ == "__main__":
    main()

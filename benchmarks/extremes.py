"""What averages hide, on every table: extreme bounds, slivers, piece probabilities, weak strata and blank columns."""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.data import Split, load, split
from benchmarks.width import RESULTS, SKERRY, fitted, split_count
from skerry import DisjointRegressor, PredictionSets, Refusal
from skerry.conformal.metrics import worst_fifth
from skerry.conformal.probabilities import totals

LEVEL = 0.9
BLANKED = ("everyday/ames", "uci/protein", "multi/households")
FEWEST_ROWS = 100  # of a category, or with gaps: coverage is then known to about 3 points
FEWEST_PIECES = 200  # in a tenth of probability, which is then known to about 3.5 points


def of_sets(model: DisjointRegressor, rows: Split, sets: PredictionSets) -> dict[str, float]:
    covered = sets.contains(rows.test.y)
    return {
        "coverage": covered.all(1).mean(),
        "stated − covered": totals(sets).mean() - covered.mean(),
        "slivers": (sets.probability < 0.001).mean(),
        "worst fifth": worst_fifth(covered, model.predict(rows.test.X)),
    }


def of_bounds(model: DisjointRegressor, rows: Split) -> dict[str, float]:
    """At levels 0.9 and 0.99, where there are rows enough for that."""
    y = np.vstack([rows.train.y, rows.cal.y])
    low, high = np.nanmin(y, axis=0), np.nanmax(y, axis=0)
    negative, overshoot = 0, 0.0
    for level in (LEVEL, 0.99):
        try:
            lower, upper = model.predict_sets(rows.test.X, level).hull()
        except Refusal:
            continue
        negative += int(((lower < 0) & (low >= 0)).sum())
        overshoot = max(overshoot, (np.maximum(low - lower, upper - high) / (high - low)).max())
    return {"negative": negative, "overshoot": overshoot}


def worst_stratum(tests: list[tuple[Split, PredictionSets]]) -> float:
    """The least coverage of a text column's category, or of the rows with gaps, over all splits together."""
    X = pd.concat([rows.test.X for rows, _ in tests], ignore_index=True)
    covered = pd.Series(np.concatenate([sets.contains(rows.test.y).all(1) for rows, sets in tests]))
    keys = [X.isna().any(axis=1), *(X[name] for name in X.select_dtypes(exclude="number"))]
    strata = pd.concat([covered.groupby(key).agg(["mean", "size"]) for key in keys])
    return strata["mean"][strata["size"] >= FEWEST_ROWS].min()


def worst_tenth(tests: list[tuple[Split, PredictionSets]]) -> float:
    """Among pieces that state 10 to 90%, the furthest that a tenth is from how often it held the label."""
    stated = np.concatenate([sets.probability for _, sets in tests])
    held = np.concatenate([sets.holds(rows.test.y) for rows, sets in tests])
    tenths = pd.Series(stated - held).groupby((10 * stated).astype(int)).agg(["mean", "size"]).loc[1:8]
    return tenths["mean"][tenths["size"] >= FEWEST_PIECES].abs().max()


def with_blanks(model: DisjointRegressor, rows: Split) -> pd.Series:
    """Coverage with each column blank, and with the four whose loss widens the calibration rows' sets most."""

    def blanked(X: pd.DataFrame, *names: str) -> PredictionSets:
        return model.predict_sets(X.assign(**dict.fromkeys(names, np.nan)), LEVEL)

    use = pd.Series({name: (blanked(rows.cal.X, name).width() / rows.std).mean() for name in rows.cal.X})
    choices = {name: [name] for name in rows.test.X} | {"four": use.nlargest(4).index}
    return pd.Series(
        {key: blanked(rows.test.X, *names).contains(rows.test.y).all(1).mean() for key, names in choices.items()}
    )


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n| {title} | {' | '.join(table.columns)} |\n|{'---|' * (table.shape[1] + 1)}")
    for name, row in table.iterrows():
        cells = (
            "" if np.isnan(value) else f"{value:.0f}" if key == "negative" else f"{value:.3f}"
            for key, value in row.items()
        )
        print(f"| {Path(name).name} | {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--system", choices=SKERRY, default="skerry")
    parser.add_argument("--sets", nargs="+")
    args = parser.parse_args()
    names = args.sets or [name for name in json.loads((args.data / "datasets.json").read_text()) if "raw/" not in name]
    figures, blanks = {}, {}
    for name in names:
        splits = [split(args.data, name, seed) for seed in range(split_count(len(load(args.data, name)[0])))]
        runs = [(fitted(args.system, name, rows, RESULTS.parent), rows) for rows in splits]
        tests = [(rows, model.predict_sets(rows.test.X, LEVEL)) for model, rows in runs]
        means = pd.DataFrame([of_sets(model, *test) for (model, _), test in zip(runs, tests, strict=True)]).mean()
        pooled = {"worst tenth": worst_tenth(tests), "worst category": worst_stratum(tests)}
        figures[name] = {**means, **pooled, **pd.DataFrame([of_bounds(*run) for run in runs]).max()}
        if name in BLANKED:
            coverage = pd.DataFrame([with_blanks(*run) for run in runs]).mean()
            blanks[name] = {
                "worst single column": coverage.drop("four").min(),
                "the four most useful": coverage["four"],
            }
    show("Level 0.9", pd.DataFrame(figures).T)
    show("Coverage with blanks", pd.DataFrame(blanks).T)


if __name__ == "__main__":
    main()

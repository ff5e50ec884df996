"""Coverage over many random splits: `BetaOptim` round a tree model, and Seoul's hours as segments."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor

from benchmarks.data import numeric, split
from skerry import BetaOptim, DisjointRegressor, Refusal


def trees(data: Path, name: str, splits: int) -> None:
    found: dict[str, list[tuple[float, float]]] = {"beta-optim": [], "bonferroni": []}
    for seed in range(splits):
        rows = split(data, name, seed)
        train, cal, test = (numeric(part.X, rows.train.X) for part in (rows.train, rows.cal, rows.test))
        forest = ExtraTreesRegressor(50, min_samples_leaf=2, random_state=seed).fit(train, rows.train.y / rows.std)
        for method, figures in found.items():
            try:
                calibrator = BetaOptim(calibration=method).fit(rows.cal.y / rows.std, forest.predict(cal))
            except Refusal:
                continue
            sets = calibrator.predict_sets(forest.predict(test))
            figures.append((sets.contains(rows.test.y / rows.std).all(1).mean(), sets.width().mean()))
    cells = [
        f"{np.mean(f, 0)[0]:.3f} ± {np.std(f, 0, ddof=1)[0] / splits**0.5:.3f} | {np.mean(f, 0)[1]:.2f}"
        if f
        else "too few rows | infinite"
        for f in found.values()
    ]
    print(f"| {name.split('/')[1]} | {splits} | {' | '.join(cells)} |", flush=True)


def hours(data: Path, splits: int) -> None:
    table = pd.read_csv(data / "raw/SeoulBikeData.csv", encoding="cp1252", parse_dates=["Date"], dayfirst=True)
    y, found = table.pop("Rented Bike Count"), {"by hour": [], "pooled": []}
    for seed in range(splits):
        train, cal, test = np.split(np.random.default_rng(seed).permutation(len(y)), [6132, 7884])
        model = DisjointRegressor(preset="fast", random_state=seed)
        model.fit(table.iloc[train], y[train], X_cal=table.iloc[cal], y_cal=y[cal])
        for name, coverages in found.items():
            at_cal, at_test = (table["Hour"][rows] if name == "by hour" else None for rows in (cal, test))
            model.conformalize(table.iloc[cal], y[cal], segments=at_cal)
            covered = model.predict_sets(table.iloc[test], segments=at_test).contains(y[test])[:, 0]
            coverages.append(pd.Series(covered).groupby(table["Hour"][test].to_numpy()).mean())
    for name, coverages in found.items():
        mean, error = np.mean(coverages, 0), np.std(coverages, 0, ddof=1).mean() / splits**0.5
        print(
            f"Seoul, {name}: hours from {mean.min():.3f} to {mean.max():.3f}, each ± {error:.3f}, on {splits} splits."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    print("| Table | Splits | Beta-Optim coverage | Width | Bonferroni coverage | Width |\n|---|---|---|---|---|---|")
    for name, splits in (("multi/load_curve", 20), ("multi/air", 10), ("multi/households", 10)):
        trees(data, name, splits)
    hours(data, 10)


if __name__ == "__main__":
    main()

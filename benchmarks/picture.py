"""Draws the README's picture: disjoint sets on the protein table, each beside one plain interval at the same level.

The six test rows are not picked by eye. Among those whose set has several pieces, they lie at evenly spaced ranks
of the set's width over the plain interval's.
"""

import argparse
from pathlib import Path

from benchmarks.data import split
from skerry import DisjointRegressor
from skerry.conformal.rows import Rows
from skerry.density.compute import Compute
from skerry.plots.sets import plot_pieces
from skerry.tasks.measuring import measure

LEVEL = 0.9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("docs/sets.png"))
    parser.add_argument("--preset", default="fast")
    args = parser.parse_args()
    rows = split(args.data, "uci/protein", seed=0)
    model = DisjointRegressor(LEVEL, preset=args.preset)
    model.fit(rows.train.X, rows.train.y, X_cal=rows.cal.X, y_cal=rows.cal.y)
    several = model.predict_sets(rows.test.X).pieces[:, 0] > 1
    for name, chosen in (("all", slice(None)), ("with several pieces", several)):
        test = Rows(rows.test.y[chosen], rows.test.X[chosen])
        evidence = measure(model.model_, test, LEVEL, Compute.choose())
        print(f"{evidence.rows:,} test rows, {name}, as (sets, plain): {evidence.comparison}")
    titles = [f"Protein structure {k + 1}: RMSD in Å" for k in range(len(evidence.examples))]
    plot_pieces([one for (one,) in evidence.examples], titles).savefig(args.out, dpi=160)


if __name__ == "__main__":
    main()

"""Prints what `benchmarks.width` has measured, as the tables of docs/benchmarks.md."""

import sys

import numpy as np
import pandas as pd

from benchmarks.peers import PEERS
from benchmarks.width import MULTI, PAPER_LEVELS, RESULTS

# Tables 1 and 2 of the DDD paper, as (PICP, MPIW), in the order of PAPER_LEVELS.
QUOTED = {
    "DDD-ens": "96 1.20, 95 1.21, 94 0.96, 98 0.16, 97 1.03, 100 0.06, 99 0.40, 96 0.79, 95 1.57, 94 0.18, 94 0.09",
    "DDD": "94 1.23, 92 1.30, 90 1.00, 89 0.12, 94 1.07, 97 0.06, 95 0.43, 95 0.80, 94 1.64, 94 0.26, 86 0.08",
    "MVE-ens": "96 1.62, 95 1.43, 95 1.08, 97 0.14, 98 1.11, 100 0.09, 99 1.43, 96 0.84, 97 2.46, 95 3.33, 99 0.15",
    "SQR": "92 1.38, 84 0.92, 88 0.92, 84 0.11, 92 0.98, 95 0.14, 90 1.79, 94 0.79, 94 2.25, 91 2.51, 82 0.08",
    "SNM-QD+": "96 1.82, 95 1.58, 94 0.99, 99 0.29, 97 1.07, 100 0.09, 97 1.68, 95 0.80, 95 2.12, 94 2.62, 94 0.12",
}
PAPER = {
    (system, name): (float(cell.split()[1]), int(cell.split()[0]) / 100)
    for system, row in QUOTED.items()
    for name, cell in zip(PAPER_LEVELS, row.split(", "), strict=True)
}
TEN = [name for name in PAPER_LEVELS if name != "uci/wine"]
Figure = tuple[float, float]  # width, coverage


def show(title: str, rows: dict[str, dict[str, Figure | float]], mean: bool = False) -> None:
    """Figures as 'width (coverage)'. With `mean`, plain numbers are ratios and get a geometric mean."""

    def cell(value: Figure | float) -> str:
        return f"{value[0]:.3g} ({value[1]:.3f})" if isinstance(value, tuple) else f"{value:.2f}"

    columns = list(next(iter(rows.values())))
    print(f"\n| {title} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, row in rows.items():
        print(f"| {name.split('/')[-1]} | {' | '.join(map(cell, row.values()))} |")
    if mean:
        values = ([row[column] for row in rows.values()] for column in columns)
        means = ("" if isinstance(v[0], tuple) else f"**{np.exp(np.log(v).mean()):.3f}**" for v in values)
        print(f"| Geometric mean | {' | '.join(means)} |")


def main() -> None:
    results = pd.read_json(sys.argv[1] if len(sys.argv) > 1 else RESULTS, lines=True, precise_float=True)
    means = results.groupby(["system", "set", "level"]).mean(numeric_only=True)

    def figure(system: str, name: str, level: float, width: str = "width") -> Figure:
        return tuple(means.reindex([(system, name, level)])[[width, "coverage"]].iloc[0])

    def against_peers(name: str, level: float) -> dict[str, Figure | float]:
        row = {system: figure(system, name, level) for system in (*PEERS, "skerry")}
        return {**row, "ratio to the best": row["skerry"][0] / min(row[peer][0] for peer in PEERS)}

    def against_paper(name: str) -> dict[str, Figure | float]:
        row: dict[str, Figure | float] = {"paper": PAPER["DDD-ens", name]}
        for label, system in (("default", "skerry"), ("best", "skerry-best")):
            row[label] = found = figure(system, name, PAPER_LEVELS[name])
            row[f"{label} / paper"] = found[0] / PAPER["DDD-ens", name][0]
        return row

    def rebuilt(name: str) -> dict[str, Figure | float]:
        row: dict[str, Figure | float] = {}
        for system in list(QUOTED)[:-1]:
            row |= {system: figure(system, name, 0.95), f"{system}, quoted": PAPER[system, name]}
        return row | {"SNM-QD+, quoted": PAPER["SNM-QD+", name]}

    show("Level 0.95", {name: against_peers(name, 0.95) for name in TEN}, mean=True)
    show("Grades at 0.95", {"wine": {s: figure(s, "uci/wine", 0.95, "own_units") for s in (*PEERS, "skerry")}})
    show("The paper's coverage", {name: against_paper(name) for name in TEN}, mean=True)
    show("Joint level 0.9", {name: against_peers(name, 0.9) for name in MULTI}, mean=True)
    show("Joint level 0.9", {n: {s: figure(s, n, 0.9) for s in ("skerry", "bonferroni", "in-sample")} for n in MULTI})
    show("Level 0.95", {name: rebuilt(name) for name in PAPER_LEVELS})


if __name__ == "__main__":
    main()

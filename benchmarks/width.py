"""Width at honest coverage: Skerry, its peers and the paper's systems on the same splits.

Each measurement is appended to --results and never repeated, so a run can be stopped and resumed.
`python -m benchmarks.width_tables` prints the tables.
"""

import argparse
import json
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.data import Split, load, numeric, split
from benchmarks.peers import PEERS
from skerry import DisjointRegressor
from skerry.arrays import Bools, Floats
from skerry.conformal.metrics import worst_fifth
from skerry.density.targets import Targets

# The coverage that the paper reports for DDD-ens. Its 1.00 on naval is asked for as 0.995.
PAPER_LEVELS = {
    "uci/bike": 0.96, "uci/boston": 0.95, "uci/concrete": 0.94, "uci/energy": 0.98, "uci/kin8nm": 0.97,
    "uci/naval": 0.995, "uci/parkinson": 0.99, "uci/power": 0.96, "uci/protein": 0.95, "uci/wine": 0.94,
    "uci/yacht": 0.94,
}  # fmt: skip
MULTI = [f"multi/{name}" for name in ("enb", "jura", "scpf", "households", "air", "taxi")]
SKERRY = {
    "skerry": {},
    "skerry-fast": {"preset": "fast"},
    "skerry-best": {"preset": "best"},
    "skerry-narrowest": {"objective": "narrowest"},
}
RESULTS = Path("benchmarks/results/width.jsonl")
Result = dict[str, object]


def measured(system: str, level: float, covered: Bools, width: Floats, rows: Split, **more: object) -> Result:
    figures = {
        "coverage": covered.all(1).mean(),
        "width": (width / rows.std).mean(),
        "own_units": width.mean(),
    }
    return {"system": system, "level": level, "n": len(width), "n_cal": len(rows.cal.y), **figures, **more}


def judged(lower: Floats, upper: Floats, rows: Split) -> tuple[Bools, Floats]:
    """Plain intervals get Skerry's treatment: its inferred bounds, and a width that counts values."""
    targets = Targets.describe([str(j) for j in range(rows.train.y.shape[1])], rows.train.y, None)
    least, most = targets.lifted(rows.cal.y, None).limits()
    lower, upper = np.maximum(lower, least), np.minimum(upper, most)
    values = np.floor(targets.count(upper)) - np.ceil(targets.count(lower)) + 1
    spacing = targets.array("spacing")
    width = np.where(spacing > 0, values * spacing, upper - lower).clip(0)
    return (lower <= rows.test.y) & (rows.test.y <= upper), width


def run_peer(system: str, rows: Split, level: float) -> Iterator[Result]:
    train, cal, test = (numeric(part.X, rows.train.X) for part in (rows.train, rows.cal, rows.test))
    count, start = rows.train.y.shape[1], time.perf_counter()
    each = 1 - (1 - level) / count  # Bonferroni
    fitted = [
        PEERS[system]((train, rows.train.y[:, j]), (cal, rows.cal.y[:, j]), each, rows.seed) for j in range(count)
    ]
    seconds = time.perf_counter() - start
    lower, upper = np.stack([predict(test) for predict in fitted]).T
    yield measured(system, level, *judged(lower, upper, rows), rows, seconds=seconds)


def fitted(system: str, name: str, rows: Split, folder: Path) -> DisjointRegressor:
    """Skerry's model for a split. It is kept in the results' folder, where `benchmarks.extremes` finds it too."""
    saved = folder / "models" / f"{system}-{Path(name).name}-{rows.seed}"
    if not saved.exists():
        model = DisjointRegressor(random_state=rows.seed, **SKERRY[system])
        model.fit(rows.train.X, rows.train.y, X_cal=rows.cal.X, y_cal=rows.cal.y).save(saved)
    return DisjointRegressor.load(saved)


def split_count(rows: int) -> int:
    return 5 if rows < 5000 else 2 if rows < 40_000 else 1


def run_skerry(system: str, model: DisjointRegressor, rows: Split, levels: list[float]) -> Iterator[Result]:
    medians = model.predict(rows.test.X)
    for level in dict.fromkeys(levels):
        sets = model.predict_sets(rows.test.X, level=level)
        covered = sets.contains(rows.test.y)
        more = {
            "pieces": sets.pieces.mean(),
            "worst_fifth": worst_fifth(covered, medians),
        }
        yield measured(system, level, covered, sets.width(), rows, **more)
    if system == "skerry" and rows.train.y.shape[1] > 1:
        from benchmarks.slides import alternatives

        for name, sets in alternatives(model, rows, levels[0]):
            yield measured(name, levels[0], sets.contains(rows.test.y), sets.width(), rows)


def run(system: str, name: str, rows: Split, folder: Path) -> Iterator[Result]:
    levels = [0.95, PAPER_LEVELS[name], 0.9] if name in PAPER_LEVELS else [0.9]
    if system in PEERS:
        yield from run_peer(system, rows, levels[0])
    elif system in SKERRY:
        yield from run_skerry(system, fitted(system, name, rows, folder), rows, levels)
    elif name in PAPER_LEVELS:
        from benchmarks.paper import systems

        for label, covered, width in systems(rows):
            yield measured(label, 0.95, covered, width, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--systems", nargs="+", choices=[*SKERRY, *PEERS, "paper"], default=["skerry", *PEERS])
    parser.add_argument("--sets", nargs="+", default=[*PAPER_LEVELS, *MULTI])
    parser.add_argument(
        "--splits", type=int, help="the paper has 20; by default 5, 2 from 5,000 rows and 1 from 40,000"
    )
    parser.add_argument("--results", type=Path, default=RESULTS)
    args = parser.parse_args()
    args.results.parent.mkdir(parents=True, exist_ok=True)
    args.results.touch()
    done = {tuple(json.loads(line)["run"]) for line in args.results.read_text().splitlines()}
    for name in args.sets:
        size = len(load(args.data, name)[0])
        for seed in range(args.splits or split_count(size)):
            for system in (s for s in args.systems if (s, name, seed) not in done):
                key = {"run": (system, name, seed), "set": name, "seed": seed}
                found = run(system, name, split(args.data, name, seed), args.results.parent)
                lines = "".join(json.dumps(key | result) + "\n" for result in found)
                with args.results.open("a") as results:
                    results.write(lines)
                print(lines, end="", flush=True)


if __name__ == "__main__":
    main()

"""Things that happen to a workspace, night by night, each with the sets that would be right."""

import argparse
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from skerry import Workspace

HISTORY_DAYS = 100
DAY_0 = pd.Timestamp("2026-01-01")  # of the records. Days are dealt out by their dates, so this fixes the split.


@dataclass(frozen=True)
class Situation:
    """y = slope · x + shift + noise. The changes hold for the records of the nights from `start` to before `end`."""

    nights: int
    labels: int = 100  # a night
    delay: int = 1
    history: int = 3000
    start: int = 3
    end: int | None = None
    shift: float = 0.0
    noise: float = 1.0
    slope: float = 5.0
    unit: float = 1.0  # what the labels are multiplied by when they are first sent
    corrected: int | None = None  # the night on which they are sent again, right
    segment: bool = False  # whether the changes are only those of a new segment, which has a third of the records
    silent_from: int | None = None  # the night from which no labels come
    days_apart: int = 1


SITUATIONS = {
    "late labels": Situation(nights=24, delay=14),
    "a shift": Situation(nights=20, shift=9),
    "more noise": Situation(nights=20, noise=3),
    "a shift and more noise": Situation(nights=20, shift=6, noise=2),
    "less noise": Situation(nights=20, noise=0.3),
    "one bad night": Situation(nights=10, end=4, shift=9),
    "a wrong unit": Situation(nights=16, end=12, unit=1000, corrected=13),
    "a new segment": Situation(nights=12, labels=150, noise=4, segment=True),
    "a new regime": Situation(nights=26, labels=30, history=10_000, slope=-5),
    "all missed when young": Situation(nights=4, labels=400, start=1, shift=20),
    "labels stop": Situation(nights=9, silent_from=5, days_apart=3),
}


def _records(situation: Situation, night: int, n: int, seed: int) -> pd.DataFrame:
    """With their true `mean` and `sigma`, and what their labels are `sent` as. Night 0 is the history."""
    rng = np.random.default_rng([seed, night])
    is_on = situation.start <= night < (situation.end or np.inf)
    shop = rng.choice(["north", "south", "new"][: 2 + (is_on and situation.segment)], n)
    changed = np.full(n, is_on) & ((shop == "new") | (not situation.segment))
    x = rng.uniform(-1, 1, n)
    mean = 20 + np.where(changed, situation.slope * x + situation.shift, 5 * x)
    sigma = np.where(changed, situation.noise, 1.0)
    y = mean + sigma * rng.normal(size=n)
    days = night * situation.days_apart if night else -rng.integers(0, HISTORY_DAYS, n)
    day = DAY_0 + pd.to_timedelta(days, "D")
    features = {"id": [f"{night}-{i}" for i in range(n)], "day": day, "shop": shop, "x": x}
    return pd.DataFrame(
        features | {"y": y, "mean": mean, "sigma": sigma, "sent": y * np.where(changed, situation.unit, 1)}
    )


def play(
    situation: Situation, folder: Path, *, level: float = 0.9, timed: bool = False, seed: int = 0, preset: str = "fast"
) -> Iterator[dict]:
    """Runs each night, and yields what it did, with how its sets stand against the truth."""
    workspace, first = Workspace(folder), datetime.now(UTC)
    columns = ["id", "x", *["day"] * timed, *["shop"] * situation.segment]
    options = {"time": "day" if timed else None, "segment": "shop" if situation.segment else None}
    history = _records(situation, 0, situation.history, seed)
    workspace.run(history[[*columns, "y"]], target="y", id="id", level=level, preset=preset, **options)
    nights = {}
    for night in range(1, situation.nights + 1):
        nights[night] = rows = _records(situation, night, situation.labels, seed)
        rows[columns].to_csv(folder / "inbox/records.csv", index=False)
        due = nights.get(night - situation.delay) if night < (situation.silent_from or np.inf) else None
        if due is not None:
            due[["id"]].assign(y=due["sent"]).to_csv(folder / "inbox/labels.csv", index=False)
        if night == situation.corrected:
            again = pd.concat([nights[earlier] for earlier in range(1, night - situation.delay + 1)])
            again[["id", "y"]].to_csv(folder / "inbox/mended.csv", index=False)
        done = workspace.nightly(first + timedelta(days=night * situation.days_apart))
        judged = rows[rows["shop"] == "new"] if situation.segment and night >= situation.start else rows
        yield {"night": night, "done": done} | _against_the_truth(workspace, judged, level)


def _against_the_truth(workspace: Workspace, rows: pd.DataFrame, level: float) -> dict[str, float]:
    pieces = workspace.sql("SELECT record_id AS id, lower, upper FROM intervals").merge(rows)
    lower, upper = ((pieces[end] - pieces["mean"]) / pieces["sigma"] for end in ("lower", "upper"))
    best = 2 * ndtri((1 + level) / 2)
    return {
        "coverage": (ndtr(upper) - ndtr(lower)).sum() / len(rows),
        "width": (upper - lower).sum() / len(rows) / best,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SITUATIONS))
    parser.add_argument("--level", type=float, default=0.9)
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for name in args.names:
        print(f"\n| {name} | Coverage | Width over the best | Verdict | Alarms | Trained |\n|---|---|---|---|---|---|")
        with tempfile.TemporaryDirectory() as folder:
            options = {"level": args.level, "timed": args.time, "seed": args.seed, "preset": args.preset}
            for night in play(SITUATIONS[name], Path(folder) / "workspace", **options):
                done = night["done"]
                alarms = ", ".join(f"{one.signal} ({one.action})" for one in done.watch.signals if one.alarm)
                trained = f"{done.trained.version.status}: {done.trained.version.reason}" if done.trained else ""
                figures = f"{night['coverage']:.3f} | {night['width']:.2f} | {done.verdict.verdict}"
                print(f"| {night['night']} | {figures} | {alarms} | {trained} |", flush=True)


if __name__ == "__main__":
    main()

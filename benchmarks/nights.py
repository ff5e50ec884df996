"""Tracking and its alarms in simulation, over levels, labels a night and delays."""

import argparse
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.worlds import Setting, World, changed, creeping, simulate, steady, weather

LEVELS, LABELS, DELAYS = (0.9, 0.99), (3, 30, 300), (1, 7, 21, 60)
SHIFTS = {
    "level + 9σ": (9, 1),
    "level + 1σ": (1, 1),
    "noise × 2": (0, 2),
    "noise × ½": (0, 0.5),
    "both, 3σ and × 3": (3, 3),
}
START, AFTER = 30, 20  # nights before a shift, and nights with its labels


def worst_month(nights: pd.DataFrame, policy: str) -> float:
    return nights[f"{policy} counted"].rolling(30).mean().min()


def no_drift(years: int) -> None:
    print("| Level | Labels | Width over frozen's, worst delay | Worst 30 days | Frozen's | Years with any alarm |")
    print("|---|---|---|---|---|---|")
    for level, labels in product(LEVELS, LABELS):
        figures = []
        for delay, year in product(DELAYS, range(years)):
            nights = simulate(steady, Setting(level, labels, delay), 365, seed=1000 * delay + year)
            widths = {policy: nights[f"{policy} width"].mean() for policy in ("nightly", "frozen")}
            months = {f"{policy} month": worst_month(nights, policy) for policy in widths}
            figures.append({"delay": delay, "alarm": (nights["alarm"] | nights["signal"]).any()} | widths | months)
        table = pd.DataFrame(figures)
        by_delay = table.groupby("delay").mean()
        width = (by_delay["nightly"] / by_delay["frozen"]).max()
        months = f"{table['nightly month'].mean():.1%} | {table['frozen month'].mean():.1%}"
        print(f"| {level} | {labels} | {width:.3f} | {months} | {table['alarm'].sum()} of {len(table)} |", flush=True)


def shifts(runs: int) -> None:
    print("\n| Level | Shift | Alarm by the second night | From the fourth: within 3 points | Widest | Widest ever |")
    print("|---|---|---|---|---|---|")
    for level, (name, (shift, noise)) in product(LEVELS, SHIFTS.items()):
        seen, near, widths, ever = [], [], [], []
        for labels, delay, run in product((100, 300), DELAYS, range(runs)):
            first = START + delay
            nights = simulate(
                changed(START, shift, noise), Setting(level, labels, delay), first + AFTER, 1000 * delay + run
            )
            seen.append((nights["alarm"] | nights["signal"])[first : first + 2].any())
            near.append(((nights["nightly true"][first + 3 :] - level).abs() <= 0.03).mean())
            widths.append(nights["nightly width"][first + 3 :].max())
            ever.append(nights["nightly width"].max())
        figures = f"{np.mean(near):.1%} of nights | {max(widths):.2f} | {max(ever):.2f}"
        print(f"| {level} | {name} | {sum(seen)} of {len(seen)} | {figures} |", flush=True)


def others(years: int) -> None:
    print("\n| World | Delay | Policy | Coverage | Worst 30 days | Width over the best |\n|---|---|---|---|---|---|")
    worlds: dict[str, World] = {"Weather": weather, "Creeping noise": creeping}
    for (name, world), delay in product(worlds.items(), (2, 21)):
        runs = [simulate(world, Setting(0.9, 120, delay), 365, seed) for seed in range(years)]
        for policy in ("nightly", "frozen"):
            each = [
                (one[f"{policy} true"].mean(), worst_month(one, policy), one[f"{policy} width"].mean()) for one in runs
            ]
            coverage, worst, width = np.mean(each, axis=0)
            print(f"| {name} | {delay} | {policy} | {coverage:.1%} | {worst:.1%} | {width:.2f} |", flush=True)


def main() -> None:
    parts = {"no-drift": (no_drift, 5), "shifts": (shifts, 2), "others": (others, 2)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--runs", type=int, help="for each setting")
    args = parser.parse_args()
    for name in args.parts:
        part, runs = parts[name]
        part(args.runs or runs)


if __name__ == "__main__":
    main()

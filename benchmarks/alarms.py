"""The coverage alarm in simulation: false alarms in drift-free years, and nights to catch a fall to 75%."""

import numpy as np
from scipy.special import ndtr, ndtri

from skerry.conformal.ranks import exact, rank
from skerry.monitoring.alarms import Cusums, tolerated

LEVEL = 0.9


def first_alarm(
    rng: np.random.Generator, labels: int, correlation: float, rows: int, miss: float | None = None
) -> float:
    """The night of one year's first alarm; infinite if there is none.

    Without `miss`, the true miss rate is drawn as a calibration on `rows` rows would leave it. One night's
    misses share a Gaussian factor with this `correlation`.
    """
    k = rank(rows, exact(LEVEL))
    miss = miss or 1 - rng.beta(k, rows + 1 - k)
    nightly = ndtr((ndtri(miss) + correlation**0.5 * rng.normal(size=365)) / (1 - correlation) ** 0.5)
    cusums, tolerance = Cusums(), tolerated(LEVEL, rows)
    for night, misses in enumerate(rng.binomial(labels, nightly).tolist(), start=1):
        if (cusums := cusums.after(misses, labels, tolerance)).statistic >= 1:
            return night
    return np.inf


def main() -> None:
    rng = np.random.default_rng(1)
    print("| Calibration rows | Correlation | Labels a night | Years with a false alarm | Median nights to catch 75% |")
    print("|---|---|---|---|---|")
    for rows in (300, 2000):
        for correlation in (0, 0.1, 0.3):
            for labels in (24, 200, 10_000):
                false = np.mean([first_alarm(rng, labels, correlation, rows) < np.inf for _ in range(1000)])
                caught = np.median([first_alarm(rng, labels, correlation, rows, miss=0.25) for _ in range(500)])
                print(f"| {rows:,} | {correlation} | {labels:,} | {false:.1%} | {caught:.0f} |")


if __name__ == "__main__":
    main()

"""The alarm on coverage, which stays quiet without cause."""

import math
from dataclasses import dataclass

from scipy.special import betaincinv

from skerry.conformal.ranks import exact, rank

BET_LIMIT = 8.5
RATIO_LIMIT = 9.0
"""With these limits, under 5% of the drift-free years in `benchmarks/alarms.py` have an alarm."""
LEAST_CORRELATION = 0.02
"""Caps a night's evidence at 50 independent rows, however many it has."""


def tolerated(level: float, calibration_rows: int) -> float:
    """The miss rate that a sound model may have: a quarter above α, or what a bad draw of calibration rows gives."""
    k = min(rank(calibration_rows, exact(level)), calibration_rows)
    unlucky = 1 - float(betaincinv(k, calibration_rows + 1 - k, 0.05))
    return min(max(1.25 * (1 - level), unlucky), 0.9)


@dataclass(frozen=True)
class Cusums:
    """Two running sums of evidence that the miss rate is above the tolerated one, one observation a night.

    `bet` is valid however a night's misses are correlated. `ratio` is quicker: it counts the night's effective
    rows, with a correlation learned from how much more than chance the rate jumps between nights.
    """

    bet: float = 0.0
    ratio: float = 0.0
    excess: float = 0.04  # over `variance`, the correlation. They start as a few nights' worth of 0.08.
    variance: float = 0.5
    last_rate: float = 0.0
    last_labels: int = 0

    def after(self, misses: float, labels: int, tolerance: float) -> "Cusums":
        rate, bad = misses / labels, min(2 * tolerance, (1 + tolerance) / 2)
        evidence = rate * math.log(bad / tolerance) + (1 - rate) * math.log((1 - bad) / (1 - tolerance))
        correlation = min(max(self.excess / self.variance, LEAST_CORRELATION), 1)
        bet = self.bet + math.log1p(0.5 * (rate / tolerance - 1))
        ratio = self.ratio + min(evidence * labels / (1 + (labels - 1) * correlation), 0.6 * RATIO_LIMIT)
        excess, variance = self.excess, self.variance
        if min(labels, self.last_labels) > 1:
            mean, chance = (rate + self.last_rate) / 2, (1 / labels + 1 / self.last_labels) / 2
            excess = 0.98 * excess + (rate - self.last_rate) ** 2 / 2 - mean * (1 - mean) * chance
            variance = 0.98 * variance + mean * (1 - mean) * (1 - chance) + 1e-6
        # The caps let an alarm clear soon after its cause does.
        sums = min(max(bet, 0), 1.5 * BET_LIMIT), min(max(ratio, 0), 1.5 * RATIO_LIMIT)
        return Cusums(*sums, excess, variance, rate, labels)

    @property
    def statistic(self) -> float:
        """1 at the alarm."""
        return max(self.bet / BET_LIMIT, self.ratio / RATIO_LIMIT)

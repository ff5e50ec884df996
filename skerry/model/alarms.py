"""Alarms that stay quiet without cause: one on coverage, one on each feature."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from skerry.model.calibration import exact, rank
from skerry.model.features import Feature, as_numbers

BET_LIMIT = 8.5
RATIO_LIMIT = 9.0
LEAST_CORRELATION = 0.02
"""Caps a night's evidence at 50 independent rows, however many it has."""
EFFECT = 0.2
"""The least distance between distributions that counts as drift: a Gaussian moved by half its σ."""
MIN_DRIFT_ROWS = 200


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


@dataclass(frozen=True)
class Profile:
    """One feature's distribution in training: the share of gaps, then of each bin or category."""

    feature: Feature
    edges: tuple[float, ...]
    shares: tuple[float, ...]
    rows: int

    @classmethod
    def fit(cls, feature: Feature, column: pd.Series) -> Self:
        edges: tuple[float, ...] = ()
        if feature.kind == "number":
            values = as_numbers(column, feature.name, "number")
            seen = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
            edges = tuple(np.unique(np.quantile(seen, np.linspace(0.05, 0.95, 19))).tolist())
        return cls(feature, edges, tuple(cls(feature, edges, (), 0)._shares(column).tolist()), len(column))

    def _shares(self, column: pd.Series) -> np.typing.NDArray[np.float64]:
        if self.feature.kind == "text":  # rare categories share one bin, so that sampling noise stays small
            codes = self.feature.codes(column)
            return np.bincount(np.minimum(codes, 11), minlength=12) / len(column)
        values = as_numbers(column, self.feature.name, "number")
        bins = np.where(np.isfinite(values), 1 + np.searchsorted(self.edges, values), 0)
        return np.bincount(bins, minlength=len(self.edges) + 2) / len(column)

    def distance(self, column: pd.Series) -> tuple[float, float]:
        """Kolmogorov's distance (total variation for text) from the training rows, and the alarm's threshold."""
        difference = self._shares(column) - self.shares
        far = np.abs(difference).sum() / 2 if self.feature.kind == "text" else np.abs(difference.cumsum()).max()
        return float(far), EFFECT + math.sqrt(1 / len(column) + 1 / self.rows)

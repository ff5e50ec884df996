"""How far new records' features are from the training rows'."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from skerry.density.columns import as_numbers
from skerry.density.features import Feature

EFFECT = 0.2
"""The least distance between distributions that counts as drift: a Gaussian moved by half its σ."""
MIN_DRIFT_ROWS = 200  # in fewer, sampling noise is over a third of that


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

"""What tracking does to a model's sets: it moves their centre, and multiplies their radius."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtri_exp

from skerry.arrays import Floats, Ints
from skerry.conformal.warps import Warp
from skerry.frames import as_codes

LEAST_RADIUS = 0.05  # of a set that holds only its row's best point, which no factor could widen otherwise


def radius_of(depth: Floats) -> Floats:
    """Where a Gaussian reaches this depth, in σ. Radii grow in proportion to the noise, and depths do not."""
    return np.asarray(-ndtri_exp(-depth - np.log(2)))


def set_radius(threshold: Floats) -> Floats:
    return np.maximum(radius_of(threshold), LEAST_RADIUS)


def depth_at(radius: Floats) -> Floats:
    """The inverse of `radius_of`."""
    return np.asarray(-log_ndtr(-radius) - np.log(2))


@dataclass(frozen=True)
class Correction:
    shift: Floats  # (T,), of the density, in standardised units
    factors: Floats  # (levels, T), on the calibrated radii
    warp: Warp | None = None  # after the calibrated one, where quantiles or chances are asked for

    def moved(self, thresholds: Floats) -> Floats:
        """(levels, ..., T) depths after the factors."""
        factors = np.expand_dims(self.factors, tuple(range(1, thresholds.ndim - 1)))
        return np.where(factors == 1, thresholds, depth_at(factors * set_radius(thresholds)))


@dataclass(frozen=True)
class Tracking:
    """A correction for each segment that has shown its own, and one for all other rows."""

    pooled: Correction
    segments: dict[str, Correction] = field(default_factory=dict)

    @property
    def corrections(self) -> list[Correction]:
        return [self.pooled, *self.segments.values()]

    def times(self, by_level: Floats) -> "Tracking":
        """With one more factor for each level."""
        pooled, *own = (replace(one, factors=one.factors * by_level[:, None]) for one in self.corrections)
        return Tracking(pooled, dict(zip(self.segments, own, strict=True)))

    def choose(self, segments: Any, n: int) -> Ints:
        """Which of the `corrections` each of n rows takes."""
        if segments is None or not self.segments:
            return np.zeros(n, np.int64)
        codes, names = as_codes(segments, n, "segments")
        return np.asarray(pd.Index(list(self.segments)).get_indexer(names)[codes] + 1)

"""Targets whose values are evenly spaced, such as half grades. Inside the model they are counted, as whole numbers."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from skerry.arrays import Floats

MOST_POINTS = 256  # beyond this the spacing is only the rounding of a measurement
FEWEST_POINTS = 3  # any two values are evenly spaced
LABELS_A_POINT = 3  # on average: with fewer, a gap that looks regular may only be a value not seen yet
WOBBLE = 0.025  # of the spacing: allows for single precision, and for a third that is written 0.33
DIGITS = 12  # significant: fewer than a double has, so that 3 × 0.1 comes out as 0.3


@dataclass(frozen=True)
class Lattice:
    """The values origin + k · spacing, for whole k."""

    origin: float
    spacing: float
    decimals: int
    slack: float  # how far labels stray from their points, with a margin; 0 if they are exact

    @classmethod
    def find(cls, y: Floats) -> Self | None:
        """None where the labels are not evenly spaced, and where they are simply whole numbers."""
        values = np.unique(y)
        if len(values) < FEWEST_POINTS or len(y) < LABELS_A_POINT * len(values):
            return None
        values = values[np.append(True, np.diff(values) > 1e-6 * np.ptp(values))]  # one spelling of each
        gaps = np.round(np.diff(values) / np.diff(values).min())
        if len(values) < FEWEST_POINTS or gaps.sum() >= MOST_POINTS or np.median(gaps) > 1.5:
            return None
        spacing = float(np.ptp(values) / gaps.sum())
        origin = float(values[0] - spacing * round(values[0] / spacing))
        decimals = DIGITS - math.ceil(math.log10(np.abs(values).max()))
        exact = cls(origin, spacing, decimals, 0.0)
        stray = float(np.abs(y - exact.value(np.round((y - origin) / spacing))).max())
        if stray > WOBBLE * spacing or (stray == 0 and spacing == 1 and origin == 0):
            return None
        return cls(origin, spacing, decimals, 2 * stray)

    def value(self, k: Floats) -> Floats:
        return np.round(self.origin + k * self.spacing, self.decimals) + 0.0  # adding 0.0 turns −0.0 into 0.0

    def count(self, y: Floats) -> Floats:
        """Each value's k. For a value that is off the lattice it is a fraction, however near it comes."""
        k = (y - self.origin) / self.spacing
        nearest = k.round()
        with np.errstate(invalid="ignore"):  # bounds may be infinite
            off = y - self.value(nearest)
            fraction = nearest + np.sign(off) * np.maximum(np.abs(k - nearest), 1e-6)
            return np.where(np.isinf(y) | (np.abs(off) <= self.slack), nearest, fraction)

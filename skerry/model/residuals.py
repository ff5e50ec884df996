"""Simultaneous intervals round anyone's predictions, from the same calibration as Skerry's own."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from skerry.choices import Method
from skerry.model import Floats, Ints
from skerry.model.calibration import Calibration, Tails, exact, needed
from skerry.model.sets import PredictionSets
from skerry.model.splits import hold_out

TAILS_SHARE = 0.25


@dataclass(frozen=True)
class Residuals:
    """The slides' score, |y − mean| / scale, calibrated."""

    names: tuple[str, ...]
    tails: Tails
    calibration: Calibration

    @classmethod
    def fit(
        cls,
        names: tuple[str, ...],
        scores: Floats,
        level: float,
        method: Method,
        groups: Ints | None,
        segments: tuple[Ints, tuple[str, ...]] | None,
        rng: np.random.Generator,
    ) -> Self:
        """Beta-Optim compares targets, so a share of the rows fixes their tails and is not calibrated on."""
        use, tails = np.ones(len(scores), bool), Tails.fit(np.zeros((1, len(names))))
        if method == "beta-optim" and len(names) > 1:
            use = hold_out(len(scores), groups, 1 - TAILS_SHARE, needed(exact(level)), rng)
            tails = Tails.fit(scores[~use])
        codes, labels = (None, ()) if segments is None else (segments[0][use], segments[1])
        calibration = Calibration(
            method, tails.depth(scores[use]), None if groups is None else groups[use], codes, labels
        )
        calibration.thresholds(level)
        return cls(names, tails, calibration)

    def sets(self, mean: Floats, scale: Floats, level: float, lines: Ints) -> PredictionSets:
        """A piece's probability is the share of calibration labels that its target's threshold holds."""
        depths, pooled = self.calibration.thresholds(level)
        seen = self.calibration.depths
        share = np.array([(seen <= at).sum(0) for at in depths]) / (~np.isnan(seen)).sum(0)
        radius = self.tails.score(depths)[lines] * scale * (1 + 1e-9)
        lower, upper = np.nextafter(mean - radius, -np.inf), np.nextafter(mean + radius, np.inf)
        whole, pieces = np.zeros(len(self.names), bool), np.ones(mean.shape, np.int64)
        flat = (lower.ravel(), upper.ravel(), share[lines].ravel())
        return PredictionSets(level, self.names, whole, pieces, *flat, np.zeros(len(mean)), pooled[lines])

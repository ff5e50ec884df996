"""The answer round anyone's predictions: one interval.

Round a mean, the score is the slides' |y − mean| / scale. Round two quantiles, each side has its own: how far the label
lies beyond that quantile.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from skerry.arrays import Bools, Floats, Ints
from skerry.conformal.answer import Cut
from skerry.conformal.calibration import Calibration
from skerry.conformal.predictor import in_values
from skerry.conformal.sets import Sets
from skerry.density.targets import Targets

SLACK = 1e-13
"""Of the largest score. It keeps a label that ties with the threshold, whose score has been to a depth and back."""


@dataclass(frozen=True)
class Residuals:
    targets: Targets
    ends: Floats  # (sides, n, T): a mean, or a lower and an upper quantile
    scale: Floats  # (n, T)
    seen: Floats | None = None  # the calibration rows' scores, which give the pieces' probabilities

    def calibration_scores(self, y: Floats) -> Floats:
        """(n, T), or (n, 2 T) with the lower sides first."""
        if len(self.ends) == 1:
            return np.asarray(np.abs(y - self.ends[0]) / self.scale)
        return np.hstack([(self.ends[0] - y) / self.scale, (y - self.ends[1]) / self.scale])

    def __getitem__(self, rows: Ints | Bools) -> "Residuals":
        return replace(self, ends=self.ends[:, rows], scale=self.scale[rows])

    def sets(self, cuts: Sequence[Cut]) -> list[Sets]:
        return [self._at(cut) for cut in cuts]

    def _at(self, cut: Cut) -> Sets:
        assert self.seen is not None
        scores = cut.scores + SLACK * np.nanmax(np.abs(self.seen), axis=0)
        margins = np.split(scores[cut.segment], len(self.ends), axis=1)
        lower, upper = self.ends[0] - margins[0] * self.scale, self.ends[-1] + margins[-1] * self.scale
        middle = (lower + upper) / 2  # where quantiles that were too far apart have been drawn past each other
        lower, upper = self._possible(
            np.nextafter(np.minimum(lower, middle), -np.inf), np.nextafter(np.maximum(upper, middle), np.inf)
        )
        in_counts = Sets(
            level=cut.level,
            targets=self.targets.names,
            spacing=self.targets.array("spacing"),
            pieces=np.ones(self.scale.shape, np.int64),
            lower=lower.ravel(),
            upper=upper.ravel(),
            probability=self._held(scores)[cut.segment].ravel(),
            novelty=np.zeros(len(self.scale)),
            pooled=cut.pooled,
        )
        return in_values(in_counts, self.targets)

    def _possible(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """In counts, without what no label can be. An interval with nothing left keeps its nearest value."""
        targets = self.targets
        lower, upper = targets.count(lower), targets.count(upper)
        nearest = ((lower + upper) / 2).round()
        whole = targets.array("whole") > 0
        lower = np.where(whole, np.minimum(np.ceil(lower), nearest), lower)
        upper = np.where(whole, np.maximum(np.floor(upper), nearest), upper)
        bounds = targets.array("lower"), targets.array("upper")
        return lower.clip(*bounds) + 0.0, upper.clip(*bounds) + 0.0

    def _held(self, thresholds: Floats) -> Floats:
        """(S + 1, T): the share of each target's calibration labels that each threshold holds."""
        assert self.seen is not None
        held = [np.all(np.split(self.seen <= own, len(self.ends), axis=1), axis=0).sum(0) for own in thresholds]
        return np.asarray(held / (~np.isnan(self.seen[:, : len(self.targets)])).sum(0))


@dataclass(frozen=True)
class Calibrated:
    """All that `BetaOptim` learns."""

    targets: Targets
    calibration: Calibration
    scores: Floats  # of the calibration rows
    is_scaled: bool

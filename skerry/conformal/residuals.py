"""The answer round anyone's predictions: one interval, scored by the slides' |y − mean| / scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skerry.arrays import Floats
from skerry.conformal.answer import Cut
from skerry.conformal.predictor import in_values
from skerry.conformal.sets import Sets
from skerry.density.targets import Targets

SLACK = 1 + 1e-9  # keeps a label that ties with the threshold, whose score has been to a depth and back


@dataclass(frozen=True)
class Residuals:
    targets: Targets
    mean: Floats  # (n, T)
    scale: Floats  # (n, T)
    seen: Floats | None = None  # the calibration rows' scores, which give the pieces' probabilities

    def calibration_scores(self, y: Floats) -> Floats:
        return np.abs(y - self.mean) / self.scale

    def sets(self, cuts: Sequence[Cut]) -> list[Sets]:
        return [self._at(cut) for cut in cuts]

    def _at(self, cut: Cut) -> Sets:
        radius = cut.scores[cut.segment] * self.scale * SLACK
        lower, upper = self._possible(
            np.nextafter(self.mean - radius, -np.inf), np.nextafter(self.mean + radius, np.inf)
        )
        in_counts = Sets(
            level=cut.level,
            targets=self.targets.names,
            spacing=self.targets.array("spacing"),
            pieces=np.ones(self.mean.shape, np.int64),
            lower=lower.ravel(),
            upper=upper.ravel(),
            probability=self._held(cut.scores * SLACK)[cut.segment].ravel(),
            novelty=np.zeros(len(self.mean)),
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
        held = np.array([(self.seen <= threshold).sum(0) for threshold in thresholds])
        return np.asarray(held / (~np.isnan(self.seen)).sum(0))

"""The answer round anyone's predictions: one interval, scored by the slides' |y − mean| / scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from skerry.arrays import Floats
from skerry.conformal.answer import Cut
from skerry.conformal.sets import Sets

SLACK = 1 + 1e-9  # keeps a label that ties with the threshold, whose score has been to a depth and back


@dataclass(frozen=True)
class Residuals:
    targets: tuple[str, ...]
    mean: Floats  # (n, T)
    scale: Floats  # (n, T)
    seen: Floats | None = None  # the calibration rows' scores, which give the pieces' probabilities

    def scores(self, y: Floats) -> Floats:
        return np.abs(y - self.mean) / self.scale

    def sets(self, cuts: Sequence[Cut]) -> list[Sets]:
        return [self._at(cut) for cut in cuts]

    def _at(self, cut: Cut) -> Sets:
        radius = cut.scores[cut.segment] * self.scale * SLACK
        return Sets(
            level=cut.level,
            targets=self.targets,
            whole=np.zeros(len(self.targets), bool),
            pieces=np.ones(self.mean.shape, np.int64),
            lower=np.nextafter(self.mean - radius, -np.inf).ravel(),
            upper=np.nextafter(self.mean + radius, np.inf).ravel(),
            probability=self._held(cut.scores * SLACK)[cut.segment].ravel(),
            novelty=np.zeros(len(self.mean)),
            pooled=cut.pooled,
        )

    def _held(self, thresholds: Floats) -> Floats:
        """(S + 1, T): the share of each target's calibration labels that each threshold holds."""
        assert self.seen is not None
        held = np.array([(self.seen <= threshold).sum(0) for threshold in thresholds])
        return np.asarray(held / (~np.isnan(self.seen)).sum(0))

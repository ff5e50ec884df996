"""Where each row of a table is cut: at its calibrated threshold, as tracking has moved it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from skerry.arrays import Floats, Ints
from skerry.conformal.answer import Cut
from skerry.conformal.calibration import Calibration
from skerry.conformal.passes import LONG
from skerry.conformal.probabilities import SUREST, Odds, recalibrated, totals
from skerry.conformal.ranks import typical
from skerry.conformal.sets import Sets
from skerry.density.compute import Compute
from skerry.monitoring.tracking import Tracking, depth_at, radius_of, set_radius

STEPS = 4  # of weight, for each doubling: rounding adds at most a fifth of one row to the calibration rows' weight
LIGHTEST = 1 / 16  # of a typical weight: all below it have nearly the same threshold


@dataclass(frozen=True)
class Limits:
    """Rows of one kind share their thresholds."""

    cuts: list[Cut]  # for each level, as calibration alone would have them
    depths: Floats  # (levels, kinds, T)
    which: Ints  # (n,), each row's kind
    odds: list[list[Odds]] | None  # by level and pattern of lost cells; None for a model of format 1
    pattern: Ints  # (n,)
    shift: Floats | None = None  # (n, T)
    untracked: Floats | None = None  # as `depths`, where tracking has moved those

    def weighed(self, calibration: Calibration, weight: Floats) -> "Limits":
        """For rows of these weights, in place of a typical one. Each is rounded up, so that kinds stay few."""
        levels = [cut.level for cut in self.cuts]
        lightest = LIGHTEST * typical(calibration.weights)
        step, steps = pd.factorize(np.ceil(STEPS * np.log2(weight.clip(min=lightest))))
        own = [replace(calibration, new_weight=2 ** (one / STEPS)).nested(levels) for one in steps.tolist()]
        more = np.reshape(own, (len(steps), *(usual := calibration.nested(levels)).shape)) - usual
        which, pairs = pd.factorize(self.which * len(steps) + step)
        kind, step = np.divmod(pairs, max(len(steps), 1))
        added = more[step, :, kind % usual.shape[1]].swapaxes(0, 1)
        return replace(self, depths=(self.depths[:, kind] + added).clip(0), which=which)

    def tracked(self, tracking: Tracking, segments: Any) -> "Limits":
        corrections = tracking.corrections
        chosen = tracking.choose(segments, len(self.which))
        which, pairs = pd.factorize(self.which * len(corrections) + chosen)
        kind, correction = np.divmod(pairs, len(corrections))
        untracked = self.depths[:, kind]
        depths = untracked.copy()
        for number in np.unique(correction):
            depths[:, correction == number] = corrections[number].moved(untracked[:, correction == number])
        return replace(
            self,
            cuts=[replace(cut, pooled=cut.pooled & (chosen == 0)) for cut in self.cuts],
            depths=depths,
            which=which,
            shift=np.array([one.shift for one in corrections])[chosen],
            untracked=untracked,
        )

    def as_cuts(self, calibration: Calibration) -> list[Cut]:
        scores = calibration.tails.score(calibration.nested([cut.level for cut in self.cuts], self.depths))
        return [replace(cut, scores=own, segment=self.which) for cut, own in zip(self.cuts, scores, strict=True)]

    def with_probabilities(self, by_level: list[Sets], compute: Compute) -> list[Sets]:
        """The sets, with probabilities in place of the density's masses."""
        return [self._with_probabilities(sets, level, compute) for level, sets in enumerate(by_level)]

    def _with_probabilities(self, sets: Sets, level: int, compute: Compute) -> Sets:
        if len(sets) <= LONG:
            return replace(sets, probability=self._probabilities(sets, level, slice(None)))
        probability, parts, first = np.empty_like(sets.probability), [], 0
        for rows in (slice(start, start + LONG) for start in range(0, len(sets), LONG)):
            parts.append((rows, slice(first, first := first + sets.pieces[rows].sum())))

        def fill(part: tuple[slice, slice]) -> None:
            rows, pieces = part
            masses = replace(sets, pieces=sets.pieces[rows], probability=sets.probability[pieces])
            probability[pieces] = self._probabilities(masses, level, rows)

        compute.map(fill, parts)
        return replace(sets, probability=probability)

    def _probabilities(self, sets: Sets, level: int, rows: slice) -> Floats:
        """For these rows' sets, of which only the counts and the masses are read."""
        if self.untracked is not None and not np.array_equal(self.untracked[level], self.depths[level]):
            before, after = set_radius(self.untracked[level]), set_radius(self.depths[level])
            sets = _as_sure_as_before(sets, before, after, self.which[rows])
        return (recalibrated(sets, self.odds[level], self.pattern[rows]) if self.odds else sets).probability


def _as_sure_as_before(sets: Sets, before: Floats, after: Floats, which: Ints) -> Sets:
    """A set that tracking has widened holds more of the density, but is no likelier to hold its label."""
    mass = totals(sets)
    radius = radius_of(-np.log1p(-mass.clip(SUREST, 1 - SUREST)))
    # Where the mass is all that there is, it no longer says how wide the set is.
    radius = np.where(mass < 1 - 10 * SUREST, radius, np.maximum(radius, after[which]))
    change = -np.expm1(-depth_at(radius * (before / after)[which])) / mass.clip(SUREST)
    return replace(sets, probability=sets.probability * np.repeat(change.ravel(), sets.pieces.ravel()))

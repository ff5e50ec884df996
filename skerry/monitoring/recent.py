"""What tracking knows of a model: how it does on recent rows that it did not train on."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from skerry.arrays import Floats, Ints

LEAST_COMPLETE = 0.1  # of the rows: with fewer fully labelled, each target is judged alone

Radii = Callable[[Ints, Floats], Floats]


@dataclass(frozen=True)
class Aim:
    """What the model's calibration rows gave at one level."""

    reach: Floats  # (rows, T): each label's radius over its set's, so above 1 for a miss
    joint: float | None  # the miss rate that was aimed at for all targets together, if there was one
    each: Floats  # (T,): the miss rate of each target alone
    is_curve: bool = False  # whether the targets are the steps of a forecast, which grow and shrink as one


@dataclass(frozen=True)
class Recent:
    """Oldest first."""

    turns: Floats  # (n,): the same for the rows of one night, and greater for later ones
    errors: Floats  # (n, T): the label less the density's mean, standardised; NaN for none, and at a pile
    spreads: Floats  # (n, T): the density's standard deviation
    limits: Floats  # (levels, n, T): the calibrated radii of the rows' sets
    radii: Radii
    """Of these rows' labels, once the density has moved by these shifts. NaN where no set could hold one."""
    aims: list[Aim]  # for each level
    weights: Floats  # (n,)
    segments: Ints  # (n,), positions in `segment_names`
    segment_names: tuple[str, ...] = ()
    given: Floats | None = None  # (n,), the user's part of the `weights`
    centred: Radii | None = None  # where `radii` are one-sided, two-sided ones to find the centre by
    ranks: Radii | None = None  # likewise, calibrated normal scores, where quantiles or chances are asked for

    def named_segments(self, rows: Ints) -> pd.Series | None:
        return pd.Series(np.array(self.segment_names, object)[self.segments[rows]]) if self.segment_names else None

    def reach(self, rows: Ints, shift: Floats) -> Floats:
        """(levels, rows, T): each label's radius over its set's."""
        radii = self.radii(rows, np.broadcast_to(shift, (len(rows), len(shift))))
        return np.asarray(radii / self.limits[:, rows])


def mostly_partial(values: Floats) -> bool:
    """Whether too few of these (n, T) rows are free of NaN to judge all targets together."""
    return bool((~np.isnan(values)).all(1).sum() < LEAST_COMPLETE * len(values))

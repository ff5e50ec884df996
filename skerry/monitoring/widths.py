"""Whether a batch's sets are far wider than usual. Each target is set against itself, so units never mix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from skerry.arrays import Floats
from skerry.monitoring.findings import Widening

FAR_WIDER = 3  # times the usual. Twice is what a hard season does.
CLEAR = 3  # standard errors: a batch of a few large series is wide by chance
USUAL_BATCHES = 30  # a month of nights, so sets that stay wide are the usual ones after a fortnight


@dataclass(frozen=True)
class Widths:
    """Sums over some sets' log widths. A set that is a pile alone has none."""

    sums: Floats  # (3, T): of their powers 0, 1 and 2

    @classmethod
    def of(cls, width: Floats) -> Self:
        logs = np.log(np.where(width > 0, width, 1))
        return cls(np.array([(width > 0).sum(0), logs.sum(0), (logs**2).sum(0)]))

    def __add__(self, other: "Widths") -> "Widths":
        return Widths(self.sums + other.sums)

    @property
    def means(self) -> Floats:
        return np.where(self.sums[0] > 0, self.sums[1] / self.sums[0].clip(1), np.nan)

    @property
    def variances(self) -> Floats:
        return np.asarray(np.nan_to_num(self.sums[2] / self.sums[0].clip(1) - self.means**2).clip(0))


def widening(
    batch: Widths, earlier: Sequence[Widths], calibrated: Widths | None, names: Sequence[str]
) -> Widening | None:
    """Against the `earlier` batches. The champion's `calibrated` sets show how much widths vary."""
    if not earlier:
        return None
    excess = batch.means - pd.DataFrame([one.means for one in earlier]).median().to_numpy()
    variance = np.maximum(batch.variances, (calibrated or earlier[-1]).variances)
    limits = np.log(FAR_WIDER) + CLEAR * np.sqrt(variance / batch.sums[0].clip(1))
    if np.isnan(excess).all():
        return None
    j = int(np.nanargmax(excess - limits))
    return Widening(names[j], float(np.exp(excess[j])), float(np.exp(limits[j])))

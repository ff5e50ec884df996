"""Skerry's own density: an ensemble of mixture density networks, on top of a trend and a baseline."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from scipy.special import stdtrit

from skerry.arrays import Bools, Floats
from skerry.density.baseline import Baseline, Forecasts, located
from skerry.density.compute import CPU
from skerry.density.encoding import FURTHEST, LOST_NOVELTY, Encoder, Inputs
from skerry.density.interface import Prediction
from skerry.density.network import Members, Output
from skerry.density.reading import Reading
from skerry.density.targets import Declared, Targets
from skerry.density.trend import Trend
from skerry.density.units import Units

MOST_NOVELTY = 10  # ranges beyond the training range: sets are by then too wide to mislead
STRANGENESS = (0.3, 6.0)
"""The least and most variance that a new category adds, in units of that between the known ones.

The least fills the gaps between their modes. The most is for two or three, which say next to nothing of another.
"""


@dataclass(frozen=True)
class Ensemble:
    """The mean of its members' densities."""

    encoder: Encoder
    targets: Targets
    members: Members
    twins: Members | None = None  # which answer for the rows that have lost cells; format 1 had none
    trend: Trend | None = None
    strangeness: Floats | None = None  # (features, T): the standardised variance that a new category adds
    baseline: Baseline | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.encoder.features)

    def read(self, table: pd.DataFrame) -> Reading:
        return self.encoder.read(table)

    def lifted(self, y: Floats, declared: Declared) -> "Ensemble":
        return replace(self, targets=self.targets.lifted(y, declared))

    def predict(self, reading: Reading, chunk: int, device: torch.device) -> Iterator[Prediction]:
        def tensor(array: np.ndarray, dtype: torch.dtype = torch.float32) -> torch.Tensor:
            return torch.tensor(array, dtype=dtype, device=device)

        members = self.members.to(device)
        twins = self.twins.to(device) if self.twins else None
        units = Units.of(self.targets, device)
        forecasts = self.baseline.of(reading, self.targets) if self.baseline else None
        inputs = self.encoder(reading)
        inputs = (forecasts.leaning(inputs, self.targets) if forecasts else inputs).to(device)
        novelty = self.encoder.novelty(reading, self.baseline.features if self.baseline else ())
        centres = located(reading, self.trend, forecasts)
        location = None if centres is None else tensor(centres, torch.float64)
        if self.trend and location is not None:
            stranded = _past_a_bound(units.shifted(location)) & (reading.values[self.trend.time] > self.trend.high)
            novelty.mark(stranded, self.trend.time)
        overall, cause = tensor(novelty.overall), tensor(novelty.cause, torch.int32)
        # Members can agree outside the training range by accident, so Gaussians widen there.
        beyond, trusts = novelty.in_numbers, inputs.lean
        if self.baseline and forecasts:
            beyond = np.maximum(beyond, forecasts.novelty.max(0))
            trusts = tensor(self.baseline.trusts(forecasts, beyond))
        if twins is None:  # networks that have never seen a lost cell can do no better
            beyond = np.maximum(beyond, LOST_NOVELTY * _any_lost(reading))
        widening = tensor(1 + 2 * beyond.clip(max=MOST_NOVELTY))
        added = self._added_variance(reading, forecasts)

        for start in range(0, max(len(inputs), 1), chunk):
            rows = slice(start, start + chunk)
            mixture, piles = averaged(members, twins, inputs[rows], widening[rows], trusts[:, rows])
            if added is not None:
                mixture = mixture.blurred(tensor(added[:, rows]).flatten())
            own_units = units if location is None else units.shifted(location[:, rows])
            yield Prediction(mixture, own_units, overall[rows], cause[rows], piles)

    def with_strangeness(self, sample: Reading) -> "Ensemble":
        """Measure how far each text column moves the mean on these rows, and so how far a new category may."""
        strangeness = np.zeros((len(self.encoder.features), len(self.targets)))
        usual, usual_share = self._means(sample)
        for j, feature in enumerate(self.encoder.features):
            if feature.kind == "text":
                without, share = self._means(sample.losing({j: np.ones(len(sample), bool)}))
                # Where a row is sure of a pile, its mixture was never trained, and may lie anywhere.
                moved = np.average((usual - without) ** 2, axis=1, weights=usual_share * share + 1e-30)
                strangeness[j] = moved * _beyond_the_known(len(feature.categories))
        return replace(self, strangeness=strangeness)

    @torch.no_grad()
    def _means(self, reading: Reading) -> tuple[Floats, Floats]:
        """(T, n) each: the mixtures' means, and their probabilities beside the piles'."""
        (prediction,) = self.predict(reading, len(reading), CPU)
        means = prediction.mixture.moments()[0]
        shares = torch.ones_like(means) if prediction.piles is None else prediction.piles[-1]
        return means.view(prediction.grid).double().numpy(), shares.view(prediction.grid).double().numpy()

    def _added_variance(self, reading: Reading, forecasts: Forecasts | None) -> Floats | None:
        """(T, n), standardised, for times and forecasts beyond the history, and new categories. None for none."""
        scale = self.targets.array("scale")[:, None]
        parts = [(forecasts.variance / scale**2).clip(max=FURTHEST**2)] if forecasts else []
        if self.trend:
            parts.append(self.trend.variance(reading) / scale**2)
        if self.strangeness is not None:
            parts += [np.outer(self.strangeness[j], cells) for j, cells in reading.unseen.items()]
        return np.sum(parts, axis=0) if any(part.any() for part in parts) else None


def averaged(
    members: Members, twins: Members | None, x: Inputs, widening: torch.Tensor, trusts: torch.Tensor
) -> Output:
    """The members' output, and their twins' for the rows that have lost cells."""
    lost = x.lost.any(0).nonzero()[:, 0]
    if twins is None or not len(lost):
        return members.averaged(x.unmarked(), widening, trusts)
    if len(lost) == len(x):
        return twins.averaged(x, widening, trusts)
    mixture, piles = members.averaged(x.unmarked(), widening, trusts)
    other_mixture, other_piles = twins.averaged(x[lost], widening[lost], trusts[:, lost])
    for whole, part in zip([*vars(mixture).values(), piles], [*vars(other_mixture).values(), other_piles], strict=True):
        if whole is not None and part is not None:
            whole.unflatten(1, (-1, len(x)))[..., lost] = part.unflatten(1, (-1, len(lost)))
    return mixture, piles


def _past_a_bound(units: Units) -> Bools:
    """The rows whose trend has run through a bound, by more than the labels' spread. Their sets can only hug it."""
    past = (units.standard(units.lower) > 1) | (units.standard(units.upper) < -1)
    return np.asarray(past.any(0).cpu().numpy())


def _any_lost(reading: Reading) -> Floats:
    return np.asarray(np.any([np.zeros(len(reading), bool), *reading.lost.values()], axis=0), float)


def _beyond_the_known(categories: int) -> float:
    """How much more a new category's effect varies than the known ones', by Student's 90% prediction interval."""
    k = max(categories, 2)
    variance = (k + 1) / (k - 1) * (stdtrit(k - 1, 0.95) / stdtrit(np.inf, 0.95)) ** 2
    return float(np.clip(variance - 1, *STRANGENESS))

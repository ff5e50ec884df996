"""Fits the targets' change of units: a bend for skewed labels, a trend, and then a centre and a scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from skerry.arrays import Floats
from skerry.density.baseline import Baseline, located
from skerry.density.compute import CPU
from skerry.density.encoding import Inputs
from skerry.density.examples import Labels
from skerry.density.features import Feature
from skerry.density.network import Members
from skerry.density.reading import Reading
from skerry.density.targets import Target, Targets
from skerry.density.training import WORST_LOSS, log_likelihood
from skerry.density.trend import Trend
from skerry.density.units import Units

LEAST_RATIO = 1.5  # between large and small labels; below it a logarithm is as good as straight
SKEWED = 3  # how much longer the upper tail is than the lower; five Gaussians fit less than this as it is
WIDE_RATIO = 20  # between large and small labels: noise in proportion to size then strains the networks' precision
VAST_RATIO = 200  # beyond which no milder bend can give the small labels sets of their own size
CLEAR_GAIN = 0.05  # nats: what two short trials of one setting differ by, and a bend has a long tail to pay for
DEEP = 0.25  # of a small label: a bend here is a logarithm for all that are not next to zero


@dataclass(frozen=True)
class Scaling:
    targets: Targets
    trend: Trend | None
    baseline: Baseline | None

    @classmethod
    def fit(
        cls,
        targets: Targets,
        bends: Floats,
        features: Sequence[Feature],
        reading: Reading,
        u: Floats,
        baseline: Baseline | None,
    ) -> Self:
        """For (n, T) counts, with these (T,) bends."""
        each = [replace(target, bend=float(bend)) for target, bend in zip(targets.each, bends, strict=True)]
        bent = np.column_stack([_bent(target, u[:, j]) for j, target in enumerate(each)])
        graded = np.array([bool(target.grades) for target in each])  # these have shown no trend
        forecasts, rest = None, bent
        if baseline:
            baseline = baseline.fitted(reading, Targets(tuple(each)), features, bent)
            forecasts = baseline.of(reading, Targets(tuple(each)))
            rest = bent - forecasts.location.T
        trend = Trend.fit(features, baseline.hidden(reading) if baseline else reading, np.where(graded, np.nan, rest))
        location = located(reading, trend, forecasts)
        location = np.zeros((len(each), 1)) if location is None else location
        standardised = Targets(tuple(one.standardised(bent[:, j], location[j]) for j, one in enumerate(each)))
        return cls(standardised, trend, baseline)

    def inputs(self, x: Inputs, reading: Reading) -> Inputs:
        return self.baseline.of(reading, self.targets).leaning(x, self.targets) if self.baseline else x

    def free_scales(self, reading: Reading, u: Floats) -> tuple[float, ...]:
        """With a baseline: how many times each target's labels spread further than their errors."""
        if self.baseline is None:
            return ()
        usual = self.baseline.trend.location(reading) if self.baseline.trend else np.zeros((len(self.targets), 1))
        alone = (one.standardised(_bent(one, u[:, j]), usual[j]) for j, one in enumerate(self.targets.each))
        ratios = np.array([one.scale for one in alone]) / self.targets.array("scale")
        return tuple(np.where([j is None for j in self.baseline.features], 1.0, ratios).tolist())

    def labels(self, reading: Reading, u: Floats) -> Labels:
        return Labels.of(u, self.targets, self._units(reading))

    @torch.no_grad()
    def losses(self, member: Members, x: Inputs, reading: Reading, u: Floats) -> Floats:
        """(T, n): a member's negative log-likelihoods in the targets' counts, which compare across bends."""
        units = self._units(reading)
        counts = torch.from_numpy(np.ascontiguousarray(u.T))
        ordinary = ~counts.isnan() & ~(counts == units.piles).any(0)
        likelihood = log_likelihood(*member(self.inputs(x, reading)), self.labels(reading, u))[0].clamp(min=-WORST_LOSS)
        log_slope = units.slope(units.standard(counts)).log().where(ordinary, 0)
        losses = (log_slope - likelihood).numpy()
        if self.trend:
            entropy = -(likelihood * ordinary).sum(1) / ordinary.sum(1).clamp(min=1)
            noise = (self.targets.array("scale") * entropy.exp().numpy()) ** 2 / (math.tau * math.e)  # as a Gaussian's
            losses += self.trend.forecast_loss(noise)[:, None]
        return np.asarray(losses)

    def _units(self, reading: Reading) -> Units:
        units = Units.of(self.targets, CPU)
        location = located(reading, self.trend, self.baseline.of(reading, self.targets) if self.baseline else None)
        return units if location is None else units.shifted(torch.from_numpy(location))


def bends_to_try(targets: Targets, u: Floats, *, has_time: bool) -> Floats:
    """(candidates, T): none, one that tames only the large labels, and a logarithm.

    They are for targets with a long tail, labels of very different sizes, or room for compound growth.
    """
    bends = np.zeros((3, len(targets)))
    for j, target in enumerate(targets.each):
        sizes = np.abs(_bent(target, u[:, j]))
        sizes = sizes[sizes > 0]
        if len(sizes) and not target.grades:
            least, small, middle, large = np.quantile(sizes, [0.01, 0.2, 0.5, 0.99])
            is_skewed = large - middle > SKEWED * (middle - least)
            if large > LEAST_RATIO * least and (is_skewed or large > WIDE_RATIO * small or has_time):
                deep = max(DEEP * least, float(target.whole))
                bends[1:, j] = deep if large > VAST_RATIO * small else middle, deep
    return bends if bends.any() else bends[:1]


def best_bends(candidates: Floats, losses: Floats) -> Floats:
    """From each candidate's (T, rows) losses. A stronger bend has to beat a milder one clearly."""
    targets = np.arange(candidates.shape[1])
    best = np.zeros(len(targets), int)
    for other in range(1, len(candidates)):
        gains = losses[best, targets] - losses[other]
        rows = max(gains.shape[1], 1)
        gain = gains.sum(1) / rows
        standard_error = np.sqrt(((gains - gain[:, None]) ** 2).sum(1)) / rows
        best[gain > CLEAR_GAIN + standard_error] = other
    return candidates[best, targets]


def _bent(target: Target, u: Floats) -> Floats:
    """With NaN at the piles, which the Gaussians never see."""
    return target.bent(np.where(np.isin(u, target.piles), np.nan, u))

"""Has the head shape a chunk's sets, in view of its targets' bends, counts, bounds and grades."""

import math

import torch
from torch import Tensor

from skerry.density.head import Head, Shape, Tilt, log_spread
from skerry.density.interface import Prediction
from skerry.density.mixture import Mixture
from skerry.density.targets import MAX_GRADES
from skerry.density.units import Units

TILT_COST = 3 / 8  # a Gaussian whose centre moves by s σ has exp(3 s² / 8) times its share of the Rényi spread,
MOST_COST = 1.0  # but a faint, wide one must not set the spread by itself
DEAREST = 1.0
"""How far a component's log slope counts as differing from its row's. Without a limit, a faint mode a thousand times
larger or smaller would decide the size of the whole set."""
GRADE_SCALE = 0.15  # reaches no neighbour at ordinary levels, yet gives a grade never seen a finite score
LEAST_GRADE_MASS = 1e-5  # keeps every grade's logarithm finite


def shaped(prediction: Prediction, head: Head) -> tuple[Shape, Tensor]:
    """The shape of the mixtures' sets, and each slot's log spread in counts."""
    units, grid = prediction.units, prediction.grid
    mixture, tilt = tilted(prediction)
    centre = mixture.mean
    if "whole" in units.kinds:
        centre = units.standard(units.nearest(centre.unflatten(1, grid))).float()
        # The density of a bin-wide blur is close to the bin's probability.
        mixture = mixture.blurred((units.whole / units.slope(centre)).float().square().flatten(1) / 12)
        centre = centre.flatten(1)
    elif "bounded" in units.kinds:
        lower, upper = (units.standard(bound).float() for bound in (units.lower, units.upper))
        centre = centre.unflatten(1, grid).clamp(lower, upper).flatten(1)
    shape, spread = head(mixture, centre, tilt)
    if tilt and head.adaptivity != 1:  # only a row's own spread cancels its slope
        shape.height.add_(tilt.log_mean_slope, alpha=head.adaptivity - 1)
        shape.opens.sub_(tilt.log_mean_slope, alpha=head.adaptivity - 1)
    if "graded" in units.kinds:
        _grade(shape, prediction, head.adaptivity)
    return shape, spread + tilt.log_mean_slope if tilt else spread


def tilted(prediction: Prediction) -> tuple[Mixture, Tilt | None]:
    """A mixture in standardised units whose level sets are those of the density in the targets' own.

    Width counts in the user's units, where a bent target's large values are dear. Dividing a Gaussian by the slope,
    which is about exponential, gives another Gaussian nearer to zero.
    """
    mixture, units, grid = prediction.mixture, prediction.units, prediction.grid
    if "bent" not in units.kinds:
        return mixture, None
    mean, sigma, log_weight = (part.unflatten(1, grid) for part in vars(mixture).values())
    bent = units.bent(mean)
    bent_sigma = sigma * units.scale.float()
    # In σ, and never past zero, where the slope is least.
    limit = bent.abs() / bent_sigma
    move = (bent_sigma * bent.tanh()).clamp_(-limit, limit)
    cost = move.square()
    log_slope = _log_cosh(bent.addcmul_(move, bent_sigma, value=-1))
    usual = (log_weight.exp() * log_slope).sum(0)
    log_slope = log_slope.clamp_(usual - DEAREST, usual + DEAREST)
    tilted_weight = log_weight - log_slope - 0.5 * cost
    total = tilted_weight.logsumexp(0)
    parts = mean.addcmul(move, sigma, value=-1), sigma, tilted_weight.sub_(total)
    at_centre = _log_cosh(units.bent(torch.zeros_like(total)))  # so that all targets' scores are alike in size
    log_mass = log_weight + TILT_COST * cost.clamp_(max=MOST_COST)
    tilt = Tilt(
        mass=log_mass.exp_().flatten(1),
        slope=log_slope.add_(total).clamp_(-30, 30).exp_().flatten(1),
        log_mean_slope=(-total - at_centre).flatten(),
    )
    return Mixture(*(part.flatten(1) for part in parts)), tilt


def _log_cosh(x: Tensor) -> Tensor:
    size = x.abs()
    return size + (-2 * size).clamp_(min=-40).exp_().log1p_() - math.log(2)


def _grade(shape: Shape, prediction: Prediction, adaptivity: float) -> None:
    """With few values there is nothing to approximate: each is a centre, as high as its log probability."""
    units: Units = prediction.units
    grid = prediction.grid
    slots = units.graded.expand(grid).flatten().nonzero()[:, 0]
    spacing = (1 / units.scale).float().expand(grid).flatten()[slots]
    grades = units.standard(units.grades).float().expand(MAX_GRADES, *grid).flatten(1)[:, slots]
    below = prediction.mixture[slots].cdf(torch.cat([grades[:1] - spacing / 2, grades + spacing / 2]))
    mass = below.diff(dim=0).clamp_(min=0).add_(LEAST_GRADE_MASS)
    height = mass.log() + adaptivity * log_spread(mass, mass)
    grade = torch.arange(len(shape.centre), device=slots.device).clamp(max=MAX_GRADES - 1)
    shape.centre[:, slots] = grades[grade]
    shape.height[:, slots] = height[grade]
    shape.opens[:, slots] = -height[grade]
    shape.below[:, slots] = shape.above[:, slots] = GRADE_SCALE * spacing

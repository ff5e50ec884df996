"""The DDD head: from a mixture to nested unions of intervals, at every level at once."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from skerry.density.adam import Adam
from skerry.density.mixture import LOG_ROOT_2PI, Mixture

HIDDEN = 12  # with these and its updates, the head comes within 3% of the exact level sets
FEATURES = 5
UPDATES = 250
BLURRED = 1 / 8  # of the slots that it trains on: enough to learn from, and too few to cost the others
SLIVER_MASS = 0.01  # a piece opens once it holds this much,
SLIVER_WIDTH = 0.04  # or spans this share of its row's spread, which lets faint modes in at high levels


@dataclass(frozen=True)
class Shape:
    """A parabola round each centre, (C, N). The set at threshold q is {y : score(y) ≤ q}, and the best point.

    score(y) = min over components of max(((y − centre) / scale±)² / 2 − height, opens)
    """

    centre: Tensor
    height: Tensor
    below: Tensor
    above: Tensor
    opens: Tensor  # the threshold from which a component gives an interval: −height, or later to avoid a sliver

    def best(self) -> Tensor:
        """(N,): the centre that opens first, which every set holds."""
        later = (self.opens - self.opens.amin(0)).detach().sign_()
        return torch.add(self.centre, later, alpha=-1e30).amax(0)

    def score(self, y: Tensor) -> Tensor:
        offset = y - self.centre
        return self._least(offset / torch.where(offset < 0, self.below, self.above))

    def reaches(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """The thresholds at which some interval first reaches down to y, and at which some reaches up to it."""
        offset = y - self.centre
        return self._least(offset.clamp(max=0) / self.below), self._least(offset.clamp(min=0) / self.above)

    def intervals(self, q: Tensor, softness: float = 0) -> tuple[Tensor, Tensor]:
        """Each component's interval at threshold q (N,). One that gives none shrinks to the best point.

        Training passes some `softness`, as the square root is infinitely steep where an interval opens.
        """
        room = (self.height + q).clamp(min=0)
        active = (q - self.opens).detach().sign_().clamp_(min=0)
        radius = (2 * room + softness).sqrt() * active
        centre = torch.lerp(self.best(), self.centre, active)
        return centre.addcmul(radius, self.below, value=-1), centre.addcmul(radius, self.above)

    def _least(self, radius: Tensor) -> Tensor:
        return (0.5 * radius.square() - self.height).maximum(self.opens).amin(0)


def union(lower: Tensor, upper: Tensor) -> tuple[Tensor, Tensor]:
    """Intervals (C, N) as C that do not overlap and cover the same points; differentiable.

    How many intervals cover a point depends only on how many have opened and closed before it, so the
    two kinds of bound can be sorted apart, and the paper's loop becomes one maximum.
    """
    lower, upper = _ascending(lower), _ascending(upper)
    return torch.cat([lower[:1], torch.maximum(lower[1:], upper[:-1])]), upper


def _ascending(bounds: Tensor) -> Tensor:
    if bounds.requires_grad or not bounds.is_cpu:
        return bounds.sort(0).values
    rows = bounds.T.contiguous()
    rows.numpy().sort()  # NumPy sorts short rows with SIMD, several times faster than torch
    return rows.T


def width_and_mass(mixture: Mixture, lower: Tensor, upper: Tensor) -> tuple[Tensor, Tensor]:
    """The total length and probability of each slot's union of intervals."""
    lower, upper = union(lower, upper)
    return (upper - lower).sum(0), (mixture.cdf(upper) - mixture.cdf(lower)).sum(0)


def log_spread(weight: Tensor, density: Tensor) -> Tensor:
    """A row's own width: the Rényi entropy of order 1/2, taken at the centres.

    Shannon's entropy would let one spike, such as a pile of zeros, shrink the rest of the row's set to nothing.
    """
    return 2 * (weight * density.rsqrt()).sum(0).log()


@dataclass(frozen=True)
class Tilt:
    """For a mixture that has been divided by a bend's slope, and so no longer shows where the mass is."""

    mass: Tensor  # (C, N), what each component counts for in the spread
    slope: Tensor  # (C, N) at each centre, relative to the slot's mean
    log_mean_slope: Tensor  # (N,)


@dataclass(frozen=True)
class Head:
    """One small network, shared by all components, that corrects (log density at the centre, σ, σ)."""

    weights: Tensor  # (1, P)
    adaptivity: float  # the power of its own spread that a row's width is divided by
    drops_slivers: bool = True

    def to(self, device: torch.device) -> "Head":
        return replace(self, weights=self.weights.to(device))

    def __call__(self, mixture: Mixture, centre: Tensor, tilt: "Tilt | None" = None) -> tuple[Shape, Tensor]:
        """The shape, and each slot's log spread."""
        weight, density = mixture.log_weight.exp(), mixture.density(centre)
        spread, height, log_sigma = log_spread(weight, density), density.log(), mixture.sigma.log()
        offset = centre - (weight * centre).sum(0)
        deviation = (weight * (offset.square() + mixture.sigma.square())).sum(0).rsqrt()
        # None of these changes when the target is shifted or scaled.
        features = [
            mixture.log_weight - log_sigma - height + LOG_ROOT_2PI,
            height + spread,
            log_sigma - spread + 1,
            offset * deviation,
            log_sigma + deviation.log(),
        ]
        inputs = torch.stack(features).clamp_(-8, 8).flatten(1)
        first, bias, second = self.weights.view(HIDDEN, -1).split([FEATURES, 1, 3], dim=1)
        hidden = torch.addmm(bias, first, inputs).relu_()
        lift, below, above = (second.T @ hidden).view(3, *centre.shape)
        below, above = ((side.clamp(max=3) + log_sigma).exp() for side in (below, above))
        if tilt:
            spread = log_spread(tilt.mass, density)
        height = height + lift + self.adaptivity * spread
        opens = -height
        if self.drops_slivers:
            least_width = density.reciprocal().clamp_(max=SLIVER_WIDTH / SLIVER_MASS * spread.exp())  # in SLIVER_MASS
            if tilt:
                least_width.div_(tilt.slope)
            opens = opens.addcmul_(least_width.div_(below + above), least_width, value=SLIVER_MASS**2 / 2)
        return Shape(centre, height, below, above, opens), spread


def fit_head(mixture: Mixture, adaptivity: float, generator: torch.Generator) -> Head:
    """Minimise t · width − mass over a range of multipliers t. The least is at {density ≥ t}.

    At threshold q, t is exp(−q) / spread^adaptivity. Each slot's loss is divided by t · spread, so that
    every level and every slot counts about equally.
    """
    first = 0.3 * torch.randn(HIDDEN, FEATURES + 1, generator=generator, dtype=torch.float32)
    weights = torch.cat([first, first.new_zeros(HIDDEN, 3)], dim=1).view(1, -1)
    head = Head(weights.requires_grad_(), adaptivity, drops_slivers=False)
    adam = Adam(head.weights, memory=0.95, rates=[0.02 * (1 - update / UPDATES) for update in range(UPDATES)])
    for _ in range(UPDATES):
        slots = mixture[torch.randint(mixture.mean.shape[1], (128,), generator=generator)]
        slots = _some_blurred(slots, generator)
        shape, spread = head(slots, slots.mean)
        # A Gaussian's set holds half of it at a depth of 0.2, and 99.99% at 7.5.
        depth = 0.2 + 7.3 * torch.rand(128, generator=generator, dtype=torch.float32) ** 2
        depth = (depth + (1 - adaptivity) * (spread.median() - spread)).clamp(0.2, 8)
        width, mass = width_and_mass(slots, *shape.intervals(depth + (1 - adaptivity) * spread, softness=0.02))
        adam.update((width / spread.exp() - mass * depth.exp()).mean())
    return Head(head.weights.detach(), adaptivity)


def _some_blurred(slots: Mixture, generator: torch.Generator) -> Mixture:
    """A row beyond the history, or of a new category, is blurred until its components merge.

    No training row looks like that, and a head that has never seen one may give it an empty set.
    """
    chosen, size = torch.rand(2, slots.mean.shape[1], generator=generator, dtype=torch.float32)
    own = log_spread(slots.log_weight.exp(), slots.density(slots.mean))
    log_sigma = own + 5 * size - 2  # from half of a Gaussian row's own σ to 80 times it
    return slots.blurred((chosen < BLURRED) * (2 * log_sigma).exp())

"""Mixtures of Gaussians."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)
ROUNDING = 3e-7  # float32's, with a margin
FURTHEST = 7.5  # times √2 σ: tails are cut off here, at 1e-26, before they turn into slow denormal numbers
NEWTON_ROUNDS = 12  # settle all but the few quantiles beside a spike,
HALVINGS = 50  # for which so many close any bracket


def take(tensor: Tensor, where: slice | Tensor) -> Tensor:
    """Along the last axis. `gather` is several times quicker there than indexing or `index_select`."""
    if isinstance(where, slice):
        return tensor[..., where]
    return tensor.gather(-1, where.expand(*tensor.shape[:-1], -1))


@dataclass(frozen=True)
class Mixture:
    """f(y) = Σ π N(y; μ, σ²), with components along the first axis and one mixture for each other index."""

    mean: Tensor
    sigma: Tensor
    log_weight: Tensor

    def __getitem__(self, slots: slice | Tensor) -> "Mixture":
        return Mixture(*(take(part, slots) for part in vars(self).values()))

    def blurred(self, variance: Tensor) -> "Mixture":
        return replace(self, sigma=(self.sigma.square() + variance).sqrt())

    def moved(self, shift: Tensor) -> "Mixture":
        return replace(self, mean=self.mean + shift)

    def moments(self) -> tuple[Tensor, Tensor]:
        """The mean and the standard deviation."""
        weight = self.log_weight.exp()
        mean = (weight * self.mean).sum(0)
        return mean, (weight * (self.sigma.square() + (self.mean - mean).square())).sum(0).sqrt()

    def log_density(self, y: Tensor) -> Tensor:
        z = (y - self.mean) / self.sigma
        return _log_sum(self.log_weight - self.sigma.log() - 0.5 * z.square()) - LOG_ROOT_2PI

    def log_bin(self, y: Tensor, half: Tensor) -> Tensor:
        """log P(y − half < Y < y + half), accurate far into either tail."""
        distance = (y - self.mean).abs()
        near = torch.special.log_ndtr((half - distance) / self.sigma)
        far = torch.special.log_ndtr((-half - distance) / self.sigma)
        return _log_sum(self.log_weight + near + (-(far - near).clamp(max=-1e-6).expm1()).log())

    def cdf(self, y: Tensor) -> Tensor:
        """P(Y ≤ y) for (C, N) mixtures at y (..., N)."""
        z = (y.unsqueeze(-2) - self.mean) * (math.sqrt(0.5) / self.sigma)
        return 0.5 + 0.5 * (z.erf() * self.log_weight.exp()).sum(-2)

    @torch.no_grad()
    def density(self, y: Tensor) -> Tensor:
        """f at several points y (points, N) of (C, N) mixtures. This is scoring's inner loop."""
        slope = (-0.5 / math.log(2)) / self.sigma.square()
        peak = (self.log_weight - self.sigma.log() - LOG_ROOT_2PI) / math.log(2)
        parts, group = [], 4 if y.is_cpu else len(y)  # a few points at a time stay in the cache
        for points in y[:, None].split(group):
            z = points - self.mean
            # The floor keeps clear of denormal numbers, which are many times slower.
            parts.append(torch.addcmul(peak, z.square_(), slope, out=z).clamp_(min=-80).exp2_().sum(1))
        return torch.cat(parts)

    def exact_cdf(self, y: Tensor) -> Tensor:
        """The same as `cdf`, but slower, in double precision, and accurate far into either tail."""
        z = (y.unsqueeze(-2) - self.mean) * (math.sqrt(0.5) / self.sigma)
        z, weight = z.clamp_(-FURTHEST, FURTHEST), self.log_weight.exp()
        above = z.erfc().mul_(weight).sum(-2).double()
        below = z.neg_().erfc_().mul_(weight).sum(-2).double()
        return below / (below + above)

    def quantile(self, share: Tensor | None, tolerance: float) -> Tensor:
        """(C, N) → (N,): the median, or the point with this `share` below it.

        Its smaller tail is right to within a `tolerance` of itself. Newton's method finds it, on that tail's
        logarithm and inside a shrinking bracket.
        """
        share = torch.full_like(self.mean[0], 0.5) if share is None else share
        side = torch.where(share > 0.5, -1, 1).to(self.mean.dtype)  # an upper tail is a lower one, mirrored
        tail = torch.minimum(share, 1 - share).to(self.mean.dtype)
        mean, weight, inverse = self.mean * side, self.log_weight.exp(), math.sqrt(0.5) / self.sigma
        score, centre = torch.special.ndtri(tail), (mean * weight).sum(0)
        spread = (mean - centre).square_().addcmul_(self.sigma, self.sigma).mul_(weight).sum(0).sqrt_()
        own = torch.addcmul(mean, self.sigma, score)  # each Gaussian's, among which it lies
        low, high, height = own.amin(0), own.amax(0), weight * inverse
        found = torch.addcmul(centre, spread, score).clamp_(low, high)
        y, slots = found.clone(), torch.arange(len(found), device=found.device)
        for number in range(NEWTON_ROUNDS + HALVINGS):
            z = (mean - y).mul_(inverse).clamp_(-FURTHEST, FURTHEST)
            twice = z.erfc().mul_(weight).sum(0)
            excess = (twice / (2 * tail)).log_()
            unsettled = (excess.abs() > tolerance) & (high - low > ROUNDING / 2 * (1 + y.abs()))
            if not (left := int(unsettled.sum())):
                break
            slope = z.square_().neg_().exp_().mul_(height).sum(0)
            low, high = torch.where(excess < 0, y, low), torch.where(excess > 0, y, high)
            newton = y.addcdiv(excess * twice, slope, value=-math.sqrt(math.pi) / 2)
            is_sound = (newton > low) & (newton < high) & (number < NEWTON_ROUNDS)
            y = torch.where(is_sound, newton, low.lerp(high, 0.5)).where(unsettled, y)
            found[slots] = y
            if 2 * left < len(slots):
                keep = unsettled.nonzero()[:, 0]
                mean, weight, inverse, height, y, low, high, tail, slots = (
                    take(part, keep) for part in (mean, weight, inverse, height, y, low, high, tail, slots)
                )
        return found * side

    def sample(self, generator: torch.Generator) -> Tensor:
        """One draw from each of (C, N) mixtures on the CPU."""
        chosen = torch.multinomial(self.log_weight.exp().T, 1, generator=generator).T
        noise = torch.randn(chosen.shape, generator=generator, dtype=torch.float32)
        return (self.mean.gather(0, chosen) + noise * self.sigma.gather(0, chosen))[0]


def _log_sum(terms: Tensor) -> Tensor:
    """logsumexp over components, with negligible terms cut off before their gradients turn denormal."""
    top = terms.detach().amax(0)
    return (terms - top).clamp(min=-25).exp().sum(0).log() + top

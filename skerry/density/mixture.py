"""Mixtures of Gaussians."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)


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

    def quantile(self, share: Tensor | None = None) -> Tensor:
        """(C, N) → (N,): the median, or the point with this `share` below it.

        It is found to within 0.1% of the mass by Newton's method, kept inside a shrinking bracket.
        """
        mean, weight, inverse = self.mean, self.log_weight.exp(), math.sqrt(0.5) / self.sigma
        reach = 0 if share is None else 4 * self.sigma  # a median lies between the means
        low, high, median = (mean - reach).amin(0), (mean + reach).amax(0), (mean * weight).sum(0)
        wanted = torch.zeros_like(median) if share is None else 2 * share - 1
        y, slots = median.clone(), torch.arange(len(median), device=median.device)
        for _ in range(30):
            z = (y - mean).mul_(inverse)
            excess = z.erf().mul_(weight).sum(0) - wanted  # both as 2 F − 1
            unsettled = excess.abs() > 2e-3
            if not (left := int(unsettled.sum())):
                break
            slope = z.square_().clamp_(max=40).neg_().exp_().mul_(weight).mul_(inverse).sum(0)
            low, high = torch.where(excess < 0, y, low), torch.where(excess > 0, y, high)
            newton = y.addcdiv(excess, slope, value=-math.sqrt(math.pi) / 2)
            y = torch.where((newton > low) & (newton < high), newton, low.lerp(high, 0.5)).where(unsettled, y)
            median[slots] = y
            if 3 * left < len(slots):
                keep = unsettled.nonzero()[:, 0]
                mean, weight, inverse, y, low, high, wanted, slots = (
                    take(part, keep) for part in (mean, weight, inverse, y, low, high, wanted, slots)
                )
        return median

    def sample(self, generator: torch.Generator) -> Tensor:
        """One draw from each of (C, N) mixtures on the CPU."""
        chosen = torch.multinomial(self.log_weight.exp().T, 1, generator=generator).T
        noise = torch.randn(chosen.shape, generator=generator, dtype=torch.float32)
        return (self.mean.gather(0, chosen) + noise * self.sigma.gather(0, chosen))[0]


def _log_sum(terms: Tensor) -> Tensor:
    """logsumexp over components, with negligible terms cut off before their gradients turn denormal."""
    top = terms.detach().amax(0)
    return (terms - top).clamp(min=-25).exp().sum(0).log() + top

"""Mixtures of Gaussians."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)


@dataclass(frozen=True)
class Mixture:
    """f(y) = Σ π N(y; μ, σ²), with components along the first axis and one mixture for each other index."""

    mean: Tensor
    sigma: Tensor
    log_weight: Tensor

    def __getitem__(self, cells: slice | Tensor) -> "Mixture":
        return Mixture(self.mean[..., cells], self.sigma[..., cells], self.log_weight[..., cells])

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
        z = (y[:, None] - self.mean).square_().mul_((-0.5 / math.log(2)) / self.sigma.square())
        # The floor keeps clear of denormal numbers, which are many times slower.
        peak = (self.log_weight - self.sigma.log() - LOG_ROOT_2PI) / math.log(2)
        return z.add_(peak).clamp_(min=-80).exp2_().sum(1)

    def median(self) -> Tensor:
        """Newton steps from the mean, kept inside a shrinking bracket. (C, N) → (N,)."""
        low, high = self.mean.amin(0), self.mean.amax(0)
        median = (self.mean * self.log_weight.exp()).sum(0)
        mixture, y, open_ = self, median.clone(), torch.arange(len(median), device=median.device)
        for step in range(40):
            excess = mixture.cdf(y) - 0.5
            left = (excess.abs() > 2e-4).nonzero()[:, 0]
            if len(left) == 0:
                break
            if step > 1:  # most cells are done after two steps, so go on with the others alone
                mixture = mixture[left]
                y, excess, low, high, open_ = (part[left] for part in (y, excess, low, high, open_))
            low, high = torch.where(excess < 0, y, low), torch.where(excess > 0, y, high)
            newton = y - excess / mixture.density(y[None])[0]
            y = torch.where((newton >= low) & (newton <= high), newton, (low + high) / 2)
            median[open_] = y
        return median

    def sample(self, generator: torch.Generator) -> Tensor:
        """One draw from each of (C, N) mixtures on the CPU."""
        chosen = torch.multinomial(self.log_weight.exp().T, 1, generator=generator).T
        noise = torch.randn(chosen.shape, generator=generator)
        return (self.mean.gather(0, chosen) + noise * self.sigma.gather(0, chosen))[0]


def _log_sum(terms: Tensor) -> Tensor:
    """logsumexp over components, with negligible terms cut off before their gradients turn denormal."""
    top = terms.detach().amax(0)
    return (terms - top).clamp(min=-25).exp().sum(0).log() + top

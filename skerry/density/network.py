"""Mixture density networks, any number of them evaluated as one batched model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from skerry.density.compute import CPU_SLOTS
from skerry.density.encoding import Inputs
from skerry.density.mixture import Mixture, take

MIN_SIGMA = 2e-4  # a thousand times float32's rounding of a standardised label
NEVER = -30.0  # a logit that no training could reach
Output = tuple[Mixture, Tensor | None]
"""Mixtures and, if any target has piles, how the probability is shared between those and the mixtures."""


@dataclass(frozen=True)
class Style:
    """The settings in which members may differ."""

    frequency: float = 1.0  # the highest initial frequency of the embeddings
    whitening: float = 0.0  # the gain on the whitened inputs
    repeats: float = 0.0  # the gain on the embeddings of recurring values
    decay: float = 0.01
    dropout: float = 0.0
    noise: float = 0.0  # on the standardised numbers
    follows: float = 1.0  # 0 for a member that is free of the baseline


@dataclass(frozen=True)
class Architecture:
    """The shape of one member. Its parameters are one flat vector, so a group of members is an (M, P) matrix."""

    numbers: int
    whitened: int
    plain: int
    texts: int
    repeats: int
    vocabulary: int
    targets: int
    hidden: tuple[int, ...]
    waves: int  # learned sines for each number
    embedding: int  # dimensions that each number and each category is mapped to
    gaussians: int
    losable: int = 0  # features whose cells it knows as lost
    piles: tuple[int, ...] = ()  # for each target, how many point masses it has
    forecasts: tuple[int, ...] = ()  # which of the numbers are baselines
    free_scales: tuple[float, ...] = ()  # with those: each target's spread, in units of its error's

    @property
    def most_piles(self) -> int:
        return max(self.piles, default=0)

    def shapes(self) -> list[tuple[int, ...]]:
        waves = (self.numbers, self.waves, 1)
        shapes = [waves, waves, (self.numbers, self.embedding, self.waves), (self.embedding, self.vocabulary)]
        inputs = self.numbers + self.whitened + self.plain + (self.numbers + self.texts + self.repeats) * self.embedding
        sizes = [inputs, *self.hidden, (3 * self.gaussians + self.most_piles) * self.targets]
        for before, after in pairwise(sizes):
            shapes += [(after, before), (after, 1)]
        return [*shapes, (self.hidden[0], self.losable)]

    def initial(self, style: Style, generator: torch.Generator) -> Tensor:
        """One member's starting parameters, (P,)."""
        frequency, phase, projection, categories, *layers, lost = (
            torch.rand(shape, generator=generator, dtype=torch.float32) * 2 - 1 for shape in self.shapes()
        )
        frequency = 2 * math.pi * style.frequency * 80 ** (-frequency.abs())
        for weight, bias in zip(layers[::2], layers[1::2], strict=True):
            weight /= math.sqrt(max(weight.shape[1], 1))
            bias /= math.sqrt(max(weight.shape[1], 1))
        layers[-2] *= 0.3
        parts = [frequency, math.pi * phase, projection / math.sqrt(self.waves), 0 * categories, *layers, 0 * lost]
        return torch.cat([part.flatten() for part in parts])

    def decayed(self) -> Tensor:
        """(P,): 1 for the parameters that weight decay applies to, which frequencies and biases are not."""
        return torch.cat([torch.full((math.prod(shape),), shape[-1] > 1) for shape in self.shapes()]).float()


@dataclass(frozen=True)
class Members:
    """A group of networks."""

    architecture: Architecture
    weights: Tensor  # (M, P)
    gains: Tensor  # (M, 3), the styles' `whitening`, `repeats` and `follows`; format 1 had the first two
    temperature: Tensor  # (M, T), added to log σ

    def __len__(self) -> int:
        return len(self.weights)

    @classmethod
    def join(cls, groups: Sequence["Members"]) -> "Members":
        parts = zip(*(group.tensors().values() for group in groups), strict=True)
        return cls(groups[0].architecture, *map(torch.cat, parts))

    def __getitem__(self, members: slice) -> "Members":
        return Members(self.architecture, *(part[members] for part in self.tensors().values()))

    def tensors(self) -> dict[str, Tensor]:
        return {"weights": self.weights, "gains": self.gains, "temperature": self.temperature}

    def to(self, device: torch.device) -> "Members":
        return Members(self.architecture, *(part.to(device) for part in self.tensors().values()))

    def __call__(self, x: Inputs, keep: Tensor | None = None, jitter: Tensor | None = None) -> Output:
        """Each member's own mixture (K, M, T, n), and the log probabilities (A + 1, M, T, n) of its piles and of that.

        In training, `keep` (layers, M, hidden, n) is a dropout mask and `jitter` (M, F, n) is noise on the numbers.
        """
        parameters = self._parameters()
        return self._output(parameters, self._hidden(parameters, x, keep, jitter), x.lean)

    def averaged(self, x: Inputs, widening: Tensor, trusts: Tensor) -> Output:
        """The mean of the members' densities (C, N), and of their probabilities (A + 1, N).

        `widening` (n,) is on σ. With a baseline, `trusts` (T, n) is the share of the members that follow it.
        """
        parameters, shape = self._parameters(), self.architecture
        # On a CPU, as many rows at a time as keep the widest layer in the cache.
        rows = 64 * max(1, 2**10 // max(shape.numbers * shape.waves, 128)) if widening.is_cpu else max(len(x), 1)
        rows *= max(1, len(x) // CPU_SLOTS)  # a longer chunk is meant for longer operations, not for more of them
        hidden = [self._hidden(parameters, x[at : at + rows]) for at in range(0, max(len(x), 1), rows)]
        each, log_shares = self._output(parameters, torch.cat(hidden, dim=2), x.lean)
        log_part = self._log_parts(trusts) if shape.forecasts else -math.log(len(self))
        if log_shares is None:
            log_weight, shares = each.log_weight + log_part, None
        else:  # a member counts in the mixture as far as it expects no pile
            log_shares = log_shares + log_part
            log_weight = each.log_weight + log_shares[-1].log_softmax(0)
            shares = log_shares.exp().sum(1).flatten(1)
        parts = each.mean, each.sigma * widening, log_weight
        return Mixture(*(part.flatten(0, 1).flatten(1) for part in parts)), shares

    def _log_parts(self, trusts: Tensor) -> Tensor:
        """(M, T, n): each member's part in the mean."""
        follows = self.gains[:, 2, None, None]
        parts = torch.where(follows > 0, trusts / follows.sum(), (1 - trusts) / (1 - follows).sum())
        return parts.log().clamp(min=NEVER).log_softmax(0)

    def _parameters(self) -> list[Tensor]:
        shapes = self.architecture.shapes()
        parts = self.weights.split([math.prod(shape) for shape in shapes], dim=1)
        return [part.view(len(self), *shape) for part, shape in zip(parts, shapes, strict=True)]

    def _hidden(
        self, parameters: list[Tensor], x: Inputs, keep: Tensor | None = None, jitter: Tensor | None = None
    ) -> Tensor:
        """The last hidden layer, (M, hidden, n)."""
        shape, m, n = self.architecture, len(self), len(x)
        frequency, phase, projection, categories, *layers, lost = parameters
        numbers = x.numbers.expand(m, -1, -1) if jitter is None else x.numbers + jitter
        if shape.forecasts:
            marks = tuple(j in shape.forecasts for j in range(shape.numbers))
            is_forecast = _constant(marks, torch.bool, numbers.device)
            numbers = numbers * self.gains[:, 2, None, None].where(is_forecast, 1)
        waves = (frequency * numbers[:, :, None]).add_(phase).sin_()
        whitening, repeats = self.gains.T[:2, :, None, None]
        inputs = [
            (projection @ waves).view(m, shape.numbers * shape.embedding, n),
            take(categories, x.codes.flatten().long()).view(m, shape.embedding * shape.texts, n),
            take(categories, x.repeats.flatten().long()).view(m, shape.embedding * shape.repeats, n) * repeats,
            numbers,
            x.whitened * whitening,
            x.plain.expand(m, -1, -1),
        ]
        h = torch.cat(inputs, dim=1)
        for depth in range(len(shape.hidden)):
            h = torch.baddbmm(layers[2 * depth + 1], layers[2 * depth], h)
            if depth == 0 and len(x.lost):
                h = h + lost @ x.lost.float()
            h = F.silu(h, inplace=True)
            if keep is not None:
                h = h * keep[depth]
        return h

    def _output(self, parameters: list[Tensor], hidden: Tensor, lean: Tensor) -> Output:
        shape = self.architecture
        *_, weight, bias, _ = parameters
        out = torch.baddbmm(bias, weight, hidden).unflatten(1, (3 * shape.gaussians + shape.most_piles, shape.targets))
        out = out.transpose(0, 1).contiguous()
        mean, spread, logit, pile_logit = out.split([shape.gaussians] * 3 + [shape.most_piles])
        start = torch.linspace(-1, 1, shape.gaussians, dtype=out.dtype, device=out.device).view(-1, 1, 1, 1)
        sigma = (spread.clamp(-12, 6) + (self.temperature[:, :, None] - 0.5)).exp() + MIN_SIGMA
        mixture = Mixture(mean + start, sigma, logit.log_softmax(0))
        if shape.free_scales:  # a free member, and any for a row with no forecast, answers for the label itself
            is_free = (self.gains[:, 2, None, None] == 0) | lean.isnan()
            scale = torch.where(is_free, _constant(shape.free_scales, lean.dtype, lean.device), 1)
            mixture = Mixture(mixture.mean * scale - is_free * lean.nan_to_num(), sigma * scale, mixture.log_weight)
        if not shape.most_piles:
            return mixture, None
        number = torch.arange(shape.most_piles, device=out.device).view(-1, 1, 1, 1)
        pile_logit = pile_logit.masked_fill(number >= _constant(shape.piles, torch.int64, out.device), NEVER)
        return mixture, torch.cat([pile_logit, torch.zeros_like(logit[:1])]).log_softmax(0)


@cache
@torch.inference_mode(False)  # or else one that scoring made could not be trained with
def _constant(values: tuple[float, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """As a column. It is sent to a GPU only once, as a replayed step can send nothing."""
    return torch.tensor(values, dtype=dtype, device=device)[:, None]

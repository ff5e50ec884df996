"""Mixture density networks, any number of them evaluated as one batched model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from skerry.density.features import Inputs
from skerry.density.mixture import Mixture, take

MIN_SIGMA = 2e-4


@dataclass(frozen=True)
class Style:
    """The settings in which members may differ."""

    frequency: float = 1.0  # the highest initial frequency of the embeddings
    whitening: float = 0.0  # the gain on the whitened inputs
    repeats: float = 0.0  # the gain on the embeddings of recurring values
    decay: float = 0.01
    dropout: float = 0.0
    noise: float = 0.0  # on the standardised numbers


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

    def shapes(self) -> list[tuple[int, ...]]:
        waves = (self.numbers, self.waves, 1)
        shapes = [waves, waves, (self.numbers, self.embedding, self.waves), (self.embedding, self.vocabulary)]
        inputs = self.numbers + self.whitened + self.plain + (self.numbers + self.texts + self.repeats) * self.embedding
        sizes = [inputs, *self.hidden, 3 * self.gaussians * self.targets]
        for before, after in pairwise(sizes):
            shapes += [(after, before), (after, 1)]
        return shapes

    def initial(self, style: Style, generator: torch.Generator) -> Tensor:
        """One member's starting parameters, (P,)."""
        frequency, phase, projection, categories, *layers = (
            torch.rand(shape, generator=generator) * 2 - 1 for shape in self.shapes()
        )
        frequency = 2 * math.pi * style.frequency * 80 ** (-frequency.abs())
        for weight, bias in zip(layers[::2], layers[1::2], strict=True):
            weight /= math.sqrt(max(weight.shape[1], 1))
            bias /= math.sqrt(max(weight.shape[1], 1))
        layers[-2] *= 0.3
        parts = [frequency, math.pi * phase, projection / math.sqrt(self.waves), 0 * categories, *layers]
        return torch.cat([part.flatten() for part in parts])

    def decayed(self) -> Tensor:
        """(P,): 1 for the parameters that weight decay applies to, which frequencies and biases are not."""
        return torch.cat([torch.full((math.prod(shape),), float(shape[-1] > 1)) for shape in self.shapes()])


@dataclass(frozen=True)
class Members:
    """A group of networks."""

    architecture: Architecture
    weights: Tensor  # (M, P)
    gains: Tensor  # (M, 2), the styles' `whitening` and `repeats`
    temperature: Tensor  # (M, T), added to log σ

    def __len__(self) -> int:
        return len(self.weights)

    @classmethod
    def join(cls, groups: Sequence["Members"]) -> "Members":
        parts = zip(*(group.tensors().values() for group in groups), strict=True)
        return cls(groups[0].architecture, *map(torch.cat, parts))

    def tensors(self) -> dict[str, Tensor]:
        return {"weights": self.weights, "gains": self.gains, "temperature": self.temperature}

    def to(self, device: torch.device) -> "Members":
        return Members(self.architecture, *(part.to(device) for part in self.tensors().values()))

    def __call__(self, x: Inputs, keep: Tensor | None = None, jitter: Tensor | None = None) -> Mixture:
        """Each member's own mixture, (K, M, T, n).

        In training, `keep` (layers, M, hidden, n) is a dropout mask and `jitter` (M, F, n) is noise on the numbers.
        """
        parameters = self._parameters()
        return self._mixture(parameters, self._hidden(parameters, x, keep, jitter))

    def averaged(self, x: Inputs) -> Mixture:
        """The mean of the members' densities, (C, N). Rows outside the training range get wider Gaussians."""
        parameters, shape = self._parameters(), self.architecture
        # On a CPU, as many rows at a time as keep the widest layer in the cache.
        rows = 64 * max(1, 2**10 // max(shape.numbers * shape.waves, 128)) if x.novelty.is_cpu else max(len(x), 1)
        hidden = [self._hidden(parameters, x[at : at + rows]) for at in range(0, max(len(x), 1), rows)]
        each = self._mixture(parameters, torch.cat(hidden, dim=2))
        parts = each.mean, each.sigma * (1 + 2 * x.novelty.clamp(max=10)), each.log_weight - math.log(len(self))
        return Mixture(*(part.flatten(0, 1).flatten(1) for part in parts))

    def _parameters(self) -> list[Tensor]:
        shapes = self.architecture.shapes()
        parts = self.weights.split([math.prod(shape) for shape in shapes], dim=1)
        return [part.view(len(self), *shape) for part, shape in zip(parts, shapes, strict=True)]

    def _hidden(
        self, parameters: list[Tensor], x: Inputs, keep: Tensor | None = None, jitter: Tensor | None = None
    ) -> Tensor:
        """The last hidden layer, (M, hidden, n)."""
        shape, m, n = self.architecture, len(self), len(x)
        frequency, phase, projection, categories, *layers = parameters
        numbers = x.numbers.expand(m, -1, -1) if jitter is None else x.numbers + jitter
        waves = (frequency * numbers[:, :, None]).add_(phase).sin_()
        whitening, repeats = self.gains.T[:, :, None, None]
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
            h = F.silu(torch.baddbmm(layers[2 * depth + 1], layers[2 * depth], h), inplace=True)
            if keep is not None:
                h = h * keep[depth]
        return h

    def _mixture(self, parameters: list[Tensor], hidden: Tensor) -> Mixture:
        shape = self.architecture
        out = torch.baddbmm(parameters[-1], parameters[-2], hidden).unflatten(1, (3, shape.gaussians, shape.targets))
        mean, spread, logit = out.permute(1, 2, 0, 3, 4).contiguous()
        start = torch.linspace(-1, 1, shape.gaussians, device=out.device).view(-1, 1, 1, 1)
        sigma = (spread.clamp(-12, 6) + (self.temperature[:, :, None] - 0.5)).exp() + MIN_SIGMA
        return Mixture(mean + start, sigma, logit.log_softmax(0))

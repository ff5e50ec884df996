"""Trains a group of members as one batched model."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import torch
from torch import Tensor

from skerry.density.adam import Adam
from skerry.density.compute import stop_if_abandoned
from skerry.density.features import Inputs
from skerry.density.mixture import Mixture, take
from skerry.density.network import Architecture, Members, Style
from skerry.density.splits import FOLDS

CHECKS = 20  # times that a member is judged on its fold: often enough to stop well, at little cost
TEMPERATURES = torch.tensor([-0.2, 0.0, 0.15, 0.3, 0.5, 0.75, 1.0, 1.4])


@dataclass(frozen=True)
class Schedule:
    updates: int
    batch: int
    rate: float
    seed: int


@dataclass(frozen=True)
class Member:
    number: int
    style: Style
    folds: tuple[int, ...]  # which it is judged on, and does not train on


@dataclass(frozen=True)
class Examples:
    """Encoded training rows."""

    x: Inputs
    y: Tensor  # (T, n), NaN where a label is missing
    half_bins: Tensor  # (T,)
    fold: Tensor  # (n,), from 0 to FOLDS − 1, or FOLDS for rows that every member trains on

    def to(self, device: torch.device) -> "Examples":
        return Examples(*(part.to(device) for part in vars(self).values()))

    def tensors(self) -> dict[str, Tensor]:
        return vars(self.x) | {"y": self.y, "half_bins": self.half_bins, "fold": self.fold}

    @classmethod
    def from_tensors(cls, y: Tensor, half_bins: Tensor, fold: Tensor, **x: Tensor) -> "Examples":
        return cls(Inputs(**x), y, half_bins, fold)


@dataclass(frozen=True)
class Checkpoint:
    """Each member as it was when it did best."""

    members: Members
    loss: Tensor  # (M,), each member's on its own folds


def log_likelihood(mixture: Mixture, y: Tensor, half_bins: Tensor) -> Tensor:
    """(M, T, n) for mixtures (K, M, T, n): a bin's probability for whole numbers, and 0 for a missing label."""
    known, y, binned = ~y.isnan(), y.nan_to_num(), half_bins[:, None] > 0
    if not binned.any():
        return mixture.log_density(y) * known
    bins = mixture.log_bin(y, half_bins[:, None].clamp(min=0.005))
    return (bins if binned.all() else torch.where(binned, bins, mixture.log_density(y))) * known


def train(
    examples: Examples,
    architecture: Architecture,
    schedule: Schedule,
    members: Sequence[Member],
    advance: Callable[[float], None] = lambda _: None,
) -> Checkpoint:
    """Train members by maximum likelihood, each stopping early on its own fold.

    A member's start depends on the seed and its number, and the batches on the seed alone, so grouping
    changes only the rounding. `advance` is told of each member's updates as they are done.
    """
    device = examples.y.device
    starts = [
        architecture.initial(member.style, torch.Generator().manual_seed(1000 * schedule.seed + member.number + 1))
        for member in members
    ]
    weights = torch.stack(starts).to(device).requires_grad_()
    held_out = torch.tensor([[f in member.folds for f in range(FOLDS + 1)] for member in members], device=device)
    whitening, repeats, decay, dropout, noise = (
        torch.tensor([getattr(member.style, name) for member in members], device=device)
        for name in ("whitening", "repeats", "decay", "dropout", "noise")
    )
    decay = decay[:, None] * architecture.decayed().to(device)
    gains = torch.stack([whitening, repeats], dim=1).float()
    temperature = weights.new_zeros(len(members), architecture.targets)
    live = Members(architecture, weights, gains, temperature)
    average = replace(live, weights=weights.detach().clone())
    kept = Members(architecture, average.weights.clone(), gains, temperature.clone())
    best = Checkpoint(kept, weights.new_full((len(members),), math.inf))
    adam = Adam(weights, memory=0.98)

    # Windows on one long draw cost far less than a new draw at each update.
    generator, long = torch.Generator().manual_seed(schedule.seed), 16 * schedule.batch
    uniform = torch.rand(len(architecture.hidden), 1, architecture.hidden[0], long, generator=generator)
    keep = (uniform.to(device) >= dropout[:, None, None]) / (1 - dropout[:, None, None])
    jitter = torch.randn(architecture.numbers, long, generator=generator).to(device) * noise[:, None, None]
    windows = torch.randint(long - schedule.batch, (schedule.updates,), generator=generator).tolist()
    dropping = bool(dropout.any())

    for update, rows in enumerate(_batches(len(examples.x), schedule, generator, device), start=1):
        stop_if_abandoned()
        window = slice(windows[update - 1], windows[update - 1] + len(rows))
        mixture = live(examples.x[rows], keep[..., window] if dropping else None, jitter[..., window])
        likelihood = log_likelihood(mixture, take(examples.y, rows), examples.half_bins).mean(1)
        loss = -likelihood.masked_fill(held_out[:, examples.fold[rows]], 0).sum() / len(rows)
        progress = update / schedule.updates
        adam.update(loss, schedule.rate * min(progress / 0.03, (1 - progress) / 0.97 + 0.002), decay)
        with torch.no_grad():
            average.weights.lerp_(weights, max(1 / update, min(1, 50 / schedule.updates)))
            if update * CHECKS % schedule.updates < CHECKS:
                _keep_better(best, average, examples, held_out)
                advance(len(members) * schedule.updates / CHECKS)
    return Checkpoint(best.members.to(torch.device("cpu")), best.loss.cpu())


def _batches(n: int, schedule: Schedule, generator: torch.Generator, device: torch.device) -> Iterator[Tensor]:
    epochs = (torch.randperm(n, generator=generator).to(device) for _ in range(schedule.updates))
    batches = (rows for order in epochs for rows in order.tensor_split(math.ceil(n / schedule.batch)))
    return islice(batches, schedule.updates)


def _keep_better(best: Checkpoint, members: Members, examples: Examples, held_out: Tensor) -> None:
    """Update `best` for the members that now do better on their folds.

    Each is judged at its best temperature: a network grows overconfident before its means stop improving,
    and overconfidence is cheap to undo. Only the worse half of its losses count: width is decided there,
    while the better half rewards spikes on tied labels.
    """
    for i, folds in enumerate(held_out):
        rows = folds[examples.fold].nonzero()[:, 0]
        one = Members(members.architecture, *(part[i : i + 1] for part in members.tensors().values()))
        mixture, temperatures = one(examples.x[rows]), TEMPERATURES.to(rows.device)
        mixture = replace(mixture, sigma=mixture.sigma * temperatures.exp()[:, None, None])
        likelihood = log_likelihood(mixture, examples.y[:, rows], examples.half_bins)
        losses = -likelihood.clamp(min=-12)  # (temperatures, T, rows)
        chosen = losses.sum(2).argmin(0)
        losses = losses[chosen, torch.arange(len(chosen), device=rows.device)]
        loss = losses.topk(math.ceil(len(rows) / 2)).values.mean().nan_to_num()
        if loss <= best.loss[i]:
            best.loss[i] = loss
            best.members.weights[i] = one.weights[0]
            best.members.temperature[i] = temperatures[chosen]

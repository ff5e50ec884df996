"""Trains a group of members as one batched model."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import torch
from torch import Tensor

from skerry.density.adam import Adam
from skerry.density.compute import CPU, stop_if_abandoned
from skerry.density.examples import FINEST_BIN, Examples, Labels
from skerry.density.mixture import Mixture, take
from skerry.density.network import Architecture, Members, Style
from skerry.density.replay import replaying
from skerry.density.splits import FOLDS

CHECKS = 20  # times that a member is judged on its fold: often enough to stop well, at little cost
TEMPERATURES = torch.tensor([-0.2, 0.0, 0.15, 0.3, 0.5, 0.75, 1.0, 1.4], dtype=torch.float32)
"""Added to log σ. Networks are far more often overconfident than timid."""
WORST_LOSS = 12  # nats: one wild label must not decide when to stop


@dataclass(frozen=True)
class Schedule:
    updates: int
    batch: int
    rate: float
    seed: int

    def rates(self) -> list[float]:
        """For each update. They rise over the first 3%, and then fall to almost nothing."""
        progress = (update / self.updates for update in range(1, self.updates + 1))
        return [self.rate * min(done / 0.03, (1 - done) / 0.97 + 0.002) for done in progress]


@dataclass(frozen=True)
class Member:
    number: int
    style: Style
    folds: tuple[int, ...]  # which it is judged on, and does not train on


@dataclass(frozen=True)
class Checkpoint:
    """Each member as it was when it did best."""

    members: Members
    loss: Tensor  # (M,), each member's on its own folds


def log_likelihood(mixture: Mixture, log_shares: Tensor | None, labels: Labels) -> Tensor:
    """(M, T, n) for mixtures (K, M, T, n), and 0 for a missing label.

    A counted label has its bin's mean density, and one at a pile has the pile's probability.
    """
    y = labels.y.nan_to_num()
    if not len(labels.half_bins):
        likelihood = mixture.log_density(y)
    else:
        binned, half = labels.half_bins > 0, labels.half_bins.clamp(min=FINEST_BIN)
        likelihood = mixture.log_bin(y, half) - (2 * half).log()
        if not (binned.is_cpu and binned.all()):  # a GPU would take longer to say
            likelihood = torch.where(binned, likelihood, mixture.log_density(y))
    if log_shares is not None:
        own_share = log_shares.gather(0, labels.pile.long().expand(1, log_shares.shape[1], -1, -1))[0]
        likelihood = own_share + likelihood * (labels.pile == len(log_shares) - 1)
    return likelihood * ~labels.y.isnan()


def train(
    examples: Examples,
    architecture: Architecture,
    schedule: Schedule,
    members: Sequence[Member],
    advance: Callable[[float], None] = lambda _: None,
    start: Tensor | None = None,
) -> Checkpoint:
    """Train members by maximum likelihood, each stopping early on its own fold.

    Unless (M, P) weights are given to `start` from, a member's start depends on the seed and its number. The
    batches depend on the seed alone, so grouping changes only the rounding. `advance` is told of the updates done.
    """
    device = examples.fold.device
    starts = [
        architecture.initial(member.style, torch.Generator().manual_seed(1000 * schedule.seed + member.number + 1))
        for member in members
    ]
    weights = (torch.stack(starts) if start is None else start).to(device, copy=True).requires_grad_()
    held_out = torch.tensor([[f in member.folds for f in range(FOLDS + 1)] for member in members], device=device)
    whitening, repeats, follows, decay, dropout, noise = (
        torch.tensor([getattr(member.style, name) for member in members], dtype=torch.float32, device=device)
        for name in ("whitening", "repeats", "follows", "decay", "dropout", "noise")
    )
    decay = decay[:, None] * architecture.decayed().to(device)
    gains = torch.stack([whitening, repeats, follows], dim=1)
    temperature = weights.new_zeros(len(members), architecture.targets)
    live = Members(architecture, weights, gains, temperature)
    average = replace(live, weights=weights.detach().clone())
    kept = Members(architecture, average.weights.clone(), gains, temperature.clone())
    best = Checkpoint(kept, weights.new_full((len(members),), math.inf))
    adam = Adam(weights, memory=0.98, rates=schedule.rates())
    pulls = weights.new_tensor([max(1 / t, min(1, 50 / schedule.updates)) for t in range(1, schedule.updates + 1)])

    # Windows on one long draw cost far less than a new draw at each update.
    generator, long = torch.Generator().manual_seed(schedule.seed), 16 * schedule.batch
    uniform = torch.rand(
        len(architecture.hidden), 1, architecture.hidden[0], long, generator=generator, dtype=torch.float32
    )
    keep = (uniform.to(device) >= dropout[:, None, None]) / (1 - dropout[:, None, None])
    jitter = (
        torch.randn(architecture.numbers, long, generator=generator, dtype=torch.float32).to(device)
        * noise[:, None, None]
    )
    windows = torch.randint(long - schedule.batch, (schedule.updates,), generator=generator).to(device)
    dropping = bool(dropout.any())

    def step(rows: Tensor, first: Tensor, pull: Tensor) -> None:
        window = first + torch.arange(len(rows), device=device)
        output = live(examples.x[rows], take(keep, window) if dropping else None, take(jitter, window))
        likelihood = log_likelihood(*output, examples.labels[rows]).mean(1) * examples.weight[rows]
        loss = -likelihood.masked_fill(held_out[:, examples.fold[rows]], 0).sum() / len(rows)
        adam.update(loss, decay)
        average.weights.lerp_(weights.detach(), pull)

    with replaying(step, device) as replay:
        batches = _batches(len(examples.x), schedule, generator, device)
        for update, inputs in enumerate(zip(batches, windows, pulls, strict=True), start=1):
            stop_if_abandoned()
            replay(*inputs)
            if update * CHECKS % schedule.updates < CHECKS:
                _keep_better(best, average, examples, held_out)
                advance(len(members) * schedule.updates / CHECKS)
    return Checkpoint(best.members.to(CPU), best.loss.cpu())


def _batches(n: int, schedule: Schedule, generator: torch.Generator, device: torch.device) -> Iterator[Tensor]:
    passes = (torch.randperm(n, generator=generator).to(device) for _ in range(schedule.updates))
    batches = (rows for order in passes for rows in order.tensor_split(math.ceil(n / schedule.batch)))
    return islice(batches, schedule.updates)


@torch.no_grad()
def _keep_better(best: Checkpoint, members: Members, examples: Examples, held_out: Tensor) -> None:
    """Update `best` for the members that now do better on their folds.

    Each is judged at its best temperature: a network grows overconfident before its means stop improving,
    and overconfidence is cheap to undo. Only the worse half of its losses count: width is decided there,
    while the better half rewards spikes on tied labels.
    """
    for i, folds in enumerate(held_out):
        rows = folds[examples.fold].nonzero()[:, 0]
        one = members[i : i + 1]
        mixture, log_shares = one(examples.x[rows])
        temperatures = TEMPERATURES.to(rows.device)
        mixture = replace(mixture, sigma=mixture.sigma * temperatures.exp()[:, None, None])
        likelihood = log_likelihood(mixture, log_shares, examples.labels[rows])
        losses = -likelihood.clamp(min=-WORST_LOSS)  # (temperatures, T, rows)
        weight = examples.weight[rows]
        chosen = (losses * weight).sum(2).argmin(0)
        losses = losses[chosen, torch.arange(len(chosen), device=rows.device)]
        worse, places = losses.topk(math.ceil(len(rows) / 2))
        loss = ((worse * weight[places]).mean() / weight[places].mean()).nan_to_num()
        if loss <= best.loss[i]:
            best.loss[i] = loss
            best.members.weights[i] = one.weights[0]
            best.members.temperature[i] = temperatures[chosen]

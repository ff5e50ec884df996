"""Skerry's own density, an ensemble of mixture density networks, and how it is made.

prepare → choose_groups → train_group, for each group side by side → assemble
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from skerry.arrays import Floats, Ints
from skerry.choices import Preset
from skerry.density.compute import Compute
from skerry.density.features import Encoder
from skerry.density.interface import Prediction
from skerry.density.network import Architecture, Members, Style
from skerry.density.presets import RECIPES
from skerry.density.splits import FOLDS, folds
from skerry.density.targets import Bounds, Targets
from skerry.density.training import Examples, Member, Schedule, train
from skerry.density.units import Units
from skerry.errors import Refusal

Group = tuple[Member, ...]
"""Members that train as one batched model."""

MIN_ROWS = 5  # fewer leave no row to train on beside a fold
CLOSE = 0.05  # nats, or about 5% of width
TRIAL_FOLDS = (7, 8, 9)  # three are less noisy than one
TRIAL_SHARE = 5  # a trial has a fifth of the updates,
TRIAL_UPDATES = 100  # or this many, below which all styles look alike
FOLD_LABELS = 2000  # enough to tell when to stop; more would only be lost to training
FOLD_ROWS = 200  # with many targets, whose labels are not independent
FURTHEST = 1e4  # standardised labels beyond this would overflow float32 when squared over a small σ


@dataclass(frozen=True)
class Ensemble:
    """The mean of its members' densities."""

    encoder: Encoder
    targets: Targets
    members: Members

    def predict(self, table: pd.DataFrame, chunk: int, device: torch.device) -> Iterator[Prediction]:
        members = self.members.to(device)
        units = Units.of(self.targets, device)
        inputs = self.encoder(table).to(device)
        for start in range(0, max(len(inputs), 1), chunk):
            x = inputs[start : start + chunk]
            yield Prediction(members.averaged(x), units, x.novelty)


@dataclass(frozen=True)
class Plan:
    """All that is settled before training."""

    encoder: Encoder
    targets: Targets
    architecture: Architecture
    schedule: Schedule
    preset: Preset

    def assemble(self, groups: Sequence[Members]) -> Ensemble:
        return Ensemble(self.encoder, self.targets, Members.join(groups))


def check_training_rows(count: int) -> None:
    if count < MIN_ROWS:
        raise Refusal(f"Training needs at least {MIN_ROWS} labelled rows, and has {count} sample(s). Add more.")


def prepare(
    table: pd.DataFrame,
    y: Floats,
    names: Sequence[str],
    *,
    clusters: Ints | None,
    bounds: Mapping[str, Bounds],
    preset: Preset,
    seed: int,
) -> tuple[Plan, Examples]:
    """Fit the encodings to rows that each have a label, and encode them."""
    check_training_rows(len(y))
    encoder = Encoder.fit(table)
    targets = Targets.fit(names, y, bounds)
    x = encoder(table)
    z = targets.standardise(y).clamp(-FURTHEST, FURTHEST).float()
    fold_rows = max(FOLD_ROWS, FOLD_LABELS // len(names))
    fold = folds(len(y), clusters, fold_rows, np.random.default_rng(seed))

    recipe = RECIPES[preset]
    architecture = recipe.architecture(x, encoder.vocabulary, len(names))
    schedule = recipe.schedule(len(y), len(names), seed)
    plan = Plan(encoder, targets, architecture, schedule, preset)
    return plan, Examples(x, z, targets.half_bins(), torch.from_numpy(fold))


def choose_groups(plan: Plan, examples: Examples, compute: Compute) -> list[Group]:
    """The members to train, in the groups that they train in."""
    styles = _best_styles(plan, examples, compute)
    members = [
        Member(number, styles[number % len(styles)], folds=(number % FOLDS,))
        for number in range(RECIPES[plan.preset].members)
    ]
    return _grouped(plan, members, compute)


def train_group(
    plan: Plan,
    examples: Examples,
    group: Group,
    compute: Compute,
    advance: Callable[[float], None] = lambda _: None,
) -> Members:
    """Train one group, on one core or on the GPU."""

    def work(group: Group) -> Members:
        return train(examples.to(compute.device), plan.architecture, plan.schedule, group, advance).members

    return compute.map(work, [group])[0]


def _best_styles(plan: Plan, examples: Examples, compute: Compute) -> list[Style]:
    """The style that does best in a short trial, and the second if it is close.

    The trial is noisy, and unlike members average well.
    """
    styles = list(RECIPES[plan.preset].styles)
    if len(styles) == 1:
        return styles
    full = plan.schedule.updates
    trial = replace(plan.schedule, updates=max(full // TRIAL_SHARE, min(full, TRIAL_UPDATES)))
    on_device = examples.to(compute.device)
    groups = _grouped(plan, [Member(0, style, TRIAL_FOLDS) for style in styles], compute)
    losses = torch.cat(compute.map(lambda group: train(on_device, plan.architecture, trial, group).loss, groups))
    return [styles[i] for i in losses.argsort()[:2] if losses[i] <= losses.min() + CLOSE]


def _grouped(plan: Plan, members: Sequence[Member], compute: Compute) -> list[Group]:
    """A GPU takes all members as one group. On a CPU the groups are the same on any number of cores.

    Training magnifies rounding, and rounding depends on what a member is grouped with.
    """
    size = RECIPES[plan.preset].together if compute.device.type == "cpu" else len(members)
    return [tuple(members[start : start + size]) for start in range(0, len(members), size)]

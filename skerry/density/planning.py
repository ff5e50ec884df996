"""From training rows to trained members.

prepare → choose_groups → train_group, for each group side by side → Plan.assemble
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from skerry.arrays import Floats, Ints
from skerry.choices import Preset
from skerry.density.baseline import Baseline, Named, columns_of
from skerry.density.compute import Compute
from skerry.density.encoding import Encoder
from skerry.density.ensemble import Ensemble
from skerry.density.examples import Examples, Lessons, blanked_copies
from skerry.density.network import Architecture, Members, Style
from skerry.density.presets import RECIPES, SHARP
from skerry.density.scaling import Scaling, bends_to_try, best_bends
from skerry.density.splits import FOLDS, folds
from skerry.density.targets import Declared, Targets
from skerry.density.training import Member, Schedule, train
from skerry.density.trend import Trend
from skerry.errors import Refusal

Group = tuple[Member, ...]
"""Members that train as one batched model."""

MIN_ROWS = 5  # fewer leave no row to train on beside a fold
CLOSE = 0.05  # nats, or about 5% of width
TRIAL_FOLDS = (7, 8, 9)  # three are less noisy than one
TRIAL_SHARE = 5  # a trial has a fifth of the updates,
TRIAL_UPDATES = 100  # or this many, below which all styles look alike
BEND_UPDATES = 400  # with fewer, a bend wins only because it is quicker to learn
TWINS_RATE = 0.5  # of the learning rate, so that they keep what their members have learned
FOLD_LABELS = 2000  # enough to tell when to stop; more would only be lost to training
FOLD_ROWS = 200  # with many targets, whose labels are not independent


@dataclass(frozen=True)
class Trained:
    """A group's members, and their twins, which have gone on to train on rows that have lost cells.

    Such rows in the members' own training made all other sets 3 to 5% wider.
    """

    members: Members
    twins: Members
    loss: Tensor  # (M,), each member's on its own fold


@dataclass(frozen=True)
class Training:
    """What networks need to train, whatever density they are for."""

    architecture: Architecture
    schedule: Schedule
    preset: Preset

    @property
    def styles(self) -> list[Style]:
        """Those that need no trial, if any."""
        return []

    @property
    def kinds(self) -> tuple[int, ...]:
        """Of member, by their style's `follows`."""
        return (1,)

    @property
    def twins_schedule(self) -> Schedule:
        return replace(_trial(self.schedule), rate=TWINS_RATE * self.schedule.rate)

    @property
    def updates(self) -> int:
        """For each member, with its twin."""
        return self.schedule.updates + self.twins_schedule.updates


@dataclass(frozen=True)
class Plan(Training):
    """All that is settled before training."""

    encoder: Encoder
    targets: Targets
    trend: Trend | None
    baseline: Baseline | None

    @property
    def kinds(self) -> tuple[int, ...]:
        """With a time, new rows lie beyond the history, where only a baseline knows more than the trend."""
        return (1, 0) if self.baseline and not self.trend else (1,)

    def assemble(self, groups: Sequence[Trained], sample: pd.DataFrame) -> Ensemble:
        """From the trained groups, and some of the training rows."""
        members = Members.join([group.members for group in groups])
        twins = Members.join([group.twins for group in groups])
        baseline, count = self.baseline, RECIPES[self.preset].members
        if baseline and len(members) > count:
            following, free = torch.cat([group.loss for group in groups]).view(2, count).mean(1)
            baseline = replace(baseline, trust=float(((free - following) / CLOSE).sigmoid()))
            # Those that follow come first. Half of the kind that lost are enough for the rows that need them.
            kept = slice(count + count // 2) if baseline.trust > 0.5 else slice(count // 2, None)
            members, twins = members[kept], twins[kept]
        ensemble = Ensemble(self.encoder, self.targets, members, twins, self.trend, baseline=baseline)
        return Compute.choose("cpu", 1).map(ensemble.with_strangeness, [ensemble.read(sample)])[0]


def check_training_rows(count: int) -> None:
    if count < MIN_ROWS:
        raise Refusal(f"Training needs at least {MIN_ROWS} labelled rows, and has {count} sample(s). Add more.")


def prepare(
    table: pd.DataFrame,
    y: Floats,
    names: Sequence[str],
    *,
    clusters: Ints | None,
    bounds: Declared,
    preset: Preset,
    seed: int,
    compute: Compute,
    weight: Floats | None = None,
    baseline: Named = None,
) -> tuple[Plan, Lessons]:
    """Fit the encodings to rows that each have a label, and encode them."""
    check_training_rows(len(y))
    rng = np.random.default_rng(seed)
    fold = folds(len(y), clusters, max(FOLD_ROWS, FOLD_LABELS // len(names)), rng)
    forecasts = columns_of(baseline, names, list(table.columns))
    encoder = Encoder.fit(table, forecasts)
    real = encoder.read(table)
    x = encoder(real).unmarked()
    weights = (
        torch.ones(len(y), dtype=torch.float32) if weight is None else torch.tensor(weight / weight.mean()).float()
    )
    followed = Baseline.find(forecasts, encoder)
    moving = list(followed.targets if followed else ())
    targets = Targets.describe(names, y, bounds, moving)
    u = targets.count(y)
    few_valued = any(target.grades or (target.whole and 0 in target.piles) for target in targets.each)
    if few_valued and (trend := Trend.fit(encoder.features, real, u)):
        moving += [j for j, course in enumerate(trend.courses) if course.slope]
        targets = Targets.describe(names, y, bounds, moving)

    recipe = RECIPES[preset]
    numbers = [feature.name for feature in encoder.features if feature.kind == "number"]
    hidden = tuple(position for position, name in enumerate(numbers) if name in forecasts)
    architecture = replace(recipe.architecture(x, encoder, targets), forecasts=hidden)
    schedule = recipe.schedule(len(y), len(names), seed)

    @cache  # the winner has mostly been fitted for its trial
    def scaling_for(*bends: float) -> Scaling:
        return Scaling.fit(targets, np.array(bends), encoder.features, real, u, followed)

    def scaled(bends: Floats) -> tuple[Scaling, Examples]:
        scaling = scaling_for(*bends)
        return scaling, Examples(scaling.inputs(x, real), scaling.labels(real, u), torch.from_numpy(fold), weights)

    def trial(bends: Floats) -> Floats:
        scaling, examples = scaled(bends)
        short = replace(schedule, updates=min(BEND_UPDATES, schedule.updates))
        members = train(examples.to(compute.device), architecture, short, [Member(0, SHARP, TRIAL_FOLDS)]).members
        rows = np.flatnonzero(np.isin(fold, TRIAL_FOLDS))
        return scaling.losses(members, x[torch.from_numpy(rows)], real[rows], u[rows])

    candidates = bends_to_try(targets, u, has_time=any(one.kind == "time" for one in encoder.features))
    bends = candidates[0]
    if len(candidates) > 1:
        bends = best_bends(candidates, np.array(compute.map(trial, list(candidates))))
    scaling, examples = scaled(bends)
    copies, origin = blanked_copies(real, len(names), rng)
    blanked = Examples(
        scaling.inputs(encoder(copies), copies),
        scaling.labels(copies, u[origin]),
        torch.from_numpy(fold[origin]),
        weights[origin],
    )
    architecture = replace(architecture, free_scales=scaling.free_scales(real, u))
    plan = Plan(architecture, schedule, preset, encoder, scaling.targets, scaling.trend, scaling.baseline)
    return plan, Lessons(examples, blanked)


def choose_groups(plan: Training, lessons: Lessons, compute: Compute) -> list[Group]:
    """The members to train, in the groups that they train in."""
    recipe, members = RECIPES[plan.preset], []
    for follows in plan.kinds:
        tried = [replace(one, follows=follows) for one in recipe.styles]
        styles = plan.styles or _best_styles(plan, tried, lessons.whole, compute)
        members += [Member(number, styles[number % len(styles)], (number % FOLDS,)) for number in range(recipe.members)]
    return _grouped(plan, members, compute)


def train_group(
    plan: Training,
    lessons: Lessons,
    group: Group,
    compute: Compute,
    advance: Callable[[float], None] = lambda _: None,
) -> Trained:
    """Train one group, on one core or on the GPU."""

    def work(group: Group) -> Trained:
        best = train(lessons.whole.to(compute.device), plan.architecture, plan.schedule, group, advance)
        blanked = lessons.blanked.to(compute.device)
        twins = train(blanked, plan.architecture, plan.twins_schedule, group, advance, start=best.members.weights)
        return Trained(best.members, twins.members, best.loss)

    return compute.map(work, [group])[0]


def train_all(plan: Training, lessons: Lessons, compute: Compute) -> list[Trained]:
    """What the pipeline's tasks do side by side, in one process."""
    return compute.map(lambda group: train_group(plan, lessons, group, compute), choose_groups(plan, lessons, compute))


def _trial(schedule: Schedule) -> Schedule:
    return replace(schedule, updates=max(schedule.updates // TRIAL_SHARE, min(schedule.updates, TRIAL_UPDATES)))


def _best_styles(plan: Training, styles: list[Style], examples: Examples, compute: Compute) -> list[Style]:
    """The style that does best in a short trial, and the second if it is close.

    The trial is noisy, and unlike members average well.
    """
    if len(styles) == 1:
        return styles
    trial = _trial(plan.schedule)
    on_device = examples.to(compute.device)
    groups = _grouped(plan, [Member(0, style, TRIAL_FOLDS) for style in styles], compute)
    losses = torch.cat(compute.map(lambda group: train(on_device, plan.architecture, trial, group).loss, groups))
    return [styles[i] for i in losses.argsort()[:2] if losses[i] <= losses.min() + CLOSE]


def _grouped(plan: Training, members: Sequence[Member], compute: Compute) -> list[Group]:
    """A GPU takes all members as one group. On a CPU the groups are the same on any number of cores.

    Training magnifies rounding, and rounding depends on what a member is grouped with.
    """
    size = RECIPES[plan.preset].together if compute.device.type == "cpu" else len(members)
    return [tuple(members[start : start + size]) for start in range(0, len(members), size)]

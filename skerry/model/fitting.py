"""The steps from a table to a calibrated model. `DisjointRegressor.fit` and the pipeline's tasks both call these.

prepare → choose_members → train_group (in parallel) → assemble → calibrate
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from skerry.choices import Method, Objective, Preset
from skerry.errors import Refusal
from skerry.model import Floats, Ints
from skerry.model.calibration import Calibration, Tails
from skerry.model.cells import Cells, Units
from skerry.model.compute import Compute
from skerry.model.features import Encoder
from skerry.model.head import fit_head
from skerry.model.network import Architecture, Members
from skerry.model.predictor import Model, Predictor
from skerry.model.presets import RECIPES
from skerry.model.rows import Rows
from skerry.model.splits import folds
from skerry.model.tables import as_codes
from skerry.model.targets import Bounds, Targets
from skerry.model.training import FOLDS, Examples, Member, Schedule, train

MIN_ROWS = 5
CLOSE = 0.05  # nats, or about 5% of width
ADAPTIVITY: dict[Objective, float] = {"adaptive": 1.0, "narrowest": 0.0}


@dataclass(frozen=True)
class Plan:
    """All that training needs."""

    encoder: Encoder
    targets: Targets
    examples: Examples
    architecture: Architecture
    schedule: Schedule
    preset: Preset


def check_training_rows(count: int) -> None:
    if count < MIN_ROWS:
        raise Refusal(f"Training needs at least {MIN_ROWS} labelled rows, and has {count} sample(s). Add more.")


def prepare(
    table: pd.DataFrame,
    y: Floats,
    names: Sequence[str],
    *,
    groups: Ints | None,
    bounds: Mapping[str, Bounds],
    preset: Preset,
    seed: int,
) -> Plan:
    if not (labelled := ~np.isnan(y).all(1)).all():
        table, y, groups = table[labelled], y[labelled], None if groups is None else groups[labelled]
    check_training_rows(len(y))
    encoder, targets, recipe = Encoder.fit(table), Targets.fit(names, y, bounds), RECIPES[preset]
    x = encoder(table)
    fold = folds(len(y), groups, max(200, 2000 // len(names)), np.random.default_rng(seed))
    z = targets.standardise(y).clamp(-1e4, 1e4).float()
    return Plan(
        encoder,
        targets,
        Examples(x, z, targets.half_bins(), torch.from_numpy(fold)),
        recipe.architecture(x, encoder.vocabulary, len(names)),
        recipe.schedule(len(y), len(names), seed),
        preset,
    )


def choose_members(plan: Plan, compute: Compute) -> list[Member]:
    """The ensemble to train, in the style that does best on three of the folds after a short trial.

    A close second gets half the members: the trial is noisy, and unlike members average well.
    """
    recipe = RECIPES[plan.preset]
    styles = list(recipe.styles)
    if len(styles) > 1:
        trial = replace(plan.schedule, steps=max(plan.schedule.steps // 5, min(plan.schedule.steps, 100)))
        examples = plan.examples.to(compute.device)
        groups = _batched(plan, [Member(0, style, (7, 8, 9)) for style in styles], compute)
        losses = torch.cat(compute.map(lambda group: train(examples, plan.architecture, trial, group).loss, groups))
        styles = [styles[i] for i in losses.argsort()[:2] if losses[i] <= losses.min() + CLOSE]
    return [Member(number, styles[number % len(styles)], (number % FOLDS,)) for number in range(recipe.members)]


def _batched(plan: Plan, members: Sequence[Member], compute: Compute) -> list[Sequence[Member]]:
    """A GPU takes all members as one batched model. On a CPU the batches are the same on any number of cores.

    Training magnifies rounding, and rounding depends on what a member is batched with.
    """
    size = RECIPES[plan.preset].together if compute.device.type == "cpu" else len(members)
    return [members[at : at + size] for at in range(0, len(members), size)]


def in_groups(members: Sequence[Member], count: int, preset: Preset) -> list[list[Member]]:
    """Members for up to `count` workers, in order, without parting those that are batched together."""
    batches = np.arange(len(members)).reshape(-1, RECIPES[preset].together)
    return [[members[int(i)] for i in part.flat] for part in np.array_split(batches, min(count, len(batches)))]


def train_group(
    plan: Plan, members: Sequence[Member], compute: Compute, advance: Callable[[float], None] = lambda _: None
) -> Members:
    """Train members side by side on one machine: a batched group on each core, or one on the GPU."""
    examples = plan.examples.to(compute.device)
    return Members.join(
        compute.map(
            lambda group: train(examples, plan.architecture, plan.schedule, group, advance).members,
            _batched(plan, members, compute),
        )
    )


def assemble(plan: Plan, groups: Sequence[Members], objective: Objective) -> Predictor:
    """Average the members, fit the DDD head, and fix the targets' tails from the model's own distribution."""
    cpu = Compute.choose("cpu", 1)
    return cpu.map(lambda members: _assemble(plan, members, objective), [Members.join(groups)])[0]


def _assemble(plan: Plan, members: Members, objective: Objective) -> Predictor:
    generator, count = torch.Generator().manual_seed(plan.schedule.seed), len(plan.targets)
    rows = max(250, 2000 // count)
    with torch.no_grad():
        mixture = members.averaged(plan.examples.x[torch.randint(len(plan.examples.x), (rows,), generator=generator)])
    head = fit_head(mixture, ADAPTIVITY[objective], generator)
    units = Units.of(plan.targets, torch.device("cpu"))
    cells = Cells(mixture, head, units)
    draws = (units.nearest(mixture.sample(generator).view(count, rows)) for _ in range(16))
    tails = Tails.fit(torch.cat([cells.scores(y) for y in draws]).numpy())
    return Predictor(plan.encoder, plan.targets, members, head, tails)


def calibrate(predictor: Predictor, rows: Rows, method: Method, levels: Sequence[float], compute: Compute) -> Model:
    """A model for any level. It is refused unless these `levels` can be met."""
    codes, names = (None, ()) if rows.segments is None else as_codes(rows.segments, len(rows), "segments")
    model = Model(
        predictor, Calibration(method, predictor.depths(rows.table, rows.y, compute), rows.entities, codes, names)
    )
    model.thresholds(levels)
    return model


def check_calibration_rows(rows: Rows, method: Method, levels: Sequence[float]) -> None:
    """Refuse levels that these labels are too few for, before any time is spent on training."""
    Calibration(method, 0 * rows.y, rows.entities).thresholds(max(levels))

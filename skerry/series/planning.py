"""From training forecasts to a plan, which then trains as any other does."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from skerry.arrays import Floats, Ints
from skerry.choices import Preset
from skerry.conformal.rows import Rows
from skerry.density.baseline import Named, columns_of
from skerry.density.compute import CPU, Compute
from skerry.density.examples import COPIES_A_ROW, Examples, Labels, Lessons
from skerry.density.network import Architecture, Members, Style
from skerry.density.piles import END_SHARE, ZERO_COUNTS
from skerry.density.planning import Trained, Training, check_training_rows
from skerry.density.presets import NOISY, RECIPES, SMOOTH
from skerry.density.reading import Reading
from skerry.density.splits import folds
from skerry.density.targets import Declared, Target, Targets, bounds_of, checked_bounds
from skerry.density.units import Units
from skerry.errors import Refusal
from skerry.series.density import BLOCK_CELLS, Horizon, in_units, slot_targets
from skerry.series.encoding import WindowEncoder
from skerry.series.framing import STATISTICS, Framing, window_of

MOST_EXAMPLES = 400_000  # which the longest training sees a dozen times each
TWINS_SHARE = 4  # they get a quarter as many
TOTALS = 0.1  # examples of a total, and as many of a peak, for each of a step
FOLD_EXAMPLES = 8000  # steps of one forecast are not independent, so a fold needs many
BLOCKS = 60  # stretches of time that are dealt among the folds, so that few forecasts reach into another fold's
EXAMPLES_A_ROW = 8  # teach about as much as one row of a table, as neighbouring steps and origins are alike
USUAL_HOUR = 3  # examples from it for each from another hour
GAPPY = 0.1  # of the members' windows get a few gaps


@dataclass(frozen=True)
class HorizonPlan(Training):
    encoder: WindowEncoder

    @property
    def styles(self) -> list[Style]:
        """The sharp ones learn single days by heart."""
        return [SMOOTH, NOISY]

    @property
    def targets(self) -> Targets:
        return slot_targets(self.encoder, "curve")

    def assemble(self, groups: Sequence[Trained], sample: pd.DataFrame) -> Horizon:
        members, twins = zip(*((group.members, group.twins) for group in groups), strict=True)
        return Horizon(self.encoder, Members.join(members), Members.join(twins))


def prepare(
    rows: Rows, framing: Framing, *, bounds: Declared, baseline: Named, preset: Preset, seed: int, compute: Compute
) -> tuple[HorizonPlan, Lessons]:
    check_training_rows(len(rows))
    rng = np.random.default_rng(seed)
    curves = rows.y.reshape(len(rows), len(framing.targets), framing.horizon)
    declared = bounds_of(framing.targets, bounds)
    described = (
        _described(name, curves[:, j], window_of(rows.table, j), declared[j]) for j, name in enumerate(framing.targets)
    )
    targets = Targets(tuple(described))
    floors = [own[0] is None and bool(np.nanmin(curves[:, j]) >= 0) for j, own in enumerate(declared)]
    encoder = WindowEncoder.fit(framing, targets, floors, baselines_of(baseline, framing), rows.table)
    reading = replace(encoder.read(rows.table), lost={})

    origins = reading.values[-1]
    block = (origins - origins.min()) // max(np.ptp(origins) // BLOCKS, 1)
    order = _favouring_the_usual_hour(framing.hour_of(origins))
    each = min(rows.y.shape[1], max(1, MOST_EXAMPLES // len(order)))
    fold = folds(len(rows), block, max(1, FOLD_EXAMPLES // each), rng)

    def examples(chosen: Ints, *, damaged: bool) -> Examples:
        size = max(1, BLOCK_CELLS // framing.cells)
        parts = np.array_split(chosen, -(-len(chosen) // size))

        def work(part: tuple[Ints, np.random.Generator]) -> Examples:
            own, rng = part
            changed = (_damaged if damaged else _gappy)(encoder, reading[own], rng)
            return _examples(encoder, changed, rows.y[own], fold[own], each, rng)

        return _joined(compute.map(work, list(zip(parts, rng.spawn(len(parts)), strict=True))))

    whole = examples(order, damaged=False)
    blanked = examples(
        rng.choice(order, min(MOST_EXAMPLES // TWINS_SHARE // each, COPIES_A_ROW * len(order))), damaged=True
    )
    if not whole.labels.half_bins.any():  # which spares training the work
        whole, blanked = (replace(one, labels=replace(one.labels, half_bins=one.x.lean)) for one in (whole, blanked))
    recipe, x = RECIPES[preset], whole.x
    architecture = Architecture(
        numbers=len(x.numbers),
        whitened=0,
        plain=len(x.plain),
        texts=len(x.codes),
        repeats=0,
        vocabulary=encoder.vocabulary,
        targets=1,
        hidden=recipe.hidden,
        waves=8,
        embedding=3,
        gaussians=4,
        losable=len(x.lost),
        piles=(int(any(target.piles for target in targets.each)),),
    )
    schedule = recipe.schedule(len(x) // EXAMPLES_A_ROW, 1, seed)
    return HorizonPlan(architecture, schedule, preset, encoder), Lessons(replace(whole, x=x.unmarked()), blanked)


def _favouring_the_usual_hour(hour: Ints) -> Ints:
    """Every forecast, and those from the commonest hour several times.

    Nights start at that hour, and networks that learn all hours alike forecast from it up to a tenth worse.
    """
    usual = np.flatnonzero(hour == np.bincount(hour).argmax())
    again = USUAL_HOUR * (len(hour) - len(usual)) - len(usual)
    return np.append(np.arange(len(hour)), np.resize(usual, max(0, again)))


def baselines_of(named: Named, framing: Framing) -> list[int | None]:
    """For each target, the column that holds the user's forecast of it."""
    columns = columns_of(named, framing.targets, framing.known + framing.past)
    for name in (name for name in columns if name in framing.past or name in framing.texts):
        raise Refusal(f"The baseline {name!r} has to be a column of numbers that is known ahead. Name it as known too.")
    return [None if name is None else framing.columns.index(name) for name in columns]


def _described(name: str, curves: Floats, windows: Floats, bounds: tuple[float | None, float | None]) -> Target:
    """Series grow and shrink, so only zero is taken for a pile, and no value for a cap."""
    y = np.append(curves[~np.isnan(curves)], windows[:, -1][~np.isnan(windows[:, -1])])
    if np.isnan(curves).all():
        raise Refusal(f"Target {name!r} has no value in the stretch to train on. Add history, or leave it out.")
    lower, upper = checked_bounds(name, y, bounds)
    whole = bool((y == y.round()).all())
    spreads = pd.DataFrame(windows[:: max(1, len(windows) // 1000)]).std(axis=1)
    return Target(
        name,
        centre=float(np.median(y)),
        scale=float(np.nan_to_num(spreads[spreads > 0].median())) or 1.0,
        lower=float(np.ceil(lower)) if whole else lower,
        upper=float(np.floor(upper)) if whole else upper,
        whole=whole,
        piles=(0.0,) if (y == 0).mean() >= (ZERO_COUNTS if whole else END_SHARE) else (),
    )


def _gappy(encoder: WindowEncoder, reading: Reading, rng: np.random.Generator) -> Reading:
    rate = (rng.random(len(reading)) < GAPPY) * rng.random(len(reading)) ** 2 / 3
    for window in reading.values[: len(encoder.targets)]:
        window[:, :-1][rng.random(window[:, :-1].shape, np.float32) < rate[:, None]] = np.nan
    return reading


def _damaged(encoder: WindowEncoder, reading: Reading, rng: np.random.Generator) -> Reading:
    """As new series, late values and known columns that were not supplied make them, at every size."""
    framing, n = encoder.framing, len(reading)
    kind = rng.integers(3 if encoder.covariates else 2, size=n)
    length = np.where(kind == 0, framing.core ** rng.random(n), np.inf)
    age = np.where((kind == 1) | (rng.random(n) < 0.1), np.minimum(framing.core ** rng.random(n) ** 2, length - 1), 0)
    for j, (back, ahead) in enumerate(framing.spans):
        ago = np.arange(back, 0, -1)
        is_late = (ago <= age[:, None]) & (not ahead)
        reading.values[j][:, :back][(ago > np.ceil(length)[:, None]) | is_late] = np.nan
    rate = np.sqrt(rng.random(n))
    lost = {one.column: (kind == 2) & (rng.random(n) < rate) for one in encoder.covariates}
    return _gappy(encoder, reading, rng).losing(lost)


@torch.no_grad()
def _examples(
    encoder: WindowEncoder, reading: Reading, y: Floats, fold: Ints, each: int, rng: np.random.Generator
) -> Examples:
    """About `each` of every forecast's steps, and some of the totals and peaks."""
    steps, found = encoder(encoder.tensors(reading, CPU), reading.lost), []
    for part in ("curve", *STATISTICS):
        labels, count = encoder.framing.labels(y, part), each * (1 if part == "curve" else TOTALS)
        encoded, targets = steps.of(part), slot_targets(encoder, part)
        own = Labels.of(labels, targets, in_units(Units.of(targets, CPU), encoded))
        if not len(own.half_bins):
            own = replace(own, half_bins=torch.zeros_like(own.y))
        labelled = np.flatnonzero(~np.isnan(labels.T))
        chosen = torch.from_numpy(rng.permutation(labelled)[: round(count * len(y))])
        flat = Labels(*(one.reshape(min(len(one), 1), own.y.numel()) for one in vars(own).values()))
        x, own_fold = encoded.inputs()[chosen], torch.from_numpy(fold)[chosen % len(y)]
        found.append(Examples(x, flat[chosen], own_fold, torch.ones(len(chosen), dtype=torch.float32)))
    return _joined(found)


def _joined(parts: Sequence[Examples]) -> Examples:
    each = [part.tensors() for part in parts]
    return Examples.from_tensors({name: torch.cat([one[name] for one in each], dim=-1) for name in each[0]})

"""A model as the nights' pure functions need it."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from skerry.arrays import Floats, Ints
from skerry.choices import SIDES
from skerry.conformal.calibration import MIN_SEGMENT
from skerry.conformal.passes import Pass
from skerry.conformal.predictor import Disjoint
from skerry.conformal.ranks import typical
from skerry.conformal.rows import Rows, row_weights
from skerry.conformal.warps import Warp, by_kind
from skerry.density.compute import Compute
from skerry.density.remembered import Remembered
from skerry.errors import Refusal
from skerry.estimator.model import Model
from skerry.frames import as_codes
from skerry.monitoring.alarms import Promise
from skerry.monitoring.recent import Aim, Recent
from skerry.monitoring.tracking import radius_of, set_radius
from skerry.monitoring.widths import Widths
from skerry.series.density import Horizon

BY_DESIGN = 0.8  # of the error rate: calibration rows that miss less than this do so by design, and not by rounding
HEAVIEST = 10  # rows, which all count as the lightest of them, so that no few labels steer the corrections


def recent_of(
    model: Model, rows: Rows, turns: Floats, levels: tuple[float, ...], compute: Compute, *, with_ranks: bool = False
) -> Recent:
    """From rows that the model did not train on, oldest first."""
    reading = model.predictor.density.read(rows.table)
    density = Remembered(model.predictor.density, reading)

    def radii(shaped: Model, chosen: Ints, shift: Floats) -> Floats:
        answer = Disjoint(replace(shaped.predictor, density=density), density.rows[chosen], compute, shift=shift)
        depths = shaped.calibration.tails.depth(answer.calibration_scores(rows.y[chosen]))
        return np.where(np.isfinite(depths), radius_of(depths), np.nan)

    def ranks(chosen: Ints, shift: Floats) -> Floats:
        own = Pass(model.predictor.density, reading[chosen], compute, shift)
        known = model.distribution(own, rows[chosen].segments)
        return by_kind(Warp.outer, known.warps, known.which, own.ranks(rows.y[chosen]))

    errors, spreads = Pass(density, density.rows, compute).errors(rows.y)
    if isinstance(model.density, Horizon):  # which has seen the latest errors in its window, and moved by itself
        errors[:] = np.nan
    limits = model.limits(reading, levels, compute, rows.segments)
    codes, names = np.zeros(len(rows), np.int64), ()
    if rows.segments is not None:
        codes, names = as_codes(rows.segments, len(rows), "segments")  # type: ignore[assignment]
    given = None if rows.weight is None else rows.weight.clip(max=np.sort(rows.weight)[-HEAVIEST:][0])
    return Recent(
        turns=turns,
        errors=errors,
        spreads=spreads,
        limits=set_radius(limits.depths)[:, limits.which],
        radii=partial(radii, model),
        aims=[_aim(model, level) for level in levels],
        weights=row_weights(len(rows), rows.entities, given),
        given=given,
        segments=codes,
        segment_names=names,
        centred=partial(radii, model.shaped("pieces")) if model.predictor.shape in SIDES else None,
        ranks=ranks if with_ranks else None,
    )


def promise_of(model: Model, level: float, compute: Compute) -> Promise:
    calibration = model.calibration
    joint, each = 1 - level, np.full(len(model.targets), 1 - level)
    with suppress(Refusal):  # an earlier model may have issued sets at a level that this one has too few rows for
        each = _aim(model, level).each
        if usual := model.usual(level, compute):
            joint = _expected(usual.missed.max(1, keepdims=True), usual.weight, joint)[0]
            each = _expected(usual.missed, usual.weight, each)
    counts: list[int] = [] if calibration.segments is None else np.bincount(calibration.segments).tolist()
    return Promise(
        level=level,
        targets=model.targets.names,
        is_joint=calibration.method != "marginal",
        calibration_rows=calibration.worth,
        joint_miss=float(joint),
        each_miss=each,
        overlap=model.overlap,
        segment_rows={name: n for name, n in zip(calibration.segment_names, counts, strict=True) if n >= MIN_SEGMENT},
    )


def calibrated_widths(model: Model, level: float, compute: Compute) -> Widths | None:
    usual = model.usual(level, compute)
    return Widths.of(usual.width) if usual else None


def _aim(model: Model, level: float) -> Aim:
    calibration, miss = model.calibration, 1 - level
    limits = calibration.thresholds(level)[-1 if calibration.segments is None else calibration.segments]
    reach = radius_of(calibration.depths) / set_radius(limits)
    targets = reach.shape[1]
    if calibration.method == "marginal" or targets == 1:
        return Aim(reach, None, np.full(targets, miss))
    if calibration.method == "bonferroni":
        return Aim(reach, None, np.full(targets, miss / targets))
    each = np.full(targets, max(calibration.label_miss_rate(level), miss / targets))
    return Aim(reach, miss, each, is_curve=bool(model.totals))


def _expected(missed: Floats, weight: Floats | None, aim: Floats | float) -> Floats:
    """Each column's miss rate where that is clearly below the aim, and otherwise the aim."""
    weights = row_weights(len(missed), None, weight)
    new = typical(weights)  # a new label may pass the one that set the threshold
    rates = (weights @ np.nan_to_num(missed) + new) / (weights @ ~np.isnan(missed) + new)
    return np.where(rates < BY_DESIGN * aim, rates, aim)

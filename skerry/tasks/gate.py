"""Weighs challengers against the champion, each as the nights would correct it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from skerry.arrays import Floats, Ints
from skerry.conformal.calibration import check_calibration_rows
from skerry.conformal.metrics import Outcomes, spreads
from skerry.conformal.rows import Rows
from skerry.conformal.sets import Sets
from skerry.density.columns import as_numbers
from skerry.errors import Refusal
from skerry.estimator.model import ALL_ROWS, Model, Span
from skerry.estimator.watching import recent_of
from skerry.monitoring.afresh import afresh
from skerry.monitoring.signals import FROM_LABELS
from skerry.storage.store import Store
from skerry.tasks.asking import asked_model
from skerry.tasks.resources import compute_for

RECENT_ROWS = 100  # at level 0.9 these hold about ten misses; on fewer, one miss weighs heavily
FEWEST_ROWS = 20  # after a break, where earlier rows would judge the wrong thing
AMPLE_ROWS = 250  # after a break: with fewer, a new model's threshold is less sure than the champion's corrected one,
CLEAR = 2  # so it has to gain this many standard errors,
LEAST_GAIN = 0.2  # and this share of the score, as the rows may all be of one day
JOLT = 0.25  # of a set's width, or nearly a σ: a larger move within a week is no small matter
LENIENCE = 1.1  # what it may cost to be rid of a champion that is known to be at fault


@dataclass(frozen=True)
class Ruling:
    """Whether a new version may take over, and why."""

    model: Model
    wins: bool
    reason: str


def spans(store: Store) -> list[Span]:
    """What challengers learn from. After a break, one trains on all rows and one only on those that follow it."""
    champion = store.models.load(store.models.champion().model_version).origin.span
    since, settings = _last_break(store, champion), store.settings
    if not since:
        return [ALL_ROWS]
    try:
        rows = store.labelled.rows("calibration", since=since)
        check_calibration_rows(rows, settings.calibration, max(settings.level))
    except Refusal:
        return [ALL_ROWS]
    if _is_for_corrections(store):  # the break may have been the wrong labels' doing
        return [ALL_ROWS, *[champion] * bool(champion.training)]
    on_all = Span(calibration=since) if len(rows) >= RECENT_ROWS else ALL_ROWS
    has_lost = since == champion.calibration and not champion.training  # at an earlier gate, for this break
    if has_lost or store.labelled.count("train", since=since) < FEWEST_ROWS:
        return [on_all]
    return [on_all, Span(training=since, calibration=since)]


def gate(store: Store, challengers: Sequence[Model], reason: str) -> Ruling:
    """The lowest mean set score wins, on recent rows that none trained on. Each target counts by its spread."""
    champion = store.models.champion()
    if champion.seq < store.state.dealt_afresh:
        why = f"version {champion.model_version} trained on copies of its calibration rows"
        return Ruling(challengers[0], True, f"{reason}; {why}")
    if champion.model_version in store.state.taught:
        return Ruling(
            challengers[0], True, f"{reason}; version {champion.model_version} learned from forgotten records"
        )
    defender = asked_model(store, champion.model_version)
    since = _last_break(store, defender.origin.span)
    rows, turns = store.labelled.newest_calibration(since)
    judged = np.flatnonzero(turns >= min(champion.seq, turns[-RECENT_ROWS:][0]))
    if store.schema.framing:  # these follow all that either model has trained on
        judged = np.arange(len(rows))
    trial = _Trial(store, rows, turns, judged, _in_the_next_week(rows[judged], challengers[0]))

    is_ample = len(judged) >= AMPLE_ROWS
    # Trained across a recent jump, a model may take it for a slope or a weekday. That shows on no day that it has seen.
    steady = [one for one in challengers if not (store.state.break_is_new and is_ample and trial.jolts(one, defender))]
    (best, own), *narrower = ((model, trial.scores(model)) for model in steady or challengers)
    for model, scores in narrower:  # one that has learned from fewer rows must not win by luck
        if _clearly_less(scores, own) or (is_ample and scores.mean() < own.mean()):
            best, own = model, scores
    other = trial.scores(defender)
    if best.origin.span.training:
        reason += ", from the rows since the break"
    figures = f"set score {own.mean():.3g} against {other.mean():.3g} for version {champion.model_version}"
    figures += f" on {len(judged):,} {'rows since the break' if since else 'recent rows'}"
    is_nearly_as_good = bool(own.mean() < LENIENCE * other.mean())
    if _lifts_a_bound(best, defender) and is_nearly_as_good:
        return Ruling(best, True, f"{reason}; it lifts a bound that labels have passed, with {figures}")

    alarms = [alarm.signal for alarm in store.state.alarms]
    if _is_for_corrections(store):
        wins = is_nearly_as_good
    elif store.state.break_is_new and not (is_ample and steady):
        wins = _clearly_less(own, other)
        figures += ", where it takes a clear gain"
    else:
        wins = (
            is_nearly_as_good
            if any(name.startswith(FROM_LABELS) for name in alarms)
            else bool(own.mean() < other.mean())
        )
    return Ruling(best, wins, f"{reason}; {figures}")


@dataclass(frozen=True)
class _Trial:
    store: Store
    rows: Rows  # which correct each model, oldest first
    turns: Floats
    judged: Ints  # those of them that it is scored on
    ahead: pd.DataFrame | None  # their features at a time beyond the history

    def scores(self, model: Model) -> Floats:
        """Each row's. Its width is that beyond the history, where a trend that has been jolted is far less sure."""
        settings, compute, rows = self.store.settings, compute_for(self.store.settings), self.rows[self.judged]
        levels, tracking = settings.level[:1], None
        if settings.tracking:
            tracking = afresh(recent_of(model, self.rows, self.turns, levels, compute)).tracking

        def sets_for(table: pd.DataFrame) -> Sets:
            return model.sets(table, levels, compute, segments=rows.segments, tracking=tracking)[0]

        sets = sets_for(rows.table)
        scores = Outcomes.of_sets(sets, rows).set_score(levels[0])
        if self.ahead is not None:
            scores += sets_for(self.ahead).width() - sets.width()
        weight = 1 if rows.weight is None else rows.weight / rows.weight.mean()
        return np.asarray(weight * np.nanmean(scores / spreads(rows.y), axis=1))

    def jolts(self, model: Model, champion: Model) -> bool:
        """Whether, on any day of the next week, it would move a target away from where the champion expects it."""
        if self.ahead is None or (trend := model.trend) is None:
            return False
        compute, rows = compute_for(self.store.settings), self.rows[self.judged]
        name, day = model.ensemble.columns[trend.time], np.arange(len(rows)) % 7
        week = self.ahead.assign(**{name: self.ahead[name] + pd.to_timedelta(day, "D")})
        own, other = (one.medians(week, compute) - one.medians(rows.table, compute) for one in (model, champion))
        (usual,) = champion.shaped("pieces").sets(
            rows.table, self.store.settings.level[:1], compute, segments=rows.segments
        )
        moves = pd.DataFrame(own - other).groupby(day).mean().abs().max()
        return bool((moves > JOLT * usual.width().mean(0)).any())


def _clearly_less(scores: Floats, others: Floats) -> bool:
    gains = others - scores
    return bool(gains.mean() > max(CLEAR * gains.std() / np.sqrt(len(gains)), LEAST_GAIN * others.mean()))


def _in_the_next_week(rows: Rows, model: Model) -> pd.DataFrame | None:
    """The rows, moved on by whole weeks into the one after the model's history. None if it knows no time."""
    if (trend := model.trend) is None:
        return None
    feature = model.ensemble.encoder.features[trend.time]
    times = rows.table[feature.name]
    weeks = (trend.high - as_numbers(times, feature.name, "time", feature.zoned)) // 7 + 1
    return rows.table.assign(**{feature.name: times + pd.to_timedelta(7 * np.nan_to_num(weeks), "D")})


def _is_for_corrections(store: Store) -> bool:
    return any(alarm.signal == "corrected" for alarm in store.state.alarms)


def _last_break(store: Store, champion: Span) -> float:
    """The last night's, or else the one that the champion was calibrated after; 0 if too few rows follow it."""
    for since in (store.state.learn_since, champion.calibration):
        if since and store.labelled.count("calibration", since=since) >= FEWEST_ROWS:
            return since
    return 0.0


def _lifts_a_bound(challenger: Model, champion: Model) -> bool:
    new, old = challenger.targets.limits(), champion.targets.limits()
    return bool(((new[0] < old[0]) | (new[1] > old[1])).any())

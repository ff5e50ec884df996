"""Settles how labelled records are split into training, calibration and test rows."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from skerry.conformal.calibration import check_calibration_rows
from skerry.conformal.ranks import needed_for
from skerry.density.planning import MIN_ROWS, check_training_rows
from skerry.errors import Refusal
from skerry.series.stretches import boundaries, explaining_gaps
from skerry.storage.ledger import Step
from skerry.storage.state import CALIBRATION_FROM, TEST_FROM, Split
from skerry.storage.store import Store

MIN_PERIODS = 50  # so that the test rows come from about five, and no role is likely to be empty
EARLIEST_CALIBRATION = 0.45  # leaves training as many rows as calibration
LEAST_TRAINING = 1 / 3  # of the clusters, when they are counted off. With less, a refusal serves better.


@dataclass(frozen=True)
class Roles:
    """The split, as the store stood after a step."""

    split: Split
    as_of: int


def split(store: Store, now: datetime) -> Roles:
    with store.step("split", now) as step:
        return Roles(settle(store, step), step.seq)


def settle(store: Store, step: Step) -> Split:
    """The workspace's split, made now if this is its first training. Refuses one with too few rows."""
    settings, saved = store.settings, step.state.split
    if not store.labelled.any():
        raise Refusal("No stored record has a label. Ingest rows with values in the target columns.")
    if store.schema.framing:
        return _by_time(store, step)
    draft = _with_enough_periods(store, saved) if saved else Split(salt=f"{settings.seed}:", period=_period(store))
    store.labelled.mark_copies(step, draft)
    if saved and step.state.dealt_afresh < step.seq:
        step.state.split = _with_test_rows(store, draft)
        shortage = _shortage(store)
    else:
        step.state.split = _by_shares(store, draft)
        shortage = _shortage(store)
        if shortage or not store.labelled.count("test"):
            step.state.split = _counted_off(store, draft) or step.state.split
            shortage = _shortage(store)
    if shortage:
        copies = store.labelled.copies()
        raise Refusal(shortage + (f" {copies:,} records are copies of others, and do not count." if copies else ""))
    return step.state.split


def _by_time(store: Store, step: Step) -> Split:
    """Series are cut into stretches, which move on with each training."""
    settings, state, framing, extents = (
        store.settings,
        step.state,
        store.forecasts.framing,
        store.observations.extents(),
    )
    assert extents
    start, end = boundaries(extents, framing, _needed(store), with_test=True)
    if state.stretches and start < state.stretches[0]:  # where the champion has trained
        if extents.forecasts(state.stretches[0], end, framing.horizon, framing.apart) >= _needed(store):
            start = state.stretches[0]
        else:
            state.dealt_afresh = step.seq
    state.stretches, state.split = (start, end, extents.end), Split(salt="", period=None)
    rows = store.labelled.rows("calibration")
    with explaining_gaps(rows):
        check_calibration_rows(rows, settings.calibration, max(settings.level))
    return state.split


def _shortage(store: Store) -> str | None:
    """Why the step's split leaves too few rows to calibrate or to train, if it does."""
    settings = store.settings
    try:
        check_calibration_rows(store.labelled.rows("calibration"), settings.calibration, max(settings.level))
        check_training_rows(store.labelled.count("train"))
    except Refusal as refusal:
        return str(refusal)
    return None


def _by_shares(store: Store, draft: Split) -> Split:
    """A small table gives calibration more than its share, if the level needs that."""
    usual = draft.between(CALIBRATION_FROM, TEST_FROM)
    place = store.labelled.place_of_nth(usual, _needed(store)) or 0
    return usual.between(min(CALIBRATION_FROM, max(EARLIEST_CALIBRATION, place)), TEST_FROM)


def _counted_off(store: Store, draft: Split) -> Split | None:
    """A few clusters can hash unevenly, so they are counted off from the top instead. None if they are too few."""
    clusters = store.labelled.clusters(draft)
    count = len(clusters)
    # The usual shares are tried first, and then the least that each role can do with.
    for tests in (max(1, round((1 - TEST_FROM) * count)), 1):
        complete = clusters["complete"][tests:].cumsum()
        enough = tests + 1 + int(np.searchsorted(complete, _needed(store)))
        for held_out in (max(enough, round((1 - CALIBRATION_FROM) * count)), enough):
            training = clusters["records"][held_out:]
            if len(training) >= LEAST_TRAINING * count and training.sum() >= MIN_ROWS:
                return draft.between(clusters["place"][held_out - 1], clusters["place"][tests - 1])
    return None


def _with_test_rows(store: Store, saved: Split) -> Split:
    """An empty test role takes the top cluster, if calibration can spare it. No model has trained on that one."""
    if store.labelled.count("test", saved):
        return saved
    top = store.labelled.clusters(saved)["place"][0]
    lowered = saved.between(saved.calibration_from, top)
    place = store.labelled.place_of_nth(lowered, _needed(store))
    return lowered if place is not None and place >= saved.calibration_from else saved


def _with_enough_periods(store: Store, saved: Split) -> Split:
    """A saved period that leaves too few clusters gives way to a shorter one."""
    if saved.period is None or store.labelled.periods()[saved.period] >= MIN_PERIODS:
        return saved
    shorter = saved.model_copy(update={"period": _period(store)})
    store.labelled.keep_sides(saved, shorter)
    return shorter


def _period(store: Store) -> float | None:
    """The longest period that leaves enough clusters to split."""
    if store.schema.time is None or store.schema.entity:
        return None
    counts = store.labelled.periods()
    return next((seconds for seconds, count in counts.items() if count >= MIN_PERIODS), None)


def _needed(store: Store) -> int:
    settings = store.settings
    return needed_for(max(settings.level), settings.calibration, len(store.schema.targets))

"""Settles how labelled records are split into training, calibration and test rows."""

from dataclasses import dataclass
from datetime import datetime

from skerry.conformal.calibration import check_calibration_rows
from skerry.conformal.ranks import needed_for
from skerry.density.ensemble import check_training_rows
from skerry.errors import Refusal
from skerry.storage.ledger import Step
from skerry.storage.state import CALIBRATION_FROM, Split
from skerry.storage.store import Store

MIN_PERIODS = 50  # so that the test rows come from about five, and no role is likely to be empty
EARLIEST_CALIBRATION = 0.45  # leaves training as many rows as calibration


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
    settings = store.settings
    if not store.labelled.any():
        raise Refusal("No stored record has a label. Ingest rows with values in the target columns.")
    step.state.split = step.state.split or _first_split(store)
    check_calibration_rows(store.labelled.rows("calibration"), settings.calibration, max(settings.level))
    check_training_rows(store.labelled.count("train"))
    return step.state.split


def _first_split(store: Store) -> Split:
    """A small table gives calibration more than its share, if the level needs that."""
    settings = store.settings
    usual = Split(salt=f"{settings.seed}:", period=_period(store))
    needed = needed_for(max(settings.level), settings.calibration, len(store.schema.targets))
    place = store.labelled.place_of_nth(usual, needed) or 0
    start = min(CALIBRATION_FROM, max(EARLIEST_CALIBRATION, place))
    return Split(salt=usual.salt, period=usual.period, calibration_from=start)


def _period(store: Store) -> float | None:
    """The longest period that leaves enough clusters to split."""
    if store.schema.time is None or store.schema.entity:
        return None
    counts = store.labelled.periods()
    return next((seconds for seconds, count in counts.items() if count >= MIN_PERIODS), None)

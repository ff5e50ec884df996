"""The champion's corrections: worked out afresh from the store's labels, with the slow term on top."""

import numpy as np

from skerry.estimator.model import Model
from skerry.estimator.watching import promise_of, recent_of
from skerry.monitoring.afresh import Afresh, afresh
from skerry.monitoring.recent import LEAST_COMPLETE
from skerry.monitoring.slow import Slow
from skerry.monitoring.tracking import Tracking, set_radius
from skerry.storage.ledger import Step
from skerry.storage.outcomes import Tally
from skerry.storage.registry import Version
from skerry.storage.store import Store
from skerry.tasks.resources import compute_for

FEWEST_LIVE = 20  # rows, which give the size of the errors to within a fifth


def look_afresh(store: Store, champion: Version, model: Model) -> Afresh | None:
    """None until a label has come after the first model, whose calibration till then is all that there is to know."""
    if not store.labelled.any_since(store.models.versions()[0].seq):
        return None
    rows, turns = store.labelled.unseen(champion.seq, model.origin.span.calibration)
    rows = model.own_rows(rows)
    if np.isnan(rows.y).all():
        return None
    # A baseline may have been fitted on the history, whose errors are then too small.
    if model.params.baseline and (is_live := turns >= 1).sum() >= FEWEST_LIVE:
        rows, turns = rows[is_live], turns[is_live]
    settings = store.settings
    with_ranks = bool(settings.quantile or settings.above)
    return afresh(recent_of(model, rows, turns, settings.level, compute_for(settings), with_ranks=with_ranks))


def with_slow_term(store: Store, found: Afresh | None) -> Tracking | None:
    slow = store.state.slow
    terms = [slow.get(level, Slow()).term for level in store.settings.level]
    return found.tracking.times(np.exp(terms)) if found else None


def settle(step: Step, found: Afresh | None, *, corrected: bool) -> None:
    """After a break, or once wrong labels are put right, the sets that are already out say nothing of today's."""
    state = step.state
    newest = found.newest_break if found else 0.0
    if corrected:
        state.slow, state.last_break, state.settled = {}, newest, step.seq
    elif newest > state.last_break:
        state.slow = {level: slow.before(newest) for level, slow in state.slow.items()}
        state.last_break, state.settled = newest, step.seq


def advance_slow_term(store: Store, step: Step, model: Model, tally: Tally, turn: float, delay: float) -> None:
    """With labels up to this `turn`. Complete records count where there are enough, and otherwise single labels."""
    if tally.level not in store.settings.level or not tally.records:
        return
    promise = promise_of(model, tally.level, compute_for(store.settings))
    if promise.is_joint and tally.complete >= LEAST_COMPLETE * tally.records:
        misses, trials, aim = float(tally.missed), tally.complete, promise.joint_miss
    else:
        misses, trials = tally.missed_labels / tally.labels * tally.records, tally.records
        aim = float(promise.each_miss.mean())
    radius = float(set_radius(model.calibration.thresholds(tally.level)[-1]).mean())
    slow = step.state.slow.get(tally.level, Slow())
    slow = slow.after(turn, misses * tally.worth, trials * tally.worth, aim=aim, radius=radius, delay=delay)
    step.state.slow = step.state.slow | {tally.level: slow}

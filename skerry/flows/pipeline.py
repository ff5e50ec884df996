"""The flows. `run` is the README's diagram, and the others are parts of it."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import prefect
from prefect.events import emit_event
from prefect.settings import get_current_settings

from skerry.arguments import in_utc
from skerry.errors import Refusal
from skerry.flows import arrivals, chains, ending, logs, notify, tasks
from skerry.flows.arrivals import Table
from skerry.flows.done import Done
from skerry.flows.served import DRIFT_EVENT, resource_id, served_at
from skerry.storage.store import Store, opened
from skerry.tasks import progress
from skerry.tasks.monitor import Watch
from skerry.tasks.replay import History
from skerry.tasks.series_replay import SeriesHistory
from skerry.tasks.store import Mode

log = logging.getLogger(__name__)
if logging.getLogger("skerry").level == logging.NOTSET:
    logging.getLogger("skerry").setLevel(logging.INFO)  # so that runs show their progress in the UI
logs.shorten_refusals()
flow = partial(prefect.flow, persist_result=False)  # also inside a user's flow that persists its own


@flow(name="skerry-run")
def run(workspace: Path, file: Table, score: list[Table], mode: Mode = None) -> Done:
    """From a table to published sets."""
    with opened(workspace) as store:
        now = _now()
        valid = arrivals.checked(store, [file], advise=True)
        to_score = arrivals.checked(store, score)
        stored = arrivals.stored(store, valid, now, mode, to="train")

        roles = tasks.split(store, now, **tasks.after(stored))
        planned = tasks.plan(store, roles)
        groups = chains.train_groups(store, planned)
        fitted = tasks.head(planned, groups)
        model = tasks.calibrate(store, fitted)
        trained = chains.adopt(store, model, now, "trained by `skerry run`")

        # These are stored after training, so that any labels in them stay unseen.
        new = arrivals.stored(store, to_score, now, mode, to="score")
        done = Done([*stored, *new], trained=trained, framed=chains.framed(store, now, [trained, *new]))
        arrivals.remember(store, [file, *score], now, done)
        files, first = [one.seq for one in new], min(one.seq for one in stored)
        done.scored = chains.score(store, now, done.framed or [trained, *new], files, renew_from=first)
        return ending.reported(store, done, "training", now)


@flow(name="skerry-ingest")
def ingest(workspace: Path, files: list[Table], mode: Mode = None) -> Done:
    """Store files. All are checked before the first is stored."""
    with opened(workspace) as store:
        valid = arrivals.checked(store, files, advise=not store.layout.expectations.exists())
        now = _now()
        done = Done(arrivals.stored(store, valid, now, mode))
        arrivals.remember(store, files, now, done)
        chains.deliver(store, done, done.ingested)
        return ending.summed_up(store, done)


@flow(name="skerry-train")
def train(workspace: Path) -> Done:
    """Train and calibrate a model on the stored rows, and make it the champion."""
    with opened(workspace) as store:
        now = _now()
        trained = chains.adopt(
            store, chains.new_model(store, tasks.split(store, now)), now, "trained by `skerry train`"
        )
        return ending.reported(store, Done(trained=trained), "training", now)


@flow(name="skerry-calibrate")
def calibrate(workspace: Path) -> Done:
    """Calibrate the champion's networks again, as a new version."""
    with opened(workspace) as store:
        now = _now()
        champion = store.models.champion()
        roles = tasks.split(store, now)
        model = tasks.calibrate(store, store.models.load(champion.model_version), **tasks.after(roles))
        reason = f"version {champion.model_version} recalibrated"
        trained = chains.adopt(store, model, now, reason, champion.trained_at)
        return ending.reported(store, Done(trained=trained), "training", now)


@flow(name="skerry-score")
def score(workspace: Path, files: Sequence[Table] | None = None) -> Done:
    """Score the stored records that wait for an answer, and those of the given files."""
    with opened(workspace) as store:
        store.models.champion()
        now = _now()
        stored = arrivals.stored(store, arrivals.checked(store, files or ()), now, to="score")
        done = Done(stored, framed=chains.framed(store, now, stored))
        done.scored = chains.score(store, now, done.framed or stored, [one.seq for one in stored])
        arrivals.remember(store, files or (), now, done)
        ending.concluded(store, done, "scoring", now)
        return ending.summed_up(store, done)


@flow(name="skerry-nightly")
def nightly(workspace: Path, as_of: datetime | None = None) -> Done:
    """Ingest the inbox and the sources, judge new labels, track the threshold, check for drift, score and report."""
    with opened(workspace) as store:
        store.models.champion()
        now = _now(as_of)
        # The trigger that would start a retraining is on `serve`'s server only.
        is_served = (served_at(store.layout) or "nowhere") == get_current_settings().api.url
        done = arrivals.of_the_night(store, now)
        _night(store, now, done, retrain_here=not is_served)
        if is_served and done.watch and done.watch.retrain and not done.watch.is_spoiled:
            payload = {"reason": done.watch.retrain, "as_of": now.isoformat()}
            emit_event(DRIFT_EVENT, {"prefect.resource.id": resource_id(store.layout)}, payload=payload)
        tasks.tidy(store, now, **tasks.after(done.scored))
        ending.reported(store, done, "night", now)
        if alarms := done.alarms + ["a retraining was refused"] * bool(done.not_retrained):
            notify.tell(store.layout, ", ".join(alarms), done.summary)
        return done


@flow(name="skerry-retrain")
def retrain(workspace: Path, only_if_due: bool = False, as_of: datetime | None = None) -> Done:
    """Train a challenger, which takes over if it beats the champion on recent rows."""
    with opened(workspace) as store:
        store.models.champion()
        reason = store.state.retrain_due
        if only_if_due and not reason:
            log.info("No retraining is due")
            return Done()
        now = _now(as_of)
        trained = chains.challenge(store, now, f"retrained on {reason or 'request'}")
        return ending.reported(store, Done(trained=trained), "training", now)


@flow(name="skerry-backtest")
def backtest(workspace: Path, file: Path, warmup: timedelta, label_delay: timedelta) -> Done:
    """Replay a file's history through the nightly code."""
    with opened(workspace) as store, store.kept_warm():
        replay = SeriesHistory if store.schema.framing else History
        ((_, valid),) = arrivals.checked(store, [file])
        history = replay(store, valid, warmup, label_delay)
        start = history.start
        stored = tasks.store(store, history.labelled_at_start(), start, to="train")
        waiting = tasks.store(store, history.unlabelled_at_start(), start)
        model = chains.new_model(store, tasks.split(store, start, **tasks.after(stored)))
        trained = chains.adopt(store, model, start, "trained on the warm-up")
        chains.score(store, start, chains.framed(store, start, [trained, waiting]) or [trained, waiting])
        for now in progress.by_date("Replaying", history.nights()):
            done = Done([tasks.store(store, rows, now) for rows in history.arrivals(now)])
            _night(store, now, done, retrain_here=True)
            tasks.tidy(store, now, **tasks.after(done.scored))
            tasks.conclude(store, now, "night", **tasks.after(done.scored))
        policies, standing = history.sum_up()
        return ending.reported(store, Done(policies=policies), "backtest", history.nights()[-1], standing)


def _night(store: Store, now: datetime, done: Done, *, retrain_here: bool) -> None:
    """What follows a night's ingest.

    Records are scored first, so that a retraining delays no answer, unless the champion has learned wrong labels.
    """
    done.framed = chains.framed(store, now, done.ingested)
    done.watch = watch = tasks.monitor(store, now, **tasks.after(done.framed or done.ingested))
    if watch.is_spoiled:
        try:
            _retrain(store, now, done, watch)
        finally:
            done.scored = chains.score(store, now, [watch, done.trained])
        return
    done.scored = chains.score(store, now, watch, found=watch.found)
    if retrain_here and watch.retrain:
        chains.deliver(store, done, done.scored)
        _retrain(store, now, done, watch)


def _retrain(store: Store, now: datetime, done: Done, watch: Watch) -> None:
    try:
        done.trained = chains.challenge(store, now, f"retrained on {watch.retrain}", done.scored or watch)
    except Refusal as refusal:
        done.not_retrained = str(refusal)


def _now(as_of: datetime | None = None) -> datetime:
    return datetime.now(UTC) if as_of is None else in_utc(as_of)

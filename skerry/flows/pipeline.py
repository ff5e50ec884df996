"""The flows: ingest → validate → split → train → head → calibrate → evaluate → score → publish → report."""

import logging
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from prefect import flow
from prefect.events import emit_event

from skerry.errors import Refusal
from skerry.flows import steps
from skerry.flows.connection import DRIFT_EVENT, resource_id, served_at
from skerry.storage import registry
from skerry.storage.workspace import Workspace
from skerry.tasks import inbox
from skerry.tasks.ingest import Ingested, Mode
from skerry.tasks.monitor import Watch, retrain_due
from skerry.tasks.progress import bar
from skerry.tasks.replay import History, Policy
from skerry.tasks.score import Scored
from skerry.tasks.split import fix_split

log = logging.getLogger(__name__)


@dataclass
class Done:
    """What a flow did, for its summary."""

    ingested: list[Ingested] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)  # inbox files, with their reasons
    watch: Watch | None = None
    not_retrained: str | None = None  # why a retraining that was due was refused
    trained: steps.Trained | None = None
    scored: Scored | None = None
    policies: list[Policy] = field(default_factory=list)
    report: Path | None = None


def _now(as_of: datetime | None = None) -> datetime:
    if as_of is None:
        return datetime.now(UTC)
    return as_of.astimezone(UTC) if as_of.tzinfo else as_of.replace(tzinfo=UTC)


@flow(name="skerry-run")
def run(workspace: Path, file: Path, score: list[Path], mode: Mode = None) -> Done:
    """From a file to published sets."""
    with Workspace(workspace).locked() as ws:
        now = _now()
        labelled, *new = (steps.check_file(ws, path, advise=path is file) for path in (file, *score))
        ingested = [steps.ingest_rows(ws, labelled, now, mode, provided=fix_split)]
        trained = steps.train_model(ws, now, "trained by `skerry run`")
        # After training, so that labels in the files to score stay unseen.
        ingested += [steps.ingest_rows(ws, rows, now, mode, to_score=True) for rows in new]
        scored = steps.score_records(ws, now, [done.seq for done in ingested[1:]], again_from=ingested[0].seq)
        return Done(ingested, trained=trained, scored=scored, report=steps.report_on(ws, "training"))


@flow(name="skerry-ingest")
def ingest(workspace: Path, files: list[Path], mode: Mode = None) -> Done:
    """Store files. All are checked before the first is stored."""
    with Workspace(workspace).locked() as ws:
        first = not ws.expectations.exists()
        checked = [steps.check_file(ws, path, advise=first and path is files[0]) for path in files]
        return Done([steps.ingest_rows(ws, rows, _now(), mode) for rows in checked])


@flow(name="skerry-train")
def train(workspace: Path) -> Done:
    """Train and calibrate a model on the stored rows, and make it the champion."""
    with Workspace(workspace).locked() as ws:
        trained = steps.train_model(ws, _now(), "trained by `skerry train`")
        return Done(trained=trained, report=steps.report_on(ws, "training"))


@flow(name="skerry-calibrate")
def calibrate(workspace: Path) -> Done:
    """Calibrate the champion's networks again, as a new version."""
    with Workspace(workspace).locked() as ws:
        return Done(trained=steps.recalibrate_model(ws, _now()), report=steps.report_on(ws, "training"))


@flow(name="skerry-score")
def score(workspace: Path, files: list[Path] | None = None) -> Done:
    """Score the stored records that wait for an answer, and those of the given files.

    Args:
        workspace: The workspace's folder.
        files: Files to ingest and score, as paths on the machine that serves the workspace.
    """
    with Workspace(workspace).locked() as ws:
        registry.champion(ws)
        now, checked = _now(), [steps.check_file(ws, path) for path in files or ()]
        ingested = [steps.ingest_rows(ws, rows, now, to_score=True) for rows in checked]
        return Done(ingested, scored=steps.score_records(ws, now, [done.seq for done in ingested]))


@flow(name="skerry-nightly")
def nightly(workspace: Path, as_of: datetime | None = None) -> Done:
    """Ingest the inbox, judge new labels, track the threshold, check for drift, score and report.

    Args:
        workspace: The workspace's folder.
        as_of: The time to record, for a backfill. Now, if left empty.
    """
    with Workspace(workspace).locked() as ws:
        registry.champion(ws)
        now, done, served = _now(as_of), Done(), bool(served_at(ws))
        for path in ws.waiting():
            try:
                done.ingested.append(steps.ingest_rows(ws, steps.check_file(ws, path), now))
                inbox.put_away(ws, path, now)
            except Refusal as refusal:
                done.refused[inbox.put_away(ws, path, now, str(refusal)).name] = str(refusal)
                log.warning("Set aside %s: %s", path.name, refusal)
        _night(ws, now, done, retrain_here=not served)
        if served and done.watch and done.watch.retrain:
            payload = {"reason": done.watch.retrain, "as_of": now.isoformat()}
            emit_event(DRIFT_EVENT, {"prefect.resource.id": resource_id(ws)}, payload=payload)
        done.report = steps.report_on(ws, "night")
        return done


def _night(ws: Workspace, now: datetime, done: Done, *, retrain_here: bool) -> None:
    """What follows a night's ingest. Records are scored first, so that a failed retraining delays no answer."""
    done.watch = steps.monitor_night(ws, now)
    done.scored = steps.score_records(ws, now)
    if retrain_here and done.watch.retrain:
        try:
            done.trained = steps.train_model(ws, now, f"retrained on {done.watch.retrain}", challenger=True)
        except Refusal as refusal:
            done.not_retrained = str(refusal)


@flow(name="skerry-retrain")
def retrain(workspace: Path, only_if_due: bool = False, as_of: datetime | None = None) -> Done:
    """Train a challenger, which takes over if it beats the champion on recent rows.

    Args:
        workspace: The workspace's folder.
        only_if_due: Do nothing unless a nightly run has asked for a retraining that has not been done.
        as_of: The time to record. Now, if left empty.
    """
    with Workspace(workspace).locked() as ws:
        registry.champion(ws)
        reason = retrain_due(ws)
        if only_if_due and not reason:
            log.info("No retraining is due")
            return Done()
        trained = steps.train_model(ws, _now(as_of), f"retrained on {reason or 'request'}", challenger=True)
        return Done(trained=trained, report=steps.report_on(ws, "training"))


@flow(name="skerry-backtest")
def backtest(workspace: Path, file: Path, warmup: timedelta, label_delay: timedelta) -> Done:
    """Replay a file's history through the nightly code."""
    # While one connection stays open, the thousands of others open at no cost.
    with Workspace(workspace).locked() as ws, ws.store():
        history = History(ws, steps.check_file(ws, file), warmup, label_delay)
        labelled, unlabelled = history.warm_up()
        steps.ingest_rows(ws, labelled, history.start, provided=fix_split)
        steps.ingest_rows(ws, unlabelled, history.start)
        steps.train_model(ws, history.start, "trained on the warm-up")
        steps.score_records(ws, history.start)
        with bar("Replaying nights", len(history.nights())) as advance:
            for now in history.nights():
                for rows in history.arrivals(now):
                    steps.ingest_rows(ws, rows, now)
                _night(ws, now, Done(), retrain_here=True)
                advance(1)
        return Done(policies=history.sum_up(), report=steps.report_on(ws, "backtest"))

"""The flows that `skerry serve` offers in Prefect's UI.

They work on the workspace of the `serve` that starts them. A path among their parameters could be edited in the form,
and would go on naming the original in a copy of the workspace.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from prefect import Flow
from prefect.client.schemas.objects import FlowRun, State

from skerry.errors import Refusal
from skerry.flows import notify, pipeline
from skerry.flows.served import SERVED_WORKSPACE
from skerry.settings import ROLES, Settings
from skerry.storage.layout import Layout


def _tell_of_crash(flow: Flow[..., object], flow_run: FlowRun, state: State[object]) -> None:
    """A run that is killed, as for memory, cannot tell of it itself."""
    notify.tell(Layout(os.environ[SERVED_WORKSPACE]), "a run failed", state.message or "It crashed.")


@pipeline.flow(name="skerry-nightly", on_crashed=[_tell_of_crash])
def nightly(as_of: datetime | None = None) -> None:
    """Ingest the inbox, judge new labels, track, check for drift, score and report.

    Args:
        as_of: The time to record, for a backfill. Now, if left empty.
    """
    with _served() as workspace:
        pipeline.nightly.fn(workspace, as_of)


@pipeline.flow(name="skerry-retrain", on_crashed=[_tell_of_crash])
def retrain(only_if_due: bool = False, as_of: datetime | None = None) -> None:
    """Train a challenger, which takes over if it beats the champion on recent rows.

    Args:
        only_if_due: Do nothing unless a nightly run has asked for a retraining that has not been done.
        as_of: The time to record. Now, if left empty.
    """
    with _served() as workspace:
        pipeline.retrain.fn(workspace, only_if_due, as_of)


@pipeline.flow(name="skerry-score", on_crashed=[_tell_of_crash])
def score(files: list[Path] | None = None) -> None:
    """Score the stored records that wait for an answer, and those of the given files.

    Args:
        files: Files to ingest and score, as paths on the machine that serves the workspace.
    """
    with _served() as workspace:
        pipeline.score.fn(workspace, files)


@contextmanager
def _served() -> Iterator[Path]:
    layout = Layout(os.environ[SERVED_WORKSPACE])
    with notify.failure_told(layout):
        try:
            yield layout.root
        except Refusal as refusal:
            raise Refusal(for_the_form(str(refusal))) from None


def for_the_form(message: str) -> str:
    """A remedy names the command line's options. The form has none, so say where else they can be given."""
    options = {option: option[2:].replace("-", "_") for option in re.findall(r"(?<![\w-])--[a-z-]+", message)}
    keys = [key for key in options.values() if key in Settings.model_fields and key not in ROLES]
    if keys:
        return f"{message} This form has no options: set {' and '.join(keys)} in skerry.toml, and run it again."
    return f"{message} This form has no options: type that on the serving machine." if options else message

"""The pipeline's steps as Prefect tasks, and the short chains of them that several flows share."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, ParamSpec, TypeVar, cast

from prefect import task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE

from skerry import report
from skerry.errors import Refusal
from skerry.model.fitting import in_groups
from skerry.storage import registry
from skerry.storage.workspace import Workspace
from skerry.tasks import calibrate, evaluate, ingest, monitor, read, score, train, validate
from skerry.tasks.progress import bar

if TYPE_CHECKING:
    from skerry.flows.cluster import Cluster

log = logging.getLogger(__name__)
logging.getLogger("skerry").setLevel(logging.INFO)  # so that served runs show their progress in the UI
P = ParamSpec("P")
R = TypeVar("R")


def _task(name: str, function: Callable[P, R]) -> Callable[P, R]:
    """Never cached or persisted: a file can change under the same path, and the store knows what is done."""
    return cast("Callable[P, R]", task(name=name, cache_policy=NO_CACHE, persist_result=False)(function))


read_file = _task("read", read.read)
validate_rows = _task("validate", validate.validate)
ingest_rows = _task("ingest", ingest.ingest)
split_rows = _task("split", train.split)
plan_training = _task("plan", train.plan)
train_group = _task("train", train.train_group)
fit_head = _task("head", train.fit_head)
calibrate_model = _task("calibrate", calibrate.calibrate)
evaluate_model = _task("evaluate", evaluate.evaluate)
gate_model = _task("gate", evaluate.gate)
register_model = _task("register", evaluate.register)
plan_batch = _task("select", score.plan_batch)
score_shard = _task("score", score.score_shard)
publish_batch = _task("publish", score.publish_batch)
monitor_night = _task("monitor", monitor.monitor)
build_report = _task("report", report.build)


@dataclass(frozen=True)
class Trained:
    version: registry.Version
    evaluation: evaluate.Evaluation


class InTurn:
    """Stands in for a cluster on one machine, where each task uses every core."""

    count = 1

    def each(self, step: Callable[..., R], calls: Sequence[dict[str, object]]) -> Iterator[R]:
        return (step(**call) for call in calls)


def workers(workspace: Workspace) -> AbstractContextManager["InTurn | Cluster"]:
    """What runs a task once for each set of arguments."""
    if workspace.settings.cluster is None:
        return nullcontext(InTurn())
    if not find_spec("prefect_dask"):
        raise Refusal("skerry.toml names a cluster, which needs Dask. Install Skerry with its [dask] extra.")
    from skerry.flows import cluster

    return cluster.joined(workspace.settings.cluster, workspace)


def check_file(workspace: Workspace, path: Path, *, advise: bool = False) -> validate.Validated:
    log.info("Reading %s", path.name)
    return validate_rows(workspace, read_file(workspace, path, advise=advise))


def train_model(workspace: Workspace, now: datetime, reason: str, *, challenger: bool = False) -> Trained:
    split_rows(workspace, now)
    planned = plan_training(workspace)
    with workers(workspace) as pool:
        groups = in_groups(planned.members, pool.count, workspace.settings.preset)
        calls = [{"folder": planned.folder, "members": group, "settings": workspace.settings} for group in groups]
        trained = list(pool.each(train_group, calls))
    model = calibrate_model(workspace, fit_head(workspace, planned, trained))
    evaluation, verdict = evaluate_model(workspace, model), evaluate.Verdict(True, reason)
    if challenger:
        gated = gate_model(workspace, model)
        verdict = evaluate.Verdict(gated.wins, f"{reason}; {gated.reason}")
    return Trained(register_model(workspace, model, evaluation, verdict, now), evaluation)


def recalibrate_model(workspace: Workspace, now: datetime) -> Trained:
    champion = registry.champion(workspace)
    split_rows(workspace, now)
    model = calibrate_model(workspace, workspace.model_folder(champion.model_version))
    evaluation, verdict = (
        evaluate_model(workspace, model),
        evaluate.Verdict(True, f"version {champion.model_version} recalibrated"),
    )
    return Trained(register_model(workspace, model, evaluation, verdict, now, champion.trained_at), evaluation)


def score_records(
    workspace: Workspace, now: datetime, files: Sequence[int] = (), again_from: int | None = None
) -> score.Scored:
    batch, unusual = plan_batch(workspace, now, files, again_from), 0
    if batch.records:
        with workers(workspace) as pool, bar(f"Scoring {batch.records:,} records", len(batch.shards)) as advance:
            for found in pool.each(score_shard, [{"batch": batch, "shard": shard} for shard in batch.shards]):
                unusual += found
                advance(1)
    return publish_batch(workspace, batch, unusual)


def report_on(workspace: Workspace, kind: report.Kind) -> Path:
    built = build_report(workspace, kind)
    for key, markdown in built.artifacts.items():
        create_markdown_artifact(markdown, key=key)
    return built.path

"""Measures a calibrated model on the test rows, and weighs a challenger against the champion."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from skerry.model import Floats, Ints, metrics
from skerry.model.metrics import Coverage
from skerry.model.predictor import Model
from skerry.model.tables import as_codes
from skerry.report.measuring import measure
from skerry.saving import load_folder
from skerry.storage import registry, tables
from skerry.storage.workspace import Step, Workspace
from skerry.tasks.calibrate import local_compute
from skerry.tasks.split import recent_calibration_rows, rows_of


@dataclass(frozen=True)
class Evaluation:
    coverage: dict[float, tuple[Coverage, ...]]  # by level
    n_test: int
    pieces: float | None  # a set, at the monitored level
    examples: tuple[str, ...]


@dataclass(frozen=True)
class Verdict:
    wins: bool
    reason: str


def evaluate(workspace: Workspace, folder: Path) -> Evaluation:
    """Also leaves, in the model's folder, what a report shows of the test rows."""
    model: Model = load_folder(folder)["model"]
    calibration, rows = rows_of(workspace, "calibration", "test")
    if not len(rows):
        return Evaluation({}, 0, None, ())
    levels, compute = workspace.settings.level, local_compute(workspace)
    measure(model, calibration, rows, levels[0], compute).save(folder)
    forecast = model.forecast(rows.table, levels, compute, segments=rows.segments, medians=True)
    coverage = {}
    for sets in forecast.sets:
        covered = np.where(np.isnan(rows.y), np.nan, sets.contains(rows.y))
        coverage[sets.level] = strata(workspace, covered, sets.width(), forecast.medians, rows.segments, rows.units)
    sets = forecast.sets[0]
    labelled = np.argwhere(~np.isnan(rows.y))
    shown = labelled[np.random.default_rng(0).permutation(len(labelled))[:3]]
    examples = tuple(f"{sets.targets[j]}: {sets.describe(i, j)} (actual {rows.y[i, j]:,.6g})" for i, j in shown)
    return Evaluation(coverage, len(rows), float(sets.pieces.mean()), examples)


def strata(
    workspace: Workspace,
    covered: Floats,
    width: Floats,
    medians: Floats,
    segments: pd.Series | None,
    units: Ints | None,
) -> tuple[Coverage, ...]:
    named = None
    if segments is not None:  # under each segment's first spelling, as it stands in `records`
        codes = as_codes(segments, len(segments), "segments")[0]
        named = codes, list(segments.fillna("").groupby(codes).first())
    names, equally = workspace.schema.target_names, bool(workspace.schema.entity)
    return tuple(metrics.coverage(names, covered, width, medians, segments=named, groups=units, equally=equally))


def publish_coverage(
    step: Step, version: int, source: str, by_level: Iterable[tuple[float, Iterable[Coverage]]]
) -> None:
    stamp = {"evaluated_at": step.now, "model_version": version, "source": source, "seq": step.seq}
    rows = [asdict(row) | stamp | {"level": level} for level, found in by_level for row in found]
    step.append("coverage", [pa.Table.from_pylist(rows, tables.SCHEMAS["coverage"])])


def gate(workspace: Workspace, challenger: Path) -> Verdict:
    """The lower mean set score wins, on the same recent rows, with each target in units of its spread."""
    champion, level = registry.champion(workspace), workspace.settings.level[0]
    rows = recent_calibration_rows(workspace, champion.seq)
    models = [load_folder(folder)["model"] for folder in (workspace.model_folder(champion.model_version), challenger)]
    scores = []
    for model in models:
        (sets,) = model.forecast(rows.table, [level], local_compute(workspace), segments=rows.segments).sets
        score = metrics.set_score(sets.width(), metrics.distance(sets, rows.y), level)
        scores.append(float(np.nanmean(score / models[1].predictor.targets.array("scale"))))
    figures = (
        f"set score {scores[1]:.3g} against {scores[0]:.3g} for version {champion.model_version} "
        f"on {len(rows):,} recent rows"
    )
    return Verdict(scores[1] < scores[0], figures)


def register(
    workspace: Workspace,
    folder: Path,
    evaluation: Evaluation,
    verdict: Verdict,
    now: datetime,
    trained_at: datetime | None = None,
) -> registry.Version:
    """Store the model as the next version. It takes over if it won, unless the champion is pinned."""
    saved, level = load_folder(folder), workspace.settings.level[0]
    found = evaluation.coverage.get(level, ())
    joint = next((row for row in found if row.scope == "joint"), None)
    widths = [row.mpiw for row in found if row.scope == "target" and row.mpiw is not None]
    with workspace.step("register", now) as step:
        champion = registry.find_champion(step.db)
        version = registry.Version(
            model_version=len(registry.versions(step.db)) + 1,
            status="rejected" if not verdict.wins else "candidate" if champion and champion.pinned else "champion",
            pinned=False,
            reason=verdict.reason,
            created_at=now,
            trained_at=trained_at or now,
            seq=step.seq,
            preset=saved["preset"],
            n_train=saved["n_train"],
            n_calibration=len(saved["model"].calibration.depths),
            n_test=evaluation.n_test,
            level=level,
            **{name: getattr(joint, name, None) for name in ("picp", "picp_low", "picp_high")},
            mpiw=float(np.mean(widths)) if widths else None,
            pieces=evaluation.pieces,
        )
        for file in folder.iterdir():
            file.replace(step.staging(workspace.model_folder(version.model_version) / file.name))
        publish_coverage(step, version.model_version, "test", evaluation.coverage.items())
        registry.add(step, version)
    return version

"""Encodes the training rows, and chooses the members to train."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file

from skerry.conformal.predictor import Sample
from skerry.conformal.rows import Rows
from skerry.density import planning
from skerry.density.baseline import Named
from skerry.density.examples import Lessons
from skerry.density.planning import Group, Plan
from skerry.density.targets import Declared
from skerry.estimator.model import ALL_ROWS, Origin, Span
from skerry.monitoring.drift import Profile
from skerry.series.planning import HorizonPlan
from skerry.series.planning import prepare as prepare_forecasts
from skerry.settings import Settings
from skerry.storage.schema import declared_baseline, declared_bounds
from skerry.storage.store import Store
from skerry.tasks.progress import bar
from skerry.tasks.resources import compute_for
from skerry.tasks.split import Roles

log = logging.getLogger(__name__)
PROFILE_ROWS = 100_000  # give each share to within a third of a point, against an alarm at twenty


@dataclass(frozen=True)
class Planned:
    """All that training and the head need. Neither opens the store, so they can run on another machine."""

    plan: Plan | HorizonPlan
    groups: tuple[Group, ...]
    sample: Sample
    origin: Origin
    settings: Settings
    lessons_file: Path
    bounds: Declared
    baseline: Named

    def lessons(self) -> Lessons:
        """The file is mapped, so groups on one machine share its memory."""
        return Lessons.from_tensors(load_file(self.lessons_file))


def plan(store: Store, roles: Roles, span: Span = ALL_ROWS) -> Planned:
    settings, names = store.settings, store.schema.target_names
    rows = store.labelled.rows("train", roles.as_of, span.training)
    log.info("Training on %s rows", f"{len(rows):,}")
    compute = compute_for(settings)
    bounds, baseline = declared_bounds(store.table, settings) or None, declared_baseline(store.table, settings)
    asked: dict[str, Any] = {"bounds": bounds, "baseline": baseline, "preset": settings.preset, "seed": settings.seed}
    made: Plan | HorizonPlan
    with bar("Trying settings"):
        if framing := store.schema.framing:
            made, lessons = prepare_forecasts(rows, framing, compute=compute, **asked)
        else:
            asked |= {"clusters": rows.clusters, "weight": rows.weight}
            made, lessons = planning.prepare(rows.table, rows.y, names, compute=compute, **asked)
        groups = planning.choose_groups(made, lessons, compute)
    lessons_file = store.new_scratch() / "lessons.safetensors"
    save_file(lessons.tensors(), lessons_file)
    sample = Sample.draw(rows.table, len(names), settings.seed)
    return Planned(made, tuple(groups), sample, _origin(made, rows, span), settings, lessons_file, bounds, baseline)


def _origin(made: Plan | HorizonPlan, rows: Rows, span: Span) -> Origin:
    if isinstance(made, HorizonPlan):  # its inputs are in each window's own units, and so cannot drift
        return Origin(made.encoder.framing.columns, named=True, flat=False, rows=len(rows))
    some = rows.table.iloc[:: max(1, len(rows) // PROFILE_ROWS)]
    watched = (feature for feature in made.encoder.features if feature.kind != "time")
    profiles = tuple(Profile.fit(feature, some[feature.name]) for feature in watched)
    flat = len(made.targets) == 1
    return Origin(tuple(rows.table.columns), named=True, flat=flat, rows=len(rows), profiles=profiles, span=span)

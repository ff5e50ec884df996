"""The format of a saved `DisjointRegressor`: its own keys and tensors, around the parts in `document`."""

from dataclasses import replace
from typing import Any

import numpy as np

from skerry.density.baseline import Baseline, Habits
from skerry.density.course import Course
from skerry.density.encoding import Encoder
from skerry.density.ensemble import Ensemble
from skerry.density.features import Feature
from skerry.density.reading import Reading
from skerry.density.targets import Targets
from skerry.density.trend import Trend
from skerry.estimator import document
from skerry.estimator.document import Json, Tensors, from_json, optional_array, read_keys, to_json, written
from skerry.estimator.kept import Kept
from skerry.estimator.model import Model
from skerry.monitoring.drift import Profile

# For each part, its keys in the file and the attributes that they fill.
PROFILE = {"edges": "edges", "shares": "shares", "rows": "rows"}
FEATURE = {
    "name": "name",
    "kind": "kind",
    "centre": "centre",
    "scale": "scale",
    "low": "low",
    "high": "high",
    "has_gaps": "gaps",
    "cycle_days": "cycles",
    "categories": "categories",
    "recurring_values": "repeats",
    "gap_share": "gap_share",
    "rare_share": "rare_share",
    "zoned": "zoned",
}
TREND = {"time_feature": "time", "first_day": "low", "last_day": "high", "series_feature": "series"}
TREND_TENSORS = {"doubt": "doubt", "series_slopes": "own"}
COURSE = {
    "days": "days",
    "levels": "levels",
    "slope_before": "slope_before",
    "slope": "slope",
    "curve": "curve",
    "lag": "lag",
    "growth": "growth",
}
BASELINE = {"features": "features", "trust": "trust"}
HABITS = {"usual": "usual", "low": "low", "high": "high", "slope": "slope"}


def write(model: Model) -> tuple[Json, Tensors]:
    ensemble = model.ensemble
    content, arrays = document.write_shared(model, ensemble.members, ensemble.twins)
    content |= {
        "profiles": [{"feature": one.feature.name} | written(one, PROFILE) for one in model.origin.profiles],
        "features": [written(feature, FEATURE) for feature in ensemble.encoder.features],
        "left_out": to_json(ensemble.encoder.left_out),
        "targets": [document.target_written(target) for target in ensemble.targets.each],
        "trend": ensemble.trend and _trend_written(ensemble.trend),
        "baseline": ensemble.baseline and _baseline_written(ensemble.baseline),
    }
    arrays |= {"features.whitening": ensemble.encoder.whitening, "features.strangeness": ensemble.strangeness}
    for name, trend in {
        "trend": ensemble.trend,
        "baseline": ensemble.baseline.trend if ensemble.baseline else None,
    }.items():
        if trend:
            arrays |= {f"{name}.{key}": getattr(trend, attribute) for key, attribute in TREND_TENSORS.items()}
    if model.kept:
        arrays |= _kept_written(model.kept)
    return content, document.own_tensors(arrays)


def read(content: Json, tensors: Tensors) -> Model:
    features = {saved["name"]: Feature(**read_keys(saved, FEATURE)) for saved in content["features"]}
    ensemble = Ensemble(
        Encoder(tuple(features.values()), tensors["features.whitening"], from_json(content["left_out"])),
        Targets(tuple(map(document.target_read, content["targets"]))),
        *document.networks_read(content, tensors),
        content["trend"] and _trend_read(content["trend"], "trend", tensors),
        optional_array(tensors, "features.strangeness"),
        content["baseline"] and _baseline_read(content["baseline"], tensors),
    )
    kept = _kept_read(tensors, ensemble.encoder) if "kept.rows" in tensors else None
    model = document.read_shared(content, tensors, ensemble, kept)
    profiles = tuple(Profile(features[saved["feature"]], **read_keys(saved, PROFILE)) for saved in content["profiles"])
    return replace(model, origin=replace(model.origin, profiles=profiles))


def _trend_written(trend: Trend) -> Json:
    return written(trend, TREND) | {"courses": [written(course, COURSE) for course in trend.courses]}


def _trend_read(saved: Json, name: str, tensors: Tensors) -> Trend:
    arrays = {attribute: optional_array(tensors, f"{name}.{key}") for key, attribute in TREND_TENSORS.items()}
    courses = tuple(Course(**read_keys(course, COURSE)) for course in saved["courses"])
    return Trend(**read_keys(saved, TREND), courses=courses, **arrays)


def _baseline_written(baseline: Baseline) -> Json:
    habits = [written(one, HABITS) for one in baseline.habits]
    return written(baseline, BASELINE) | {"habits": habits, "trend": baseline.trend and _trend_written(baseline.trend)}


def _baseline_read(saved: Json, tensors: Tensors) -> Baseline:
    habits = tuple(Habits(**read_keys(one, HABITS)) for one in saved["habits"])
    trend = saved["trend"] and _trend_read(saved["trend"], "baseline", tensors)
    return Baseline(**read_keys(saved, BASELINE), habits=habits, trend=trend)


def _kept_written(kept: Kept) -> dict[str, Any]:
    values = np.array(kept.reading.values, np.float64).reshape(-1, len(kept.y))
    lost = np.zeros(values.shape, bool)
    for j, cells in kept.reading.lost.items():
        lost[j] = cells
    return {"kept.rows": kept.rows, "kept.values": values, "kept.lost": lost, "kept.labels": kept.y}


def _kept_read(tensors: Tensors, encoder: Encoder) -> Kept:
    rows, values, lost, y = (tensors[f"kept.{name}"].numpy() for name in ("rows", "values", "lost", "labels"))
    columns = zip(encoder.features, values, strict=True)
    typed = tuple(column.astype(np.int32) if feature.kind == "text" else column for feature, column in columns)
    return Kept(rows, Reading(len(y), typed, {j: cells for j, cells in enumerate(lost) if cells.any()}), y)

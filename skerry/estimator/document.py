"""The model's format: every key of `model.json`, and every tensor's name.

These names are a promise to saved models. The classes may change freely, as long as this file maps them.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from skerry.choices import SetShape
from skerry.conformal.calibration import Calibration
from skerry.conformal.predictor import Predictor
from skerry.conformal.residuals import Calibrated
from skerry.conformal.tails import Tails
from skerry.density.baseline import Baseline, Habits
from skerry.density.course import Course
from skerry.density.encoding import Encoder
from skerry.density.ensemble import Ensemble
from skerry.density.features import Feature
from skerry.density.head import Head
from skerry.density.interface import Density
from skerry.density.lattice import Lattice
from skerry.density.network import Architecture, Members
from skerry.density.reading import Reading
from skerry.density.targets import Target, Targets
from skerry.density.trend import Trend
from skerry.estimator.kept import Kept
from skerry.estimator.model import Further, Model, Origin, Params, Span
from skerry.monitoring.drift import Profile

Json = dict[str, Any]
Tensors = dict[str, Tensor]

# For each part, its keys in the file and the attributes that they fill.
PARAMS = {
    "level": "level",
    "preset": "preset",
    "objective": "objective",
    "calibration": "calibration",
    "bounds": "bounds",
    "seed": "random_state",
    "shape": "shape",
    "baseline": "baseline",
}
ORIGIN = {"columns": "columns", "columns_are_named": "named", "y_is_flat": "flat", "training_rows": "rows"}
SPAN = {"trained_since": "training", "calibrated_since": "calibration"}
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
TARGET = {
    "name": "name",
    "centre": "centre",
    "scale": "scale",
    "lower": "lower",
    "upper": "upper",
    "whole": "whole",
    "grades": "grades",
    "piles": "piles",
    "bend": "bend",
    "bend_top": "top",
}
LATTICE = {"origin": "origin", "spacing": "spacing", "decimals": "decimals", "slack": "slack"}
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
NETWORK_TENSORS = {"weights": "weights", "gains": "gains", "temperature": "temperature"}
BASELINE = {"features": "features", "trust": "trust"}
HABITS = {"usual": "usual", "low": "low", "high": "high", "slope": "slope"}
CALIBRATION_TENSORS = {"depths": "depths", "entities": "entities", "segments": "segments", "weights": "weight"}
OTHER_SHAPES: tuple[SetShape, ...] = ("interval", "upper", "lower")
HEAD = {"adaptivity": "adaptivity", "drops_slivers": "drops_slivers"}
NETWORK = {
    "numbers": "numbers",
    "whitened": "whitened",
    "plain": "plain",
    "texts": "texts",
    "recurring": "repeats",
    "vocabulary": "vocabulary",
    "targets": "targets",
    "hidden": "hidden",
    "waves": "waves",
    "embedding": "embedding",
    "gaussians": "gaussians",
    "losable": "losable",
    "piles": "piles",
    "forecasts": "forecasts",
    "free_scales": "free_scales",
}


def write(model: Model) -> tuple[Json, Tensors]:
    ensemble = model.ensemble
    content, arrays = write_shared(model, ensemble.members, ensemble.twins)
    content |= {
        "profiles": [{"feature": one.feature.name} | written(one, PROFILE) for one in model.origin.profiles],
        "features": [written(feature, FEATURE) for feature in ensemble.encoder.features],
        "left_out": to_json(ensemble.encoder.left_out),
        "targets": [target_written(target) for target in ensemble.targets.each],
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
    return content, own_tensors(arrays)


def read(content: Json, tensors: Tensors) -> Model:
    features = {saved["name"]: Feature(**read_keys(saved, FEATURE)) for saved in content["features"]}
    ensemble = Ensemble(
        Encoder(tuple(features.values()), tensors["features.whitening"], from_json(content["left_out"])),
        Targets(tuple(map(target_read, content["targets"]))),
        *networks_read(content, tensors),
        content["trend"] and _trend_read(content["trend"], "trend", tensors),
        _optional(tensors, "features.strangeness"),
        content["baseline"] and _baseline_read(content["baseline"], tensors),
    )
    kept = _kept_read(tensors, ensemble.encoder) if "kept.rows" in tensors else None
    model = read_shared(content, tensors, ensemble, kept)
    profiles = tuple(Profile(features[saved["feature"]], **read_keys(saved, PROFILE)) for saved in content["profiles"])
    return replace(model, origin=replace(model.origin, profiles=profiles))


def write_shared(model: Model, members: Members, twins: Members | None) -> tuple[Json, dict[str, Any]]:
    """What a model has whatever its density is."""
    content = {
        "params": written(model.params, PARAMS),
        "origin": written(model.origin, ORIGIN) | written(model.origin.span, SPAN),
        "network": written(members.architecture, NETWORK),
        "head": written(model.predictor.head, HEAD),
        "calibration": _calibration_written(model.calibration),
    }
    arrays = {"head.weights": model.predictor.head.weights, "head.tails": model.predictor.tails.scores}
    for name, networks in {"network": members, "twins": twins}.items():
        if networks:
            arrays |= {f"{name}.{key}": getattr(networks, attribute) for key, attribute in NETWORK_TENSORS.items()}
    return content, arrays | calibrated_arrays(model)


def read_shared(content: Json, tensors: Tensors, density: Density, kept: Kept | None) -> Model:
    head = Head(tensors["head.weights"], **read_keys(content["head"], HEAD))
    tails = Tails(tensors["head.tails"].numpy())
    calibration, further = calibrated_read(content, tensors, tails)
    origin = Origin(**read_keys(content["origin"], ORIGIN), span=Span(**read_keys(content["origin"], SPAN)))
    params = Params(**read_keys(content["params"], PARAMS))
    return Model(Predictor(density, head, tails), params, origin, calibration, kept, further)


def calibrated_arrays(model: Model) -> dict[str, Any]:
    arrays = _calibration_arrays(model.shaped("pieces").calibration)
    if further := model.further:
        arrays |= {f"calibration.{shape}": further.depths[shape] for shape in OTHER_SHAPES}
        arrays["calibration.ranks"] = further.ranks
    return arrays


def calibrated_read(content: Json, tensors: Tensors, tails: Tails) -> tuple[Calibration, Further | None]:
    calibration = _calibration_read(content["calibration"], tensors, tails)
    if "calibration.ranks" not in tensors:
        return calibration, None
    depths = {shape: tensors[f"calibration.{shape}"].numpy() for shape in OTHER_SHAPES}
    return calibration, Further(depths | {"pieces": calibration.depths}, tensors["calibration.ranks"].numpy())


def write_calibrator(calibrated: Calibrated, params: Json) -> tuple[Json, Tensors]:
    """What `BetaOptim` saves."""
    calibration = calibrated.calibration
    content = {
        "params": {key: to_json(params[name]) for key, name in PARAMS.items() if name in params},
        "targets": [target_written(target) for target in calibrated.targets.each],
        "calibration": _calibration_written(calibration),
        "scaled": calibrated.is_scaled,
    }
    arrays = {"tails": calibration.tails.scores, "scores": calibrated.scores}
    return content, own_tensors(arrays | _calibration_arrays(calibration))


def read_calibrator(content: Json, tensors: Tensors) -> tuple[Calibrated, Json]:
    targets = Targets(tuple(map(target_read, content["targets"])))
    calibration = _calibration_read(content["calibration"], tensors, Tails(tensors["tails"].numpy()))
    params = {PARAMS[key]: from_json(value) for key, value in content["params"].items()}
    return Calibrated(targets, calibration, tensors["scores"].numpy(), content["scaled"]), params


def _calibration_written(calibration: Calibration) -> Json:
    return {"method": calibration.method, "segments": calibration.segment_names, "sides": calibration.sides}


def _calibration_arrays(calibration: Calibration) -> dict[str, Any]:
    return {f"calibration.{key}": getattr(calibration, attribute) for key, attribute in CALIBRATION_TENSORS.items()}


def _calibration_read(saved: Json, tensors: Tensors, tails: Tails) -> Calibration:
    arrays = {attribute: _optional(tensors, f"calibration.{key}") for key, attribute in CALIBRATION_TENSORS.items()}
    return Calibration(saved["method"], tails, segment_names=tuple(saved["segments"]), sides=saved["sides"], **arrays)


def target_written(target: Target) -> Json:
    return written(target, TARGET) | {"lattice": target.lattice and written(target.lattice, LATTICE)}


def target_read(saved: Json) -> Target:
    return Target(
        **read_keys(saved, TARGET), lattice=saved["lattice"] and Lattice(**read_keys(saved["lattice"], LATTICE))
    )


def networks_read(content: Json, tensors: Tensors) -> tuple[Members, Members | None]:
    """The members and their twins."""

    def named(name: str) -> Members:
        parts = {attribute: tensors[f"{name}.{key}"] for key, attribute in NETWORK_TENSORS.items()}
        return Members(Architecture(**read_keys(content["network"], NETWORK)), **parts)

    return named("network"), named("twins") if "twins.weights" in tensors else None


def _trend_written(trend: Trend) -> Json:
    return written(trend, TREND) | {"courses": [written(course, COURSE) for course in trend.courses]}


def _trend_read(saved: Json, name: str, tensors: Tensors) -> Trend:
    arrays = {attribute: _optional(tensors, f"{name}.{key}") for key, attribute in TREND_TENSORS.items()}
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


def written(part: object, keys: Mapping[str, str]) -> Json:
    return {key: to_json(getattr(part, attribute)) for key, attribute in keys.items()}


def read_keys(saved: Json, keys: Mapping[str, str]) -> dict[str, Any]:
    return {attribute: from_json(saved[key]) for key, attribute in keys.items()}


def to_json(value: Any) -> Any:
    """JSON has no infinity, so that is {"float": "inf"}. A mapping is {"items": pairs}, as its keys are users' text."""
    if isinstance(value, Mapping):
        return {"items": to_json(list(value.items()))}
    if isinstance(value, tuple | list | np.ndarray):
        return [to_json(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return {"float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value


def from_json(value: Any) -> Any:
    match value:
        case {"items": pairs}:
            return dict(from_json(pairs))
        case {"float": text}:
            return float(text)
        case list():
            return tuple(from_json(item) for item in value)
    return value


def own_tensors(arrays: Mapping[str, Any]) -> Tensors:
    """safetensors takes only contiguous tensors that share no memory."""
    present = ((name, np.asarray(array)) for name, array in arrays.items() if array is not None)
    return {name: torch.from_numpy(np.array(array, order="C")) for name, array in present}


def _optional(tensors: Tensors, name: str) -> Any:
    return tensors[name].numpy() if name in tensors else None

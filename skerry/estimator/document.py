"""The parts that saved models are made of: their keys in `model.json`, and their tensors' names.

These names are a promise to saved models. The classes may change freely, as long as this file maps them.
`regressor_document` and `forecast_document` add what is particular to each kind of model.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from skerry.choices import SetShape
from skerry.conformal.calibration import Calibration
from skerry.conformal.predictor import Predictor
from skerry.conformal.residuals import Calibrated
from skerry.conformal.tails import Tails
from skerry.density.head import Head
from skerry.density.interface import Density
from skerry.density.lattice import Lattice
from skerry.density.network import Architecture, Members
from skerry.density.targets import Target, Targets
from skerry.estimator.kept import Kept
from skerry.estimator.model import Further, Model, Origin, Params, Span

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
NETWORK_TENSORS = {"weights": "weights", "gains": "gains", "temperature": "temperature"}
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
    arrays = {
        attribute: optional_array(tensors, f"calibration.{key}") for key, attribute in CALIBRATION_TENSORS.items()
    }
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


def optional_array(tensors: Tensors, name: str) -> Any:
    return tensors[name].numpy() if name in tensors else None

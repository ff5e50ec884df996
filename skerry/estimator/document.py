"""The model's format: every key of `model.json`, and every tensor's name.

These names are a promise to saved models. The classes may change freely, as long as this file maps them.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from skerry.conformal.calibration import Calibration
from skerry.conformal.predictor import Predictor
from skerry.conformal.tails import Tails
from skerry.density.ensemble import Ensemble
from skerry.density.features import Encoder, Feature
from skerry.density.head import Head
from skerry.density.network import Architecture, Members
from skerry.density.targets import Target, Targets
from skerry.estimator.model import Model, Origin, Params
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
}
ORIGIN = {"columns": "columns", "columns_are_named": "named", "y_is_flat": "flat", "training_rows": "rows"}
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
    "closed": "closed",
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
    "zero_is_a_piece": "zeros",
}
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
}


def write(model: Model) -> tuple[Json, Tensors]:
    ensemble, calibration = model.predictor.density, model.calibration
    assert isinstance(ensemble, Ensemble), "only Skerry's own density has a format"
    content = {
        "params": _written(model.params, PARAMS),
        "origin": _written(model.origin, ORIGIN),
        "profiles": [{"feature": one.feature.name} | _written(one, PROFILE) for one in model.origin.profiles],
        "features": [_written(feature, FEATURE) for feature in ensemble.encoder.features],
        "targets": [_written(target, TARGET) for target in ensemble.targets.each],
        "network": _written(ensemble.members.architecture, NETWORK),
        "head": {"adaptivity": model.predictor.head.adaptivity},
        "calibration": {"method": calibration.method, "segments": calibration.segment_names},
    }
    arrays = {
        "features.whitening": ensemble.encoder.whitening,
        "network.weights": ensemble.members.weights,
        "network.gains": ensemble.members.gains,
        "network.temperature": ensemble.members.temperature,
        "head.weights": model.predictor.head.weights,
        "head.tails": model.predictor.tails.scores,
        "calibration.depths": calibration.depths,
        "calibration.entities": calibration.entities,
        "calibration.segments": calibration.segments,
    }
    return content, {name: _own_tensor(array) for name, array in arrays.items() if array is not None}


def read(content: Json, tensors: Tensors) -> Model:
    features = {saved["name"]: Feature(**_read(saved, FEATURE)) for saved in content["features"]}
    ensemble = Ensemble(
        Encoder(tuple(features.values()), tensors["features.whitening"]),
        Targets(tuple(Target(**_read(saved, TARGET)) for saved in content["targets"])),
        Members(
            Architecture(**_read(content["network"], NETWORK)),
            tensors["network.weights"],
            tensors["network.gains"],
            tensors["network.temperature"],
        ),
    )
    head = Head(tensors["head.weights"], content["head"]["adaptivity"])
    tails = Tails(tensors["head.tails"].numpy())
    profiles = tuple(Profile(features[saved["feature"]], **_read(saved, PROFILE)) for saved in content["profiles"])
    calibration = Calibration(
        content["calibration"]["method"],
        tails,
        tensors["calibration.depths"].numpy(),
        _optional(tensors, "calibration.entities"),
        _optional(tensors, "calibration.segments"),
        tuple(content["calibration"]["segments"]),
    )
    params = Params(**_read(content["params"], PARAMS))
    origin = Origin(**_read(content["origin"], ORIGIN), profiles=profiles)
    return Model(Predictor(ensemble, head, tails), params, origin, calibration)


def _written(part: object, keys: Mapping[str, str]) -> Json:
    return {key: to_json(getattr(part, attribute)) for key, attribute in keys.items()}


def _read(saved: Json, keys: Mapping[str, str]) -> dict[str, Any]:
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


def _own_tensor(array: Any) -> Tensor:
    """safetensors takes only contiguous tensors that share no memory."""
    return torch.from_numpy(np.array(np.asarray(array), order="C"))


def _optional(tensors: Tensors, name: str) -> Any:
    return tensors[name].numpy() if name in tensors else None

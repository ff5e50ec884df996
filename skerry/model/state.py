"""A model's parts as JSON and named tensors, and back. Only the classes listed here can be rebuilt."""

import math
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from skerry.model.alarms import Profile
from skerry.model.calibration import Calibration, Tails
from skerry.model.features import Encoder, Feature, Inputs
from skerry.model.fitting import Plan
from skerry.model.head import Head
from skerry.model.network import Architecture, Members, Style
from skerry.model.predictor import Model, Predictor
from skerry.model.targets import Target, Targets
from skerry.model.training import Examples, Member, Schedule

SAVED = (Model, Predictor, Calibration, Tails, Encoder, Feature, Targets, Target, Members, Architecture, Head, Profile)
CLASSES = {cls.__name__: cls for cls in (*SAVED, Plan, Examples, Inputs, Schedule, Member, Style)}


def flatten(value: Any, tensors: dict[str, Tensor], path: str = "model") -> Any:
    """`value` as JSON, with its arrays moved into `tensors`."""
    if isinstance(value, Tensor | np.ndarray):
        tensors[path] = (value if isinstance(value, Tensor) else torch.tensor(value)).contiguous()
        return {"tensor" if isinstance(value, Tensor) else "array": path}
    if is_dataclass(value):
        names = [f.name for f in fields(value) if f.compare]
        return {"class": type(value).__name__} | {n: flatten(getattr(value, n), tensors, f"{path}.{n}") for n in names}
    if isinstance(value, tuple | list):
        return [flatten(item, tensors, f"{path}.{i}") for i, item in enumerate(value)]
    if isinstance(value, dict):
        return {"items": flatten(list(value.items()), tensors, path)}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    return value.item() if isinstance(value, np.generic) else value


def rebuild(value: Any, tensors: dict[str, Tensor]) -> Any:
    match value:
        case {"class": name, **parts}:
            return CLASSES[name](**{str(key): rebuild(part, tensors) for key, part in parts.items()})
        case {"tensor": path}:
            return tensors[path]
        case {"array": path}:
            return tensors[path].numpy()
        case {"items": items}:
            return dict(rebuild(items, tensors))
        case {"float": text}:
            return float(text)
        case list():
            return tuple(rebuild(item, tensors) for item in value)
    return value

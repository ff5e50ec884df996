"""A model's folder: `model.json` and one safetensors file, never pickle."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from safetensors.torch import load, save

from skerry.conformal.residuals import Calibrated
from skerry.errors import Refusal
from skerry.estimator import document, forecast_document, regressor_document, upgrades
from skerry.estimator.document import Json, Tensors
from skerry.estimator.model import Model

R = TypeVar("R")
FORMAT = 2
DIGITS = 16  # of the weights' SHA-256, in their file's name: enough to show damage


def save_model(folder: Path, model: Model) -> None:
    if model.totals:
        _save(folder, "Forecaster", *forecast_document.write(model))
    else:
        _save(folder, "DisjointRegressor", *regressor_document.write(model))


def load_model(folder: Path) -> Model:
    """A model of this format or an earlier one. The folder is left as it is."""
    return _load(folder, "DisjointRegressor", regressor_document.read)


def load_forecaster(folder: Path) -> Model:
    return _load(folder, "Forecaster", forecast_document.read)


def save_calibrator(folder: Path, calibrated: Calibrated, params: Json) -> None:
    _save(folder, "BetaOptim", *document.write_calibrator(calibrated, params))


def load_calibrator(folder: Path) -> tuple[Calibrated, Json]:
    return _load(folder, "BetaOptim", document.read_calibrator)


def _save(folder: Path, kind: str, content: Json, tensors: Tensors) -> None:
    """An earlier model in the folder stays whole until the last rename."""
    data = save(tensors)
    weights = folder / _weights_name(data)
    text = json.dumps({"format": FORMAT, "kind": kind, "weights": weights.name, "content": content})
    folder.mkdir(parents=True, exist_ok=True)
    _replace(weights, data)
    _replace(folder / "model.json", text.encode())
    for stale in set(folder.glob(f"weights-{'?' * DIGITS}.safetensors")) - {weights}:
        stale.unlink()


def _load(folder: Path, kind: str, read: Callable[[Json, Tensors], R]) -> R:
    try:
        saved = json.loads((folder / "model.json").read_bytes())
        version = saved["format"]
        if version > FORMAT:
            raise Refusal(
                f"The model in {folder} has format {version}, and this Skerry reads up to {FORMAT}. Upgrade it."
            )
        if (found := saved["kind"] if version > 1 else "DisjointRegressor") != kind:
            raise Refusal(f"{folder} holds a {found}, and not a {kind}. Open it with {found}.load.")
        weights = folder / Path(saved["weights"]).name
        data = weights.read_bytes()
    except (OSError, json.JSONDecodeError, KeyError, TypeError) as error:
        raise Refusal(f"{folder} holds no whole Skerry model ({error}). Name the folder that save() wrote.") from error
    if _weights_name(data) != weights.name:
        raise Refusal(f"{weights} is damaged: its content does not match its name. Restore it from a copy.")
    try:
        content, tensors = saved["content"], load(data)
        if version == 1:
            content, tensors = upgrades.from_format_1(content, tensors)
        return read(content, tensors)
    except (KeyError, TypeError) as error:
        raise Refusal(f"{folder / 'model.json'} is damaged ({error}). Restore it from a copy.") from None


def _weights_name(data: bytes) -> str:
    return f"weights-{hashlib.sha256(data).hexdigest()[:DIGITS]}.safetensors"


def _replace(path: Path, data: bytes) -> None:
    partial = path.with_suffix(".partial")
    partial.write_bytes(data)
    partial.replace(path)

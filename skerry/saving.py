"""Models on disk: JSON and safetensors, never pickle."""

import hashlib
import json
from pathlib import Path
from typing import Any

from safetensors.torch import load, save
from torch import Tensor

from skerry.errors import Refusal
from skerry.model.state import flatten, rebuild

FORMAT = 1


def save_folder(folder: Path, value: Any) -> None:
    """Write `model.json` and the tensors that it names. An earlier model there stays whole until the last rename."""
    tensors: dict[str, Tensor] = {}
    content = flatten(value, tensors)
    data = save({name: tensor.clone() for name, tensor in tensors.items()})
    weights = folder / f"weights-{hashlib.sha256(data).hexdigest()[:16]}.safetensors"
    document = json.dumps({"format": FORMAT, "weights": weights.name, "content": content})
    folder.mkdir(parents=True, exist_ok=True)
    for path, payload in ((weights, data), (folder / "model.json", document.encode())):
        path.with_suffix(".partial").write_bytes(payload)
        path.with_suffix(".partial").replace(path)
    for stale in set(folder.glob(f"weights-{'?' * 16}.safetensors")) - {weights}:
        stale.unlink()


def load_folder(folder: Path) -> Any:
    try:
        document = json.loads((folder / "model.json").read_bytes())
        version, weights = document["format"], folder / Path(document["weights"]).name
        if version > FORMAT:
            raise Refusal(
                f"The model in {folder} has format {version}, and this Skerry reads up to {FORMAT}. Upgrade it."
            )
        data = weights.read_bytes()
    except (OSError, json.JSONDecodeError, KeyError) as error:
        raise Refusal(f"{folder} holds no whole Skerry model ({error}). Name the folder that save() wrote.") from None
    if hashlib.sha256(data).hexdigest()[:16] not in weights.name:
        raise Refusal(f"{weights} is damaged: its content does not match its name. Restore it from a copy.")
    try:
        return rebuild(document["content"], load(data))
    except (KeyError, TypeError) as error:
        raise Refusal(f"{folder / 'model.json'} is damaged ({error}). Restore it from a copy.") from None

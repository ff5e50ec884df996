"""Rewrites a saved model of an earlier format in the terms of the present one. It knows files, and no classes."""

from skerry.estimator.document import Json, Tensors

RENAMED_IN_2 = {
    "feature": {"gaps": "has_gaps", "cycles": "cycle_days", "repeats": "recurring_values"},
    "target": {"zeros": "zero_is_a_piece"},
    "network": {"repeats": "recurring"},
    "params": {"random_state": "seed"},
}


def from_format_1(content: Json, tensors: Tensors) -> tuple[Json, Tensors]:
    """Format 1 nested its parts, each with a reference such as {"tensor": NAME} wherever it had an array."""
    top = dict(content["items"])
    predictor, calibration = top["model"]["predictor"], top["model"]["calibration"]
    members = predictor["members"]
    upgraded = {
        "params": _renamed(dict(top["params"]["items"]), "params"),
        "origin": {
            "columns": top["columns"],
            "columns_are_named": top["named"],
            "y_is_flat": top["flat"],
            "training_rows": top.get("n_train"),  # only a workspace's models had this, and the profiles
        },
        "profiles": [profile | {"feature": profile["feature"]["name"]} for profile in top.get("profiles", ())],
        "features": [_renamed(feature, "feature") | {"zoned": None} for feature in predictor["encoder"]["features"]],
        "targets": [_renamed(target, "target") for target in predictor["targets"]["each"]],
        "network": _renamed(members["architecture"], "network"),
        "head": {"adaptivity": predictor["head"]["adaptivity"]},
        "calibration": {"method": calibration["method"], "segments": calibration["segment_names"]},
    }
    references = {
        "features.whitening": predictor["encoder"]["whitening"],
        "network.weights": members["weights"],
        "network.gains": members["gains"],
        "network.temperature": members["temperature"],
        "head.weights": predictor["head"]["weights"],
        "head.tails": predictor["tails"]["scores"],
        "calibration.depths": calibration["depths"],
        "calibration.entities": calibration["groups"],
        "calibration.segments": calibration["segments"],
    }
    return upgraded, {name: tensors[old.get("tensor") or old["array"]] for name, old in references.items() if old}


def _renamed(part: Json, kind: str) -> Json:
    return {RENAMED_IN_2[kind].get(key, key): value for key, value in part.items()}

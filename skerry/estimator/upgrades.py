"""Rewrites a saved model of an earlier format in the terms of the present one. It knows files, and no classes."""

from skerry.estimator.document import Json, Tensors

RENAMED_IN_2 = {
    "feature": {"gaps": "has_gaps", "cycles": "cycle_days", "repeats": "recurring_values"},
    "network": {"repeats": "recurring"},
    "params": {"random_state": "seed"},
}


def from_format_1(content: Json, tensors: Tensors) -> tuple[Json, Tensors]:
    """Format 1 nested its parts, each with a reference such as {"tensor": NAME} wherever it had an array."""
    top = dict(content["items"])
    predictor, calibration = top["model"]["predictor"], top["model"]["calibration"]
    members = predictor["members"]
    upgraded: Json = {
        "params": _renamed(dict(top["params"]["items"]), "params") | {"shape": "pieces", "baseline": None},
        "origin": {
            "columns": top["columns"],
            "columns_are_named": top["named"],
            "y_is_flat": top["flat"],
            "training_rows": top.get("n_train"),  # only a workspace's models had this, and the profiles
            "trained_since": 0.0,
            "calibrated_since": 0.0,
        },
        "profiles": [profile | {"feature": profile["feature"]["name"]} for profile in top.get("profiles", ())],
        "features": [_feature(feature) for feature in predictor["encoder"]["features"]],
        "targets": [_target(target) for target in predictor["targets"]["each"]],
        "network": _renamed(members["architecture"], "network")
        | {"losable": 0, "piles": [], "forecasts": [], "free_scales": []},
        "left_out": {"items": []},
        "trend": None,
        "baseline": None,
        "head": {"adaptivity": predictor["head"]["adaptivity"], "drops_slivers": False},
        "calibration": {"method": calibration["method"], "segments": calibration["segment_names"], "sides": 1},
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


def _feature(old: Json) -> Json:
    """Format 1 knew only whether gaps and rare categories were usual. A share of 1 explains any number of them."""
    is_open = old["kind"] == "text" and not old["closed"]
    has_gaps = old["gaps"] or is_open or "" in old["categories"]
    return _renamed(old, "feature") | {"gap_share": float(has_gaps), "rare_share": float(is_open), "zoned": None}


def _target(old: Json) -> Json:
    return old | {"piles": [0.0] if old["zeros"] else [], "lattice": None, "bend": 0.0, "bend_top": {"float": "inf"}}


def _renamed(part: Json, kind: str) -> Json:
    return {RENAMED_IN_2[kind].get(key, key): value for key, value in part.items()}

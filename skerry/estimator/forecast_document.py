"""The format of a saved `Forecaster`: its own keys and tensors, around the parts in `document`."""

from dataclasses import replace

from skerry.density.reading import Reading
from skerry.density.targets import Targets
from skerry.estimator import document
from skerry.estimator.document import Json, Tensors, read_keys, written
from skerry.estimator.kept import Kept
from skerry.estimator.model import Model
from skerry.series.covariates import Covariate
from skerry.series.density import Horizon, part_of
from skerry.series.encoding import WindowEncoder
from skerry.series.framing import STATISTICS, Framing
from skerry.series.grid import Grid

GRID = {
    "anchor": "anchor",
    "step": "step",
    "months": "months",
    "day": "day",
    "open": "open",
    "zone": "zone",
    "local": "is_local",
}
FRAMING = {
    "horizon": "horizon",
    "time": "time",
    "series": "series",
    "targets": "targets",
    "known": "known",
    "past": "past",
    "texts": "texts",
}
COVARIATE = {
    "column": "column",
    "centre": "centre",
    "scale": "scale",
    "low": "low",
    "high": "high",
    "categories": "categories",
    "has_gaps": "gaps",
    "absent_share": "absent_share",
}
ENCODER = {
    "floors": "floors",
    "baselines": "baselines",
    "cycles": "cycles",
    "seasons": "seasons",
    "left_out": "left_out",
}


def write(model: Model) -> tuple[Json, Tensors]:
    horizon, kept = model.horizon, model.kept
    encoder = horizon.encoder
    assert kept
    content, arrays = document.write_shared(model, horizon.members, horizon.twins)
    content |= written(encoder, ENCODER) | {
        "framing": written(horizon.framing, FRAMING) | written(horizon.framing.grid, GRID),
        "targets": [document.target_written(target) for target in encoder.targets.each],
        "covariates": [written(one, COVARIATE) for one in encoder.covariates],
    }
    for name, part in model.totals.items():
        arrays |= {f"{name}.{key}": array for key, array in document.calibrated_arrays(part).items()}
    arrays |= {"kept.rows": kept.rows, "kept.labels": kept.y}
    arrays |= {f"kept.values.{j}": values for j, values in enumerate(kept.reading.values)}
    arrays |= {f"kept.lost.{j}": rows for j, rows in kept.reading.lost.items()}
    return content, document.own_tensors(arrays)


def read(content: Json, tensors: Tensors) -> Model:
    framing = Framing(Grid(**read_keys(content["framing"], GRID)), **read_keys(content["framing"], FRAMING))
    encoder = WindowEncoder(
        framing,
        Targets(tuple(map(document.target_read, content["targets"]))),
        covariates=tuple(Covariate(**read_keys(saved, COVARIATE)) for saved in content["covariates"]),
        **read_keys(content, ENCODER),
    )
    members, twins = document.networks_read(content, tensors)
    assert twins
    y, columns = tensors["kept.labels"].numpy(), range(len(framing.columns) + 1)
    lost = {j: tensors[f"kept.lost.{j}"].numpy() for j in columns if f"kept.lost.{j}" in tensors}
    reading = Reading(len(y), tuple(tensors[f"kept.values.{j}"].numpy() for j in columns), lost)
    kept = Kept(tensors["kept.rows"].numpy(), reading, y)
    model = document.read_shared(content, tensors, Horizon(encoder, members, twins), kept)
    totals = {}
    for name in STATISTICS:
        own = {key.removeprefix(f"{name}."): tensor for key, tensor in tensors.items() if key.startswith(f"{name}.")}
        predictor = part_of(model.predictor, name)
        calibration, further = document.calibrated_read(content, own, predictor.tails)
        own_kept = replace(kept, y=framing.labels(y, name))
        totals[name] = replace(model, predictor=predictor, calibration=calibration, further=further, kept=own_kept)
    return replace(model, totals=totals)

"""Calibrates a model, new or stored, on the calibration rows."""

from dataclasses import replace

from skerry.errors import Refusal
from skerry.estimator.model import Fitted, Model
from skerry.storage.store import Store
from skerry.tasks.resources import compute_for


def calibrate(store: Store, fitted: Fitted) -> Model:
    """A `Model` is the champion, which has been calibrated before."""
    if isinstance(fitted, Model) and store.models.champion().seq < store.state.dealt_afresh:
        raise Refusal(
            "The champion trained on calibration rows, or on copies of them, so they cannot calibrate it. "
            "Run `skerry train`, which leaves them out."
        )
    settings = store.settings
    rows = store.labelled.rows("calibration", since=fitted.origin.span.calibration)
    fitted = replace(fitted, params=replace(fitted.params, shape=settings.shape))
    return fitted.calibrated(rows, settings.calibration, settings.level, compute_for(settings)).shaped(settings.shape)

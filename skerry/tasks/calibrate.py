"""Calibrates a model, new or stored, on the calibration rows."""

from skerry.estimator.model import Fitted, Model
from skerry.storage.store import Store
from skerry.tasks.resources import compute_for


def calibrate(store: Store, fitted: Fitted) -> Model:
    settings = store.settings
    rows = store.labelled.rows("calibration")
    return fitted.calibrated(rows, settings.calibration, settings.level, compute_for(settings))

"""Calibrates a predictor on the workspace's calibration rows."""

from pathlib import Path

from skerry.estimator import DisjointRegressor
from skerry.model import fitting
from skerry.model.compute import Compute
from skerry.saving import load_folder, save_folder
from skerry.storage.workspace import Workspace
from skerry.tasks.split import rows_of


def local_compute(workspace: Workspace) -> Compute:
    return Compute.choose(workspace.settings.device, workspace.settings.threads)


def calibrate(workspace: Workspace, source: Path) -> Path:
    """From a new predictor's folder or a stored version's, to a scratch folder that `DisjointRegressor.load` opens."""
    settings, saved, folder = workspace.settings, load_folder(source), workspace.new_scratch()
    predictor = saved.pop("predictor", None) or saved["model"].predictor
    (rows,) = rows_of(workspace, "calibration")
    method = settings.calibration
    model = fitting.calibrate(predictor, rows, method, settings.level, local_compute(workspace))
    chosen = {name: saved[name] for name in ("preset", "objective", "bounds")}  # as it was trained
    estimator = DisjointRegressor(settings.level[0], calibration=method, random_state=settings.seed, **chosen)
    estimator.adopt(model, tuple(rows.table.columns), named=True, flat=rows.y.shape[1] == 1)
    save_folder(folder, saved | estimator.saved())
    return folder

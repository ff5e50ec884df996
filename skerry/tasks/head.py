"""Averages the trained members into one density, and fits the DDD head on it."""

from collections.abc import Sequence

from skerry.conformal.predictor import Predictor
from skerry.density.planning import Trained
from skerry.estimator.model import Fitted, Params
from skerry.tasks.plan import Planned


def head(planned: Planned, groups: Sequence[Trained]) -> Fitted:
    settings = planned.settings
    density = planned.plan.assemble(groups, planned.sample.table)
    predictor = Predictor.fit(density, planned.sample, settings.objective)
    params = Params(
        level=settings.level[0],
        preset=settings.preset,
        objective=settings.objective,
        calibration=settings.calibration,
        bounds=planned.bounds,
        random_state=settings.seed,
        baseline=planned.baseline,
    )
    return Fitted(predictor, params, planned.origin)

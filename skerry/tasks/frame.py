"""Makes records of a forecasting workspace's observations: labels for the forecasts that are complete, and new ones."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from skerry.plots.forecasts import SHOWN, shown_steps
from skerry.report.recent import Recent, Shown
from skerry.storage.forecasts import Forecasts
from skerry.storage.store import Store

ADVANCES = 8  # show how often new values come


@dataclass(frozen=True)
class Framed:
    origin: str  # in words
    stopped: list[str]  # series that get no forecast


def frame(store: Store, now: datetime) -> Framed:
    forecasts, extents = store.forecasts, store.observations.extents()
    assert extents, "a model has been trained on them"
    with store.step("frame", now) as step:
        forecasts.complete(step)
        stopped = forecasts.start(step, extents.end)
        state = step.state
        if extents.end != state.origin:
            state.advances = (*(time for time in state.advances if time <= now), now)[-ADVANCES:]
        state.origin, state.framed = extents.end, step.seq
        _recent(forecasts, extents.end).save(step.staging(store.layout.recent))
    return Framed(str(forecasts.framing.grid.times(np.array([extents.end]))[0]), stopped)


def _recent(forecasts: Forecasts, origin: int) -> Recent:
    """What the report draws of the largest series."""
    framing = forecasts.framing
    steps = shown_steps(framing.horizon, framing.recent)
    largest = forecasts.largest(origin - framing.core, max(1, SHOWN // len(framing.targets)))
    series = np.array([number for number, _ in largest])
    values = forecasts.observations.values(series, np.full(len(series), origin - steps), steps)
    times = pd.to_datetime(framing.grid.times(np.arange(origin - steps, origin)), utc=True)
    shown = [
        Shown(series=name, target=target, values=own.tolist())
        for (_, name), row in zip(largest, values, strict=True)
        for target, own in zip(framing.targets, row.reshape(-1, steps), strict=True)
    ]
    return Recent(times=list(times.to_pydatetime()), shown=shown[:SHOWN])

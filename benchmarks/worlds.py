"""Simulated nights round a Gaussian model that starts out right, through the same functions as the real ones."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from skerry.arrays import Floats
from skerry.conformal.ranks import conformal_quantile, exact
from skerry.monitoring.afresh import afresh
from skerry.monitoring.alarms import Judged, Promise, standing
from skerry.monitoring.recent import Aim, Recent
from skerry.monitoring.signals import label_signals
from skerry.monitoring.slow import Slow
from skerry.storage.labelled import RECENT_ROWS

WINDOW = 30  # nights with labels, as for the verdict

World = Callable[[int, np.random.Generator], tuple[Floats, Floats]]
"""Gives each of so many nights the mean and the standard deviation of its labels."""


def steady(nights: int, _: np.random.Generator) -> tuple[Floats, Floats]:
    return np.zeros(nights), np.ones(nights)


def changed(at: int, shift: float = 0.0, noise: float = 1.0, until: int | None = None) -> World:
    def world(nights: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        mean, sigma = steady(nights, rng)
        mean[at:until], sigma[at:until] = shift, noise
        return mean, sigma

    return world


def weather(nights: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """A third of the variance is the night's, and four fifths of that night's error is there the next night."""
    mean = np.zeros(nights)
    for night in range(1, nights):
        mean[night] = 0.8 * mean[night - 1] + np.sqrt((1 - 0.8**2) / 3) * rng.normal()
    return mean, np.full(nights, np.sqrt(2 / 3))


def creeping(nights: int, _: np.random.Generator) -> tuple[Floats, Floats]:
    """The noise doubles in a year."""
    return np.zeros(nights), 2 ** (np.arange(nights) / 365)


@dataclass(frozen=True)
class Setting:
    level: float
    labels: int  # a night
    delay: int  # nights
    calibration_rows: int = 1000


def simulate(world: World, setting: Setting, nights: int, seed: int) -> pd.DataFrame:
    """For each night's sets: true and counted coverage, and width against the best, of `nightly` and `frozen`.

    `alarm` is whether that night's verdict is `broken` or `too_wide`, and `kept` whether it has no doubt either.
    `signal` is whether `drift` has an alarm from the labels.
    """
    rng, miss = np.random.default_rng(seed), 1 - setting.level
    mean, sigma = world(nights, rng)
    y = mean[:, None] + sigma[:, None] * rng.normal(size=(nights, setting.labels))
    history = rng.normal(size=setting.calibration_rows)
    frozen = conformal_quantile(np.abs(history), exact(setting.level))
    aim = Aim(np.abs(history)[:, None] / frozen, None, np.array([miss]))
    promise = Promise(setting.level, ["y"], True, len(history), miss, aim.each)

    centre, radius = np.zeros(nights), np.full(nights, frozen)
    alarm, kept, signal = np.zeros((3, nights), bool)
    slow, last_break, settled = Slow(), 0.0, -1
    for night in range(setting.delay, nights):
        known = night - setting.delay + 1  # the nights whose labels have come
        found = afresh(_recent(history, y[:known], frozen, aim))
        missed = np.abs(y[:known] - centre[:known, None]) > radius[:known, None]
        if found.newest_break > last_break:
            slow, last_break, settled = slow.before(found.newest_break), found.newest_break, night
        elif known > settled:
            slow = slow.after(known, missed[-1].sum(), setting.labels, aim=miss, radius=frozen, delay=setting.delay)
        correction = found.tracking.times(np.exp([slow.term])).pooled
        centre[night], radius[night] = correction.shift[0], frozen * correction.factors[0, 0]

        window = missed[-WINDOW:]
        turns = np.arange(window.size)[:, None] // setting.labels
        stands = standing(Judged(window.reshape(-1, 1) * 1.0, turns * 1.0, np.ones(window.size)), promise)
        alarm[night] = bool(stands.short or stands.over)
        kept[night] = not (alarm[night] or stands.doubtful)
        signal[night] = any(one.alarm for one in label_signals(found, promise, stands))

    best = sigma * ndtri(1 - miss / 2)
    columns = {"alarm": alarm, "kept": kept, "signal": signal}
    for name, (middle, reach) in {"nightly": (centre, radius), "frozen": (0 * centre, 0 * radius + frozen)}.items():
        columns[f"{name} true"] = ndtr((middle + reach - mean) / sigma) - ndtr((middle - reach - mean) / sigma)
        columns[f"{name} counted"] = (np.abs(y - middle[:, None]) <= reach[:, None]).mean(1)
        columns[f"{name} width"] = reach / best
    return pd.DataFrame(columns)


def _recent(history: Floats, live: Floats, frozen: float, aim: Aim) -> Recent:
    turns = np.append(np.zeros(len(history)), np.arange(1, len(live) + 1).repeat(live.shape[1]))[-RECENT_ROWS:]
    errors = np.append(history, live)[-RECENT_ROWS:, None]
    return Recent(
        turns=turns,
        errors=errors,
        spreads=np.ones_like(errors),
        limits=np.full((1, *errors.shape), frozen),
        radii=lambda rows, shift: np.abs(errors[rows] - shift),
        aims=[aim],
        weights=np.ones(len(turns)),
        segments=np.zeros(len(turns), np.int64),
    )

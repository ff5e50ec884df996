"""Draws series with their forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from skerry.plots.layout import INK, MISS, PALE, SET, WIDE, inches, legend, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SHOWN = 6  # panels, which fill a screen


@dataclass(frozen=True)
class Panel:
    series: object  # None if the table has only one
    target: str
    values: pd.Series  # by time
    bands: Sequence[pd.DataFrame]  # for each forecast, a row a piece: time, lower, upper, median


def shown_steps(horizon: int, season: int) -> int:
    """Of history: enough to show a season come round, and the last forecasts beside what happened."""
    return max(3 * horizon, 2 * season)


def plot_forecasts(shown: Sequence[Panel]) -> "Figure":
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    titles = [one.target if one.series is None else f"{one.series}: {one.target}" for one in shown]
    figure, axes = panels(titles, 2 if len(shown) > 2 else 1, 1.7, below=0.45)
    any_missed = False
    for ax, one in zip(axes, shown, strict=True):
        ax.plot(one.values.index, one.values, color=INK, linewidth=1.1, zorder=3)
        for band in one.bands:
            any_missed |= _band(ax, band, one.values)
        locator = AutoDateLocator(minticks=2, maxticks=6 if inches.get() == WIDE else 4)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    keys = {"what happened": (INK, "_"), "the band": (PALE, "s"), "the median": (SET, "_")}
    return legend(figure, keys | ({"missed": (MISS, "X")} if any_missed else {}))


def _band(ax: "Axes", band: pd.DataFrame, values: pd.Series) -> bool:
    """A bar for each piece. It says whether any value is outside."""
    half = np.median(np.diff(values.index[:9])) / 2
    lower, upper = band["lower"].to_numpy(), band["upper"].to_numpy()
    ends = np.concatenate([values.dropna(), band["median"], lower[np.isfinite(lower)], upper[np.isfinite(upper)]])
    sides = (band["time"].to_numpy()[:, None] + np.array([-1, 1, 1]) * half).ravel()
    lower, upper = (np.outer(side.clip(ends.min(), ends.max()), [1, 1, np.nan]).ravel() for side in (lower, upper))
    ax.fill_between(sides, lower, upper, facecolor=PALE, edgecolor=PALE, linewidth=0.6)
    ax.plot(band["time"], band["median"], color=SET, linewidth=1)
    actual = band["time"].map(values)
    is_inside = actual.between(band["lower"], band["upper"]).groupby(band["time"]).transform("any")
    missed = actual.notna() & ~is_inside
    ax.plot(band["time"][missed], actual[missed], "X", color=MISS, markersize=5, zorder=4)
    return bool(missed.any())

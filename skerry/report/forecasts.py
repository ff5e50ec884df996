"""A forecasting report's pictures."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from skerry.plots.forecasts import Panel, plot_forecasts
from skerry.plots.layout import PALE, SET, legend, panels
from skerry.report.facts import FIGURES, Facts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_TARGETS = 3  # whose steps are drawn


def forecasts(facts: Facts) -> "Figure":
    assert facts.recent and facts.framing
    grid, pieces = facts.framing.grid, pd.DataFrame(facts.bands)

    def local(times: object) -> pd.DatetimeIndex:
        return grid.shown(pd.DatetimeIndex(times).tz_localize(None)).tz_localize(None)

    pieces["time"], shown = local(pieces["time"]), []
    for one in facts.recent.shown:
        own = pieces[(pieces["series"] == (one.series or "")) & (pieces["target"] == one.target)]
        values = pd.Series(one.values, local(facts.recent.times))
        shown.append(Panel(one.series, one.target, values[~values.index.duplicated()], list(_apart(own))))
    return plot_forecasts(shown)


def _apart(pieces: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """The newest forecast, and those before it that overlap no later one."""
    later = pd.Timestamp.max
    for _, band in reversed(list(pieces.groupby("origin"))):
        if band["time"].max() < later:
            later = band["time"].min()
            yield band


def steps(facts: Facts) -> "Figure":
    assert facts.framing
    horizon, targets = facts.framing.horizon, facts.framing.targets[:MOST_TARGETS]
    rows = pd.DataFrame(facts.scope("target")).set_index("target").reindex(facts.targets)
    figure, axes = panels(
        [f"{what}: {name}" for name in targets for what in ("Covered", "Mean width")], 2, 1.5, below=0.55
    )
    for j, (covered, wide) in enumerate(zip(axes[::2], axes[1::2], strict=True)):
        own, step = rows.iloc[j * horizon : (j + 1) * horizon], np.arange(1, horizon + 1)
        share, low, high = own[list(FIGURES)].to_numpy(float).T
        covered.vlines(step, low, high, color=PALE, linewidth=3)
        covered.plot(step, share, "o", color=SET, markersize=3)
        covered.yaxis.set_major_formatter(lambda value, _: f"{100 * value:.4g}%")
        wide.plot(step, own["mpiw"].to_numpy(float), "o", color=SET, markersize=3)
        wide.set_ylim(0, 1.08 * wide.get_ylim()[1])
        for ax in (covered, wide):
            ax.set_xlabel("step")
            ax.locator_params("x", integer=True)
    return legend(figure, {"each step alone": (SET, "o"), "95% interval": (PALE, "s")})

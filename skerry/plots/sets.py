"""Draws sets: on a number line under their density or, for ordered targets, as a band round the curve."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from skerry.arrays import Floats
from skerry.choices import are_ordered
from skerry.conformal.sets import Sets
from skerry.errors import Refusal
from skerry.plots.layout import INK, MISS, PALE, PLAIN, SET, legend, name_ticks, panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_PANELS = 24  # about a page
OPEN_END = 3  # a set with one bound is drawn for this many times the bound's distance from the median
SHARED_ROOM = 0.1  # of a common axis: panels share one if each fills this much of it
Density = tuple[list[float], list[float]]
"""The edges of bins, and their heights."""


@dataclass(frozen=True)
class Drawn:
    """One set, and what is drawn with it."""

    target: str
    pieces: list[tuple[float, float, float]]  # lower, upper, probability
    whole: bool
    actual: float | None = None
    plain: tuple[float, float] | None = None  # one interval at the same level
    density: Density | None = None
    goes_on: int = 0  # −1 or 1 where the set has no lower or no upper end, and is drawn in part

    @classmethod
    def of(cls, sets: Sets, y: Floats | None, row: int, target: int) -> "Drawn":
        actual = None if y is None or np.isnan(y[row, target]) else float(y[row, target])
        pieces, goes_on = sets.of(row, target), 0
        if not np.isfinite(pieces[0][:2]).all():
            bound, goes_on = pieces[0][sets.side > 0], -sets.side
            margins = np.abs(sets.width()[:, target])
            room = OPEN_END * (margins[row] or margins.mean() or abs(actual or 1.0))
            reach = max(room, 0 if actual is None else 1.1 * goes_on * (actual - bound))
            pieces = [(min(bound, bound + goes_on * reach), max(bound, bound + goes_on * reach), pieces[0][2])]
        return cls(sets.targets[target], pieces, bool(sets.spacing[target] == 1), actual, goes_on=goes_on)

    def extent(self) -> tuple[float, float]:
        shown = [self.pieces[0][0], self.pieces[-1][1], *(self.plain or ()), *{self.actual} - {None}]
        return min(shown), max(shown)  # type: ignore[type-var,return-value]

    @property
    def missed(self) -> bool:
        return self.actual is not None and not any(low <= self.actual <= high for low, high, _ in self.pieces)


def plot_sets(
    sets: Sets,
    y: Floats | None = None,
    *,
    rows: Sequence[int] | None = None,
    targets: Sequence[str] | None = None,
    ordered: bool | None = None,
    densities: Callable[[int, int, Drawn], Density] | None = None,
) -> "Figure":
    """Draw some rows' sets, with their labels if (n, T) are given.

    Args:
        rows: positions; by default the first few.
        targets: names; by default all of a curve, and otherwise the first three.
        ordered: whether the targets are the points of a curve; by default, whether their names say so.
        densities: gives that of a row, a target and its set.
    """
    for name in set(targets or ()) - set(sets.targets):
        raise Refusal(f"There is no target {name!r} to draw. These sets are for {', '.join(sets.targets[:12])}.")
    ordered = are_ordered(targets or sets.targets) if ordered is None else ordered
    columns = [sets.targets.index(name) for name in targets or sets.targets[: None if ordered else 3]]
    rows = range(min(len(sets), 6 if len(columns) == 1 else 4)) if rows is None else rows
    if not 0 < len(rows) <= MOST_PANELS or not all(-len(sets) <= row < len(sets) for row in rows):
        raise Refusal(f"Choose 1 to {MOST_PANELS} of the {len(sets):,} rows to draw, by position, with rows=.")
    drawn = [[Drawn.of(sets, y, row, j) for j in columns] for row in rows]
    if ordered:
        return plot_curves(drawn, [f"Row {row}" for row in rows])
    titles = [f"Row {row}: {sets.targets[j]}" for row in rows for j in columns]
    flat = [(row, j, one) for row, own in zip(rows, drawn, strict=True) for j, one in zip(columns, own, strict=True)]
    shown = [replace(one, density=densities and densities(row, j, one)) for row, j, one in flat]
    return plot_pieces(shown, titles, across=2 if len(columns) == 2 else 3)


def plot_pieces(drawn: Sequence[Drawn], titles: Sequence[str], across: int = 3) -> "Figure":
    """A number line for each set."""
    figure, axes = panels(titles, across, 1.35 if drawn[0].density else 0.55, left=0.2, gap=0.35)
    for ax, one in zip(axes, drawn, strict=True):
        _number_line(ax, one)
    for target in {one.target for one in drawn}:
        _share([ax for ax, one in zip(axes, drawn, strict=True) if one.target == target])
    keys = {"the set's pieces, with their probabilities": (SET, "s")}
    keys |= {"one plain interval": (PLAIN, "s")} if drawn[0].plain else {}
    keys |= {"the model's density": (PALE, "s")} if drawn[0].density else {}
    return legend(figure, keys | _label_keys(drawn))


def plot_curves(curves: Sequence[Sequence[Drawn]], titles: Sequence[str]) -> "Figure":
    """A band for each record, made of every target's pieces."""
    figure, axes = panels(titles, 2, 1.7)
    for ax, curve in zip(axes, curves, strict=True):
        at, lower, upper = np.array([(j, *piece[:2]) for j, one in enumerate(curve) for piece in one.pieces]).T
        goes_on = np.array([one.goes_on for one in curve for _ in one.pieces])
        lower, upper = np.where(goes_on < 0, lower.min(), lower), np.where(goes_on > 0, upper.max(), upper)
        # One path for all pieces, which a NaN breaks into a bar each.
        sides = (at[:, None] + [-0.5, 0.5, np.nan]).ravel()
        ax.fill_between(sides, lower.repeat(3), upper.repeat(3), facecolor=PALE, edgecolor=PALE, linewidth=0.6)
        actual = np.array([one.actual for one in curve], float)
        ax.plot(actual, color=INK, linewidth=1.2)
        ax.plot(np.where([one.missed for one in curve], actual, np.nan), "X", color=MISS)
        if goes_on.any():  # an open end runs off the panel
            ax.set_ylim(lower.min() if goes_on.min() < 0 else None, upper.max() if goes_on.max() > 0 else None)
        name_ticks(ax, [one.target for one in curve], 4)
    return legend(figure, {"the sets": (PALE, "s")} | _label_keys([one for curve in curves for one in curve], "_"))


def _share(axes: Sequence["Axes"]) -> None:
    """One scale, unless some set would be a speck on it."""
    ends = np.array([ax.get_xlim() for ax in axes])
    if np.diff(ends).min() >= SHARED_ROOM * np.ptp(ends):
        for ax in axes:
            ax.set_xlim(ends.min(), ends.max())


def _number_line(ax: "Axes", one: Drawn) -> None:
    """The pieces sit below the line y = 0 and the density above it, scaled to a height of 1."""
    lower, upper, probability = np.array(one.pieces).T
    half = 0.42 * one.whole  # a whole number takes up a width of 1, less a seam
    if one.density:
        edges, heights = one.density
        scaled = np.divide([*heights, heights[-1]], max(heights) or 1)
        if edges[1] - edges[0] == one.whole:  # a bin for each whole number
            ax.fill_between(edges, scaled, step="post", color=PALE, linewidth=0)
        else:
            ax.fill_between(np.add(edges, (edges[1] - edges[0]) / 2), scaled, color=PALE, linewidth=0)
    spans = [(low - half, high - low + 2 * half) for low, high in zip(lower, upper, strict=True)]
    ax.broken_barh(spans, (-0.17, 0.13), color=SET, linewidth=0.8)
    points = lower[(lower == upper) & (not one.whole)]  # piles, which have no width to draw
    ax.vlines(points, -0.2, -0.01, color=SET, linewidth=4)
    if one.goes_on:
        end, marker = (upper[-1], ">") if one.goes_on > 0 else (lower[0], "<")
        ax.plot(end, -0.105, marker, color=SET, markersize=11)
    if one.plain:
        ax.broken_barh([(one.plain[0] - half, np.ptp(one.plain) + 2 * half)], (-0.31, 0.07), color=PLAIN, linewidth=0.8)
    if one.actual is not None:
        colour, marker = (MISS, "X") if one.missed else (INK, "o")
        ax.plot(one.actual, -0.105, marker, color=colour, markeredgecolor="white", markersize=8)
    ax.set(ylim=(-0.38, 1.05) if one.density else (-0.25, 0.25), yticks=[])
    ax.spines["left"].set_visible(False)
    ax.locator_params("x", nbins=5, integer=one.whole)
    room, labelled = 0.1 * np.ptp(ax.get_xlim()), [np.inf]
    for i in np.argsort(-probability):  # the likeliest pieces get the room for a label
        if np.abs(np.subtract(labelled, middle := (lower[i] + upper[i]) / 2)).min() > room:
            ax.text(middle, 0.04, f"{probability[i]:.0%}", ha="center", color=INK, fontsize=9, fontweight="bold")
            labelled.append(middle)


def _label_keys(drawn: Sequence[Drawn], marker: str = "o") -> dict[str, tuple[str, str]]:
    keys = {"actual value": (INK, marker)} if any(one.actual is not None for one in drawn) else {}
    return keys | ({"missed": (MISS, "X")} if any(one.missed for one in drawn) else {})

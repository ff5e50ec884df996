"""What all pictures share: colours, a grid of panels, the legend, and users' text."""

import math
from collections.abc import Sequence
from contextvars import ContextVar
from os.path import commonprefix
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SET, PALE, PLAIN, INK, MISS = "#16708a", "#b5d9e2", "#c98a1b", "#22303a", "#c2352b"
WIDE, NARROW = 10.0, 4.0  # inches, which at 96 dots each are the report's column and a phone's
LEGEND_LINE = 0.2  # inches
inches: ContextVar[float] = ContextVar("inches", default=WIDE)
"""The width that pictures are drawn at."""


def panels(
    titles: Sequence[str], across: int, height: float, *, left: float = 0.75, gap: float = 0.8, below: float = 0.35
) -> tuple["Figure", list["Axes"]]:
    """A grid with a line for the legend on top. Margins are in inches, as measuring the text would double the time."""
    from matplotlib.figure import Figure  # takes most of a second
    from matplotlib.ticker import FuncFormatter

    whole = inches.get()
    across = min(across, len(titles)) if whole == WIDE else 1
    left, top = (left, 0.3) if whole == WIDE else (min(left, 0.4 * whole), 0.1 + 3 * LEGEND_LINE)
    width, pitch = (whole - left - 0.3 - gap * (across - 1)) / across, 0.35 + height + below
    total = top + pitch * math.ceil(len(titles) / across)
    figure, axes = Figure((whole, total)), []
    for i, title in enumerate(distinct(titles, int(14 * (width if across > 1 else whole - left)))):
        x, y = left + i % across * (width + gap), total - top - 0.35 - i // across * pitch
        ax = figure.add_axes((x / whole, (y - height) / total, width / whole, height / total))
        ax.set_title(title, loc="left", y=1, fontsize=10, color=INK)
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color("#9aa5ad")
        ax.tick_params(labelsize=9, color="#9aa5ad", labelcolor=INK)
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_formatter(FuncFormatter(tick))
        axes.append(ax)
    return figure, axes


def legend(figure: "Figure", keys: dict[str, tuple[str, str]]) -> "Figure":
    """From each label's colour and marker."""
    from matplotlib.lines import Line2D

    handles = [
        Line2D([], [], color=c, marker=m, linestyle="", markersize=8, markeredgewidth=1.5) for c, m in keys.values()
    ]
    is_wide = inches.get() == WIDE
    across = len(keys) if is_wide else math.ceil(len(keys) / 3)
    spacing = {} if is_wide else {"columnspacing": 0.2, "borderaxespad": 0.0, "labelspacing": 0.3}
    figure.legend(
        handles,
        keys,
        loc="upper left",
        ncols=across,
        frameon=False,
        fontsize=9 if is_wide else 8,
        handletextpad=0.1,
        **spacing,
    )
    return figure


def name_ticks(ax: "Axes", names: Sequence[str], most: int) -> None:
    at = range(0, len(names), math.ceil(len(names) / (most if inches.get() == WIDE else min(most, 3))))
    ax.set_xticks(at, distinct([names[j] for j in at], 16))


def tick(value: float, _position: object = None) -> str:
    """A number with its size in it. Matplotlib would put a "1e6" beside the axis, where there is no room."""
    for size, letter in ((1e12, "T"), (1e9, "G"), (1e6, "M")):
        if size <= abs(value) < 1000 * size:
            return f"{value / size:.10g}{letter}"
    return f"{value + 0.0:,.10g}".replace("-", "−")


def distinct(names: Sequence[str], most: int) -> list[str]:
    """Users' names as matplotlib must have them: short but still apart, on one line, and never a formula."""
    names = ["".join(c if c.isprintable() else " " for c in name) for name in names]
    short = [_shortened(name, most) for name in names]
    for shared in {name for name in short if short.count(name) > 1}:
        alike = [i for i, name in enumerate(short) if name == shared]
        start = len(commonprefix([names[i] for i in alike]))  # noqa: RUF071 (these are no paths)
        if len({names[i] for i in alike}) == 1:
            continue
        for i in alike:  # from the word in which they first differ
            word = max(names[i].rfind(" ", 0, start) + 1, start - most // 2)
            short[i] = "…" + _shortened(names[i][word:], most - 1, keep_end=False)
    for i, name in enumerate(short):
        if any(other == name and names[j] != names[i] for j, other in enumerate(short[:i])):
            short[i] = f"{name[:-3]} #{i + 1}"
    return [name.replace("$", r"\$") for name in short]


def _shortened(text: str, most: int, *, keep_end: bool = True) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}…{text[-(most // 2) + 1 :]}" if keep_end else f"{text[: most - 1]}…"

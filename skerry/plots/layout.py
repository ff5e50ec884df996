"""What all pictures share: colours, a grid of panels, the legend, and users' text."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SET, PALE, PLAIN, INK, MISS = "#16708a", "#b5d9e2", "#c98a1b", "#22303a", "#c2352b"
WIDTH = 10.0  # inches, which at 96 dots each is the report's column


def panels(
    titles: Sequence[str], across: int, height: float, *, left: float = 0.75, gap: float = 0.8, below: float = 0.35
) -> tuple["Figure", list["Axes"]]:
    """A grid with a line for the legend on top. Margins are in inches, as measuring the text would double the time."""
    from matplotlib.figure import Figure  # takes most of a second

    across = min(across, len(titles))
    width, pitch = (WIDTH - left - 0.3 - gap * (across - 1)) / across, 0.35 + height + below
    total = 0.3 + pitch * math.ceil(len(titles) / across)
    figure, axes = Figure((WIDTH, total)), []
    for i, title in enumerate(titles):
        x, top = left + i % across * (width + gap), total - 0.65 - i // across * pitch
        ax = figure.add_axes((x / WIDTH, (top - height) / total, width / WIDTH, height / total))
        ax.set_title(literal(title, int(14 * width)), loc="left", y=1, fontsize=10, color=INK)
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color("#9aa5ad")
        ax.tick_params(labelsize=9, color="#9aa5ad", labelcolor=INK)
        axes.append(ax)
    return figure, axes


def legend(figure: "Figure", keys: dict[str, tuple[str, str]]) -> "Figure":
    """From each label's colour and marker."""
    from matplotlib.lines import Line2D

    handles = [
        Line2D([], [], color=c, marker=m, linestyle="", markersize=8, markeredgewidth=1.5) for c, m in keys.values()
    ]
    figure.legend(handles, keys, loc="upper left", ncols=len(keys), frameon=False, fontsize=9, handletextpad=0.1)
    return figure


def name_ticks(ax: "Axes", names: Sequence[str], most: int) -> None:
    at = range(0, len(names), math.ceil(len(names) / most))
    ax.set_xticks(at, [literal(names[j], 16) for j in at])


def literal(text: str, most: int) -> str:
    """A user's text as matplotlib must have it: short, on one line, and never a formula."""
    text = "".join(c if c.isprintable() else " " for c in text)
    short = text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2) + 1 :]}"
    return short.replace("$", r"\$")

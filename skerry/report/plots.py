"""The report's pictures."""

import base64
import io
import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from contextvars import copy_context
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from skerry.choices import are_ordered
from skerry.conformal.metrics import FIFTHS
from skerry.plots.layout import INK, MISS, NARROW, PALE, PLAIN, SET, WIDE, distinct, inches, legend, name_ticks, panels
from skerry.plots.sets import plot_curves, plot_pieces
from skerry.report import forecasts
from skerry.report.evidence import Comparison, Evidence, Point
from skerry.report.facts import FIGURES, Facts, averaged
from skerry.sql import Row

MOST_BARS = 24
GUIDE: dict[str, Any] = {"color": "#7b8790", "linestyle": "--", "linewidth": 1, "zorder": 1}


def pictures(facts: Facts) -> dict[str, dict[str, str]]:
    """Those that there is something to show in, as `data:` addresses: one `wide`, and one `narrow` for a phone."""
    wide, narrow = (copy_context().run(_drawn, facts, width) for width in (WIDE, NARROW))
    return {name: {"wide": wide[name], "narrow": narrow[name]} for name in wide}


def _drawn(facts: Facts, width: float) -> dict[str, str]:
    inches.set(width)
    evidence = facts.evidence
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()  # the layout is in inches, and would not fit a user's own style
        matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "skerry", "axes.labelsize": 9})
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # the browser draws the text, in its own fonts
        figures = {
            "forecasts": facts.bands and forecasts.forecasts(facts),
            "steps": facts.framing and facts.scope("target") and forecasts.steps(facts),
            "examples": evidence and examples(evidence),
            "widths": evidence and evidence.comparison and widths(evidence.comparison),
            "calibration": evidence and calibration(evidence, facts.reliability, len(facts.targets)),
            "strata": facts.strata and strata(facts),
            "history": facts.history[1:] and history(facts),
            "drift": facts.features and drift(facts.features),
        }
        return {name: _address(figure) for name, figure in figures.items() if isinstance(figure, Figure)}


def _address(figure: Figure) -> str:
    figure.savefig(out := io.StringIO(), format="svg", metadata={"Date": None, "Creator": None})
    svg = out.getvalue()[out.getvalue().index("<svg") :]
    svg = re.sub(r'(<(?:text|tspan) [^>]*)\'DejaVu Sans\'[^;"]*', r"\1Helvetica, Arial, sans-serif", svg)
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"


def examples(evidence: Evidence) -> Figure:
    records = evidence.examples
    if len(records[0]) > 1:
        return plot_curves(records, ["A narrow one", "Narrower than most", "Wider than most", "A wide one"])
    return plot_pieces([one for (one,) in records], [one.target for (one,) in records])


def widths(comparison: Comparison) -> Figure:
    names, (own, plain) = list(comparison.widths), np.array(list(comparison.widths.values())).T
    if are_ordered(names):
        figure, (ax,) = panels(["Mean width"], 1, 1.7)
        ax.plot(plain, color=PLAIN)
        ax.plot(own, "s", color=SET, markersize=4)
        ax.set_ylim(0)
        name_ticks(ax, names, 8)
    else:
        names, own, plain = names[:12], own[:12], plain[:12]
        title = f"Mean width{_of('the first', names, comparison.widths)}"
        figure, (ax,) = panels([title], 1, 0.2 + 0.33 * len(names), left=1.9, below=0.1)
        for shift, colour, width in ((-0.19, SET, own), (0.19, PLAIN, plain)):
            bars = ax.barh(np.arange(len(names)) + shift, width / np.maximum(plain, 1e-300), 0.34, color=colour)
            ax.bar_label(bars, [number(value) for value in width], padding=4, fontsize=9)
        _name_rows(ax, names)
        ax.margins(x=0.1 if inches.get() == WIDE else 0.45)
        ax.set_xticks([])
        ax.spines["bottom"].set_visible(False)
    return legend(figure, {"the sets": (SET, "s"), "one plain interval": (PLAIN, "s")})


def calibration(evidence: Evidence, live: list[Row], targets: int) -> Figure:
    titles = ["Coverage against level", "Do piece probabilities come true?", "Joint coverage against β"]
    figure, (levels, pieces, *rest) = panels(titles[: 2 + bool(evidence.by_beta)], 3, 2.2, below=0.55)
    keys = {"test records, with 95% intervals": (SET, "o")} | ({"live outcomes": (PLAIN, "D")} if live else {})
    for ax, points, start in ((levels, evidence.by_level, 0.5), (pieces, evidence.by_probability, 0)):
        ax.plot([start, 1], [start, 1], **GUIDE)
        _points(ax, points)
        ax.xaxis.set_major_formatter("{x:.0%}")
    levels.set(xlabel="level asked for", ylabel="covered")
    pieces.set(xlabel="a piece's probability", ylabel="held the value")
    pieces.plot(*_columns(live, "probability", "held"), "D", color=PLAIN, markersize=4)
    for ax in rest:
        _points(ax, evidence.by_beta)
        ax.axhline(evidence.level, **GUIDE)
        ax.axvline(max(evidence.beta, 1e-6), color=INK, linewidth=1.2)
        ax.axvline((1 - evidence.level) / targets, color=MISS, linewidth=1.2)
        ax.set(xscale="log", xlabel="β, each target's own miss rate", ylabel="all targets covered")
        ticks = [float(f"{at:.1g}") for at in np.geomspace(*ax.get_xlim(), 9)[1::2]]
        ax.set_xticks(ticks, [f"{100 * at:g}%" for at in ticks])
        ax.xaxis.set_minor_locator(NullLocator())
        keys |= {"the calibrated β": (INK, "|"), "Bonferroni's β": (MISS, "|")}
    return legend(figure, keys | {"the aim": (GUIDE["color"], "_")})


def _points(ax: Axes, points: Sequence[Point]) -> None:
    at, share, low, high = np.reshape(points, (-1, 4)).T
    ax.vlines(at, low, high, color=PALE, linewidth=3)
    ax.plot(at, share, "o", color=SET, markersize=4)
    _percent(ax, "y")


def strata(facts: Facts) -> Figure:
    """Coverage with its error bars by target, by fifth of the predicted value, and by segment."""
    fifths = {name: [row for row in facts.scope("magnitude") if row["stratum"] == key] for key, name in FIFTHS.items()}
    targets, segments = facts.scope("target"), defaultdict(list)
    for row in sorted(facts.scope("segment"), key=lambda row: _natural(row["stratum"])):
        segments[row["stratum"]].append(row)
    sections = {
        "By target": [(row["target"], row) for row in targets if targets[1:] and not facts.framing],
        "By predicted value": [(f"{name} fifth", averaged(rows)) for name, rows in fifths.items() if rows],
        "By segment": [(name or "(blank)", averaged(rows)) for name, rows in segments.items()],
    }
    shown = {}
    for title, rows in sections.items():
        if lowest := rows if len(rows) <= MOST_BARS else sorted(rows, key=lambda row: row[1]["picp"])[:12]:
            shown[title + _of("the lowest", lowest, rows)] = lowest
    first = next(iter(shown), "Overall")
    shown[first] = [("overall", row) for row in facts.scope("joint")] + shown.get(first, [])
    tallest, level = max(map(len, shown.values())), facts.strata[0]["level"]
    figure, axes = panels(list(shown), 3, 0.3 + 0.17 * tallest, left=1.35, gap=1.3)
    least = min(level - 0.05, *(row["picp_low"] for rows in shown.values() for _, row in rows))
    for ax, rows in zip(axes, shown.values(), strict=True):
        share, low, high = _columns([row for _, row in rows], *FIGURES)
        ax.axvline(level, **GUIDE)
        ax.hlines(range(len(rows)), low, high, color=PALE, linewidth=4, zorder=0)
        ax.scatter(share, range(len(rows)), 20, [MISS if end < level else SET for end in high], zorder=3)
        ax.set_xlim(least - 0.01, 1.005)
        _name_rows(ax, [name for name, _ in rows], 18)
        _percent(ax, "x", 4)
    keys = {"coverage, with its 95% interval": (SET, "o"), "interval below the level": (MISS, "o")}
    return legend(figure, keys | {"the level": (GUIDE["color"], "|")})


def history(facts: Facts) -> Figure:
    unit = "" if facts.share_units else ", in σ" if facts.policies else ", against the usual"
    figure, (above, below) = panels(["Coverage over 30 days", f"Mean width over 30 days{unit}"], 1, 1.8, below=0.45)
    keys = {}
    for policy, colour in (("frozen", PLAIN), ("nightly", SET)):
        if rows := [row for row in facts.history if row["policy"] == policy]:
            days, share, width = _columns(rows, "day", "picp", "width")
            for ax, values in ((above, share), (below, width)):
                ax.plot(days, np.array(values, float), color=colour, marker="." if len(rows) < 20 else "")
            keys["the first model, frozen" if policy == "frozen" else "nightly"] = (colour, "_")
    above.axhline(facts.level, **GUIDE)
    low = above.get_ylim()[0]  # before the band, which is very wide on the first nights
    above.set_ylim(low - 0.2 * (1 - low), 1.01)
    if "picp_low" in rows[0]:
        above.fill_between(days, *np.array(_columns(rows, "picp_low", "picp_high"), float), color=PALE, linewidth=0)
        keys["95% interval"] = (PALE, "s")
    events = {
        "coverage alarm": (MISS, "|", [row["checked_at"] for row in facts.alarms]),
        "new model": (INK, "^", [row["created_at"] for row in facts.models[:-1] if row["status"] != "rejected"]),
        "rejected model": ("#9aa5ad", "x", [row["created_at"] for row in facts.models if row["status"] == "rejected"]),
    }
    for name, (colour, marker, times) in events.items():
        if times := [time for time in times if time >= days[0]]:
            heights = np.full(len(times), 0.13 if marker == "|" else 0.04)
            above.plot(times, heights, marker, color=colour, markersize=5, transform=above.get_xaxis_transform())
            keys[name] = (colour, marker)
    below.set(xlim=above.get_xlim(), ylim=(0, 1.05 * below.get_ylim()[1]))
    _percent(above, "y", 7)
    above.set_yticks([at for at in above.get_yticks() if max(low, 0) <= round(at, 6) <= 1])
    for ax in (above, below):
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=9 if inches.get() == WIDE else 5))  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, show_offset=ax is below))  # type: ignore[no-untyped-call]
    return legend(figure, keys)


def drift(features: list[Row]) -> Figure:
    shown = features[:15]
    title = f"Distance from the training rows{_of('the furthest', shown, features)}"
    figure, (ax,) = panels([title], 1, 0.2 + 0.19 * len(shown), left=1.9)
    names, distance, threshold, alarm = _columns(shown, "name", "statistic", "threshold", "alarm")
    ax.hlines(range(len(shown)), 0, distance, [MISS if on else SET for on in alarm], linewidth=8)
    ax.plot(threshold, range(len(shown)), "|", color=INK, markersize=12, markeredgewidth=1.5)
    ax.set_xlim(0, 1)
    _name_rows(ax, names)
    return legend(figure, {"quiet": (SET, "s"), "alarm": (MISS, "s"), "threshold": (INK, "|")})


def number(value: float | None) -> str:
    """Three significant digits, or all that stand before the point."""
    return "" if value is None else f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"


def _columns(rows: Sequence[Row], *names: str) -> list[list[Any]]:
    return [[row[name] for row in rows] for name in names]


def _name_rows(ax: Axes, names: Sequence[str], most: int = 28) -> None:
    ax.set_yticks(range(len(names)), distinct(names, most if inches.get() == WIDE else 20))
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params("y", length=0)


def _percent(ax: Axes, which: Any, bins: int = 5) -> None:
    ax.locator_params(which, nbins=bins, steps=[1, 2, 5, 10])
    getattr(ax, f"{which}axis").set_major_formatter(lambda value, _: f"{100 * value:.4g}%")


def _of(which: str, shown: Any, all_: Any) -> str:
    return f": {which} {len(shown)} of {len(all_):,}" if len(shown) < len(all_) else ""


def _natural(text: str) -> str:
    """Sorts 2 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), text)

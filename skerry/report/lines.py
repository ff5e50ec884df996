"""Plain text, for the terminal, logs and notifications. Quick to import."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from skerry.monitoring.verdict import Verdict

MOST_NAMES = 30  # about four lines
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """With control characters spelled out, so that a cell cannot steer the terminal."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def some(names: Sequence[str], most: int = MOST_NAMES) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def verdict_lines(found: Verdict) -> Iterator[str]:
    yield f"Verdict: {found.verdict}"
    yield from (f"  {reason}" for reason in found.reasons)
    yield from (f"  To do: {advice}" for advice in found.advice)


def coverage_words(row: Mapping[str, Any]) -> str:
    if row["picp"] is None:
        return "not measured: no fully labelled test record"
    figure = "{picp:.1%} (95% interval {picp_low:.1%} to {picp_high:.1%}) at level {level:g} on {n:,} records"
    return (f"coverage of {row['target']} alone " if row.get("target") else "coverage ") + figure.format(**row)


def table_lines(names: Sequence[str], rows: Sequence[Sequence[object]], rounded: Sequence[bool]) -> list[str]:
    def cell(value: Any, short: bool) -> str:
        if value is None:
            return ""
        digits = max(6, len(f"{float(value):.0f}") + 2) if short else 0
        return f"{float(value):.{min(digits, 17)}g}" if short else printable(str(value)).replace("\n", "\\n")

    lines = [[cell(name, False) for name in names], *([*map(cell, row, rounded)] for row in rows)]
    widths = [max(len(line[j]) for line in lines) for j in range(len(names))]
    lines.insert(1, ["-" * width for width in widths])
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]

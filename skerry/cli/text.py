"""Writing to the terminal and to CSV, so that users' text stays text."""

import csv
import json
import logging
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

NO_IDS = "Rows here have no ids, so labels cannot be matched to sets: live coverage needs a workspace with --id."
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_FORMULA = re.compile(r"(?![-+]?[\d.]+$)\s*[-+=@]|[\t\r]")


def printable(text: str) -> str:
    """With control characters spelled out, so that a cell cannot steer the terminal."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def say(text: str = "") -> None:
    print(printable(text), flush=True)


class StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


def coverage_words(row: Mapping[str, Any]) -> str:
    if row["picp"] is None:
        return "not measured: no fully labelled test record"
    figure = "{picp:.1%} (95% interval {picp_low:.1%} to {picp_high:.1%}) at level {level:g} on {n:,} records"
    return (f"coverage of {row['target']} alone " if row.get("target") else "coverage ") + figure.format(**row)


def write_table(names: Sequence[str], rows: Sequence[Sequence[object]], rounded: Sequence[bool]) -> None:
    def cell(value: Any, short: bool) -> str:
        if value is None:
            return ""
        digits = max(6, len(f"{float(value):.0f}") + 2) if short else 0
        return f"{float(value):.{min(digits, 17)}g}" if short else printable(str(value)).replace("\n", "\\n")

    lines = [[cell(name, False) for name in names], *([*map(cell, row, rounded)] for row in rows)]
    widths = [max(len(line[j]) for line in lines) for j in range(len(names))]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def write_csv(names: Sequence[str], rows: Iterable[Sequence[Any]], text: Sequence[bool]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(value: str | None, is_text: bool = True) -> str | None:
        return f"'{value}" if is_text and value and _FORMULA.match(value) else value

    out = csv.writer(sys.stdout, lineterminator="\n")
    out.writerow(map(inert, names))
    out.writerows(map(inert, row, text) for row in rows)


def write_json(objects: Iterable[str]) -> None:
    """An array of objects that are JSON already, but for NaN and Infinity, which become null."""
    opening = "["
    for text in objects:
        if "NaN" in text or "Infinity" in text:
            text = json.dumps(json.loads(text, parse_constant=lambda _: None))
        sys.stdout.write(opening + text)
        opening = ",\n"
    print("[]" if opening == "[" else "]")

"""Writing to the terminal and to CSV, so that users' text stays text."""

import csv
import json
import logging
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from skerry.report.lines import printable, table_lines

_FORMULA = re.compile(r"(?![-+]?[\d.]+$)\s*[-+=@]|[\t\r]")


def say(text: str = "") -> None:
    print(printable(text), flush=True)


class StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr)


def write_table(names: Sequence[str], rows: Sequence[Sequence[object]], rounded: Sequence[bool]) -> None:
    print("\n".join(table_lines(names, rows, rounded)))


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

"""What kind of column some raw cells are, and their values."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skerry.sources.readers import cells as text_cells
from skerry.sources.readers import durations, numbers, times
from skerry.sources.readers.cells import MIXED, as_typed, is_numeric, only, thin, without_missing
from skerry.sources.readers.contract import ReadOptions
from skerry.storage.schema import Column

CLOCK = "h:m"
FAULTS: Mapping[str, str] = {
    "number": "not a finite number",
    "boolean": "not yes or no",
    "time": "not a date or time in this column's format",
}


def is_dated(cells: pa.Array) -> bool:
    return bool(pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type))


def filled(cells: pa.Array, options: ReadOptions) -> pa.Array:
    """Cells as text, with null for every spelling of a missing value."""
    return without_missing(as_typed(cells), options.missing)


def spelled_numbers(cells: pa.Array) -> pa.Array:
    """The cells that a decimal mark applies to: text, as opposed to stored numbers."""
    if cells.type == MIXED:
        return as_typed(cells.filter(cells.field("number").is_null()))
    return cells if cells.type == pa.string() else pa.array([], pa.string())


def guess(name: str, cells: pa.Array, options: ReadOptions) -> Column | None:
    """A column's kind and unit, or None if these cells are all missing."""
    if is_dated(cells):
        return Column(name=name, kind="time")
    if is_numeric(cells) or pa.types.is_duration(cells.type):
        return Column(name=name, kind="number", unit="")
    text = filled(cells, options).drop_null()
    if not len(text):
        return None
    sample = thin(text)
    if text_cells.looks_boolean(sample) and text_cells.looks_boolean(text):
        return Column(name=name, kind="boolean")
    for unit in ("", None):
        unit = numbers.find_unit(sample) if unit is None else unit
        if numbers.looks_numeric(sample, unit) and unit.lower() not in ("am", "pm"):
            return Column(name=name, kind="number", unit=unit)
    sample = thin(sample, 200)
    non_dates, non_clocks = times.non_dates(sample, options.date_format), times.non_clocks(sample)
    if not text_cells.is_stray(min(non_dates, non_clocks), len(sample), 0.1):
        return Column(name=name, kind="text")
    if non_clocks < non_dates:
        return Column(name=name, kind="number", unit=CLOCK)
    return Column(name=name, kind="time")


def sources(parts: list[pa.Array], column: Column, options: ReadOptions) -> list[pa.Array]:
    """A column's cells, with ISO times as if they were stored: those are several times quicker to read and check."""
    if column.kind != "time" or len(parts) > 1 or is_dated(parts[0]) or column.date_format not in (None, *times.ORDERS):
        return parts
    stored = times.from_iso(filled(parts[0], options))
    return parts if stored is None else [stored]


def convert(parts: Sequence[pa.Array], column: Column, options: ReadOptions) -> tuple[pa.Array, pa.Array]:
    """A column's values, and a mask of the cells that are neither values nor missing."""
    cells = parts[0]
    if column.kind == "number":
        return _convert_numbers(cells, column, options)
    if column.kind == "time" and len(parts) == 1 and is_dated(cells):
        text, values = cells, times.from_stored(cells)
    elif column.kind == "time":
        texts = [filled(part, options) for part in parts]
        text, values = pc.coalesce(*texts), times.to_times(texts, column.date_format)
    else:
        text = as_typed(cells) if column.verbatim else _without_sentinels(filled(cells, options), options)
        values = text_cells.composed(text) if column.kind == "text" else text_cells.to_booleans(text)
    return values, pc.and_(text.is_valid(), values.is_null())


def _without_sentinels(text: pa.Array, options: ReadOptions) -> pa.Array:
    if not (sentinels := numbers.sentinels(options.missing)):
        return text
    values = pc.coalesce(numbers.to_numbers(text, "."), numbers.to_numbers(text, ","))
    return pc.if_else(pc.is_in(values, pa.array(sentinels)), None, text)


def _convert_numbers(cells: pa.Array, column: Column, options: ReadOptions) -> tuple[pa.Array, pa.Array]:
    values, unread = None, False
    if is_numeric(cells) or pa.types.is_boolean(cells.type):
        values = cells.cast(pa.float64(), safe=False)
    elif pa.types.is_duration(cells.type):
        values = durations.to_days(cells)
        if column.unit == CLOCK:  # the first file had times of day here, which are hours
            values = pc.multiply(values, durations.HOURS_A_DAY)
    elif cells.type == pa.string() and column.decimal != "," and not column.unit:
        with suppress(pa.ArrowInvalid):
            values = cells.cast(pa.float64())
    if values is None:
        text = filled(cells, options)
        if column.unit == CLOCK:
            values = pc.divide(times.to_clock(text).cast(pa.float64()), times.HOUR)
        else:
            values = numbers.to_numbers(text, column.decimal or ".", column.unit)
        if cells.type == MIXED:
            stored = cells.field("number")
            if column.unit == "%":  # the text has the percentage of a stored fraction
                shown = numbers.to_numbers(only(text, stored.is_valid()), ".", "%")
                stored = pc.coalesce(shown, stored)
            elif column.as_shown:  # as in text, a percentage among plain numbers costs its row
                stored = only(stored, pc.invert(pc.ends_with(text, "%")))
            values = pc.coalesce(stored, values)
        unread = pc.and_(text.is_valid(), values.is_null()).to_numpy(zero_copy_only=False)
    doubles = values.to_numpy(zero_copy_only=False)
    precision = np.float32 if cells.type == pa.float32() else np.float64
    absent = np.isnan(doubles)
    for sentinel in numbers.sentinels(options.missing):
        absent |= doubles == precision(sentinel)
    return pa.array(doubles, mask=absent), pa.array(unread | (np.isinf(doubles) & ~absent))

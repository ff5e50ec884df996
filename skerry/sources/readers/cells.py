"""Raw cells of any Arrow type as text, as missing values and as booleans."""

import json
import unicodedata
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skerry.density.spellings import MISSING
from skerry.sources.readers.durations import DAY

# A workbook or JSON column can mix true numbers, which have no spelling to misread, with text.
MIXED = pa.struct({"number": pa.float64(), "text": pa.string()})
TRUE, FALSE = ("true", "yes", "t", "y", "1", "1.0"), ("false", "no", "f", "n", "0", "0.0")
_PADDING = " \t\r\n\0\xa0\u2009\u200b\u202f\u3000\ufeff"


class Percentage(float):
    """A workbook's 0.45 that is shown as 45%."""


def count(mask: pa.Array) -> int:
    return int(mask.true_count)


def matches(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, f"^(?:{pattern})$")


def only(cells: pa.Array, keep: pa.Array) -> pa.Array:
    """The cells, with nulls where `keep` is not true."""
    return cells if count(keep) == len(cells) - cells.null_count else pc.if_else(keep, cells, None)


def thin(cells: pa.Array, most: int = 2_000) -> pa.Array:
    """Filled cells from all over the array, at random so that no cycle in the rows is missed."""
    cells = cells.drop_null()
    if len(cells) <= most:
        return cells
    return cells.take(np.sort(np.random.default_rng(0).choice(len(cells), most, replace=False)))


def is_stray(bad: int, total: int, share: float = 0.02) -> bool:
    """Whether so few cells of a column are accidents, which say nothing about the rest."""
    return bad <= max(min(2, (total - bad + 1) // 2), share * total)


def per_value(text: pa.Array, convert: Callable[[str], Any], kind: pa.DataType) -> pa.Array:
    """Apply a Python function once to each distinct value."""
    coded = text.dictionary_encode()
    return pa.array(map(convert, coded.dictionary.to_pylist()), kind).take(coded.indices)


def is_numeric(cells: pa.Array) -> bool:
    kind = cells.type
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def first_rounded(cells: pa.Array) -> int | None:
    """The place of the first float that is so large that several whole numbers are rounded to it."""
    floats = cells.field("number") if cells.type == MIXED else cells
    if not pa.types.is_floating(floats.type):
        return None
    values = floats.to_numpy(zero_copy_only=False)
    bits = np.finfo(values.dtype).nmant + 1  # the leading bit is not stored
    places = np.flatnonzero(np.abs(values) >= 2.0**bits)
    return int(places[0]) if len(places) else None


def spell(value: object) -> str:
    """A typed value as a person would write it."""
    if isinstance(value, Percentage):
        return f"{100 * value:.15g}%"  # a spreadsheet keeps 15 digits
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e18:
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else str(value)


def from_values(values: Sequence[object]) -> pa.Array:
    """A column of Python values as raw cells."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {str}:
        return pa.array(values, pa.string())
    if kinds == {float}:
        return pa.array(values, pa.float64())
    if kinds == {timedelta}:
        return pa.array(values, pa.duration("us"))
    values = [v / DAY if isinstance(v, timedelta) else v for v in values] if timedelta in kinds else values
    numbers = [v if isinstance(v, float) or (type(v) is int and abs(v) < 2**53) else None for v in values]
    if numbers.count(None) == values.count(None) and Percentage not in kinds:
        return pa.array(numbers, pa.float64())
    text = pa.array(map(spell, values), pa.string())
    return pa.StructArray.from_arrays([pa.array(numbers, pa.float64()), text], fields=list(MIXED))


def as_typed(cells: pa.Array) -> pa.Array:
    """Cells as text without outer spaces; null where there is nothing."""
    kind = cells.type
    if kind == MIXED:
        cells = cells.field("text")
    elif pa.types.is_floating(kind):
        doubles = cells.cast(pa.float64())
        whole = only(doubles, pc.and_(pc.equal(pc.floor(doubles), doubles), pc.less(pc.abs(doubles), 1e18)))
        cells = pc.coalesce(whole.cast(pa.int64()).cast(pa.string()), cells.cast(pa.string()))
        cells = only(cells, pc.invert(pc.is_nan(doubles)))
    elif pa.types.is_decimal(kind):  # Arrow spells a zero as 0E-9
        cells = pc.replace_substring_regex(cells.cast(pa.string()), r"^(0)E.*|\.0+$", r"\1")
    elif pa.types.is_timestamp(kind) or pa.types.is_time(kind):
        cells = pc.replace_substring_regex(cells.cast(pa.string()), r"( 00:00:00)?(\.0+)?$", "")
    elif not (kind == pa.string() or is_numeric(cells) or pa.types.is_boolean(kind) or pa.types.is_date(kind)):
        cells = pa.array(map(spell, cells.to_pylist()), pa.string())
    text = pc.utf8_trim(cells.cast(pa.string()), _PADDING)
    return only(text, pc.not_equal(text, ""))


def without_missing(text: pa.Array, missing: Sequence[str]) -> pa.Array:
    words = pa.array([*MISSING, *(word.strip().lower() for word in missing)])
    return only(text, pc.and_(text.is_valid(), pc.invert(pc.is_in(pc.utf8_lower(text), words))))


def composed(text: pa.Array) -> pa.Array:
    """Text that looks the same made the same: accents composed, no-break spaces plain."""
    if not pc.string_is_ascii(text).false_count:
        return text
    return per_value(text, lambda cell: unicodedata.normalize("NFC", cell).replace("\xa0", " "), pa.string())


def to_booleans(text: pa.Array) -> pa.Array:
    position = pc.index_in(pc.utf8_lower(text), pa.array(TRUE + FALSE))
    return pc.less(position, len(TRUE))


def looks_boolean(text: pa.Array) -> bool:
    """Whether filled cells are yes and no. A lone F or N is as likely a sex or a direction."""
    lower = pc.utf8_lower(text)
    seen = set(lower.unique().slice(0, 20).to_pylist())
    words = {"true", "false", "yes", "no"}.union(*(p for p in ({"t", "f"}, {"y", "n"}) if p <= seen))
    return is_stray(len(text) - count(pc.is_in(lower, pa.array(words))), len(text), share=0)

"""Whether a column's times come with a zone, and that this stays as it was in the first file."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from skerry.density.spellings import ZONED
from skerry.errors import Refusal
from skerry.sources.readers.cells import as_typed, count, matches
from skerry.sources.readers.convert import is_dated
from skerry.storage.schema import Column

_UNIX = r"\d{9,13}(?:[.,]\d+)?"  # seconds or milliseconds since 1970; a date such as 20240131 is shorter


def zones(parts: Sequence[pa.Array], times: pa.Array, date_format: str | None) -> set[bool]:
    """Holds True if any cell that was read as a time has a zone or an offset, and False if any has none."""
    if times.null_count == len(times):
        return set()
    if len(parts) == 1 and is_dated(parts[0]):
        return {getattr(parts[0].type, "tz", None) is not None}
    text = as_typed(parts[-1]).filter(times.is_valid())
    if "%" in (style := date_format or ""):
        return {"%z" in style.lower() or style.endswith(("Z", "UTC", "GMT"))}
    zoned = count(matches(pc.utf8_lower(text), f"{ZONED}|{_UNIX}"))
    return {found for found, cells in ((True, zoned), (False, len(text) - zoned)) if cells}


def check_zones(found: set[bool], column: Column, where: str) -> None:
    """A clock's reading and an instant differ by an offset that only the user knows."""
    if column.zoned is True and False in found:
        raise Refusal(
            f"{where} has times without a time zone, and the workspace's first times had one. "
            "Add each time's offset, as in 2024-01-31T18:30+01:00, or Z if they are in UTC."
        )
    if column.zoned is False and True in found:
        raise Refusal(
            f"{where} has times with a time zone, and the workspace's first times had none. "
            "Write them as the first file's clock would show them, with no offset, as in 2024-01-31 18:30."
        )

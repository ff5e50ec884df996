"""45% may be written without its sign as 45 or as 0.45, so a column that gains or loses the sign is in doubt."""

import pyarrow as pa
import pyarrow.compute as pc

from skerry.errors import Refusal
from skerry.sources.readers.cells import MIXED, count, is_stray, thin
from skerry.sources.readers.contract import ReadOptions
from skerry.sources.readers.convert import filled, spelled_numbers
from skerry.sources.readers.numbers import to_numbers
from skerry.storage.schema import Column

LARGEST_SHARE = 2  # few percentages pass 200


def as_sent(cells: pa.Array, column: Column, options: ReadOptions, where: str) -> Column:
    """The column with the unit that this file's first cells have."""
    if column.unit == "" and cells.type in (pa.string(), MIXED):
        text = thin(filled(cells if column.as_shown and cells.type == MIXED else thin(spelled_numbers(cells)), options))
        if not is_stray(count(pc.ends_with(text, "%")), len(text)):
            raise Refusal(
                f"{where} has percentages, and the first file had plain numbers, in which 45% may have been 45 or "
                "0.45. Write them as the first file did."
            )
    if column.unit != "%":
        return column
    text = filled(cells, options)
    if cells.type == pa.string() and count(pc.ends_with(text, "%")):
        return column  # a plain number among them costs its row
    plain = pc.coalesce(to_numbers(text, "."), to_numbers(text, ","))
    if 0 < (pc.max(pc.abs(plain)).as_py() or 0) < LARGEST_SHARE:
        raise Refusal(
            f"{where} had percentages in the first file, and has small plain numbers here, in which 0.45 may be 45% "
            "or 0.45%. Save it as CSV or xlsx, with the % signs."
        )
    return (
        column.model_copy(update={"unit": ""})
        if cells.type == pa.string() and plain.null_count < len(plain)
        else column
    )

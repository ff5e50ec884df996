"""Read users' tables as typed Arrow chunks, with every refused row accounted for."""

from skerry.sources.readers.advice import hints
from skerry.sources.readers.contract import MAX_CELL_LENGTH, MAX_COLUMNS, Chunk, ReadOptions
from skerry.sources.readers.convert import FAULTS
from skerry.sources.readers.formats import format_of
from skerry.sources.readers.source import Source, open_table

__all__ = [
    "FAULTS",
    "MAX_CELL_LENGTH",
    "MAX_COLUMNS",
    "Chunk",
    "ReadOptions",
    "Source",
    "format_of",
    "hints",
    "open_table",
]

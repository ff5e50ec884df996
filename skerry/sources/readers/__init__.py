"""Read users' tables as typed Arrow chunks, with every refused row accounted for."""

from skerry.sources.readers.advice import hints
from skerry.sources.readers.contract import MAX_CELL_LENGTH, MAX_COLUMNS, Chunk, ReadOptions
from skerry.sources.readers.source import Source, open_table

__all__ = [
    "MAX_CELL_LENGTH",
    "MAX_COLUMNS",
    "Chunk",
    "ReadOptions",
    "Source",
    "hints",
    "open_table",
]

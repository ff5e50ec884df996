"""Read users' tables as typed Arrow chunks, with every refused row accounted for."""

from skerry.storage.readers.advice import hints
from skerry.storage.readers.contract import MAX_CELL_LENGTH, MAX_COLUMNS, Chunk, Column, ReadOptions
from skerry.storage.readers.source import Source, open_table

__all__ = [
    "MAX_CELL_LENGTH",
    "MAX_COLUMNS",
    "Chunk",
    "Column",
    "ReadOptions",
    "Source",
    "hints",
    "open_table",
]

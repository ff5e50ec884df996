"""Takes X, y, groups and segments in whatever form the caller holds them."""

from skerry.frames.codes import as_codes, as_entities, as_segments, category, factorize, text_numbers
from skerry.frames.names import name_of
from skerry.frames.rows import check_order, check_rows, index_of
from skerry.frames.tables import as_labels, as_table, as_weights, target_names

__all__ = [
    "as_codes",
    "as_entities",
    "as_labels",
    "as_segments",
    "as_table",
    "as_weights",
    "category",
    "check_order",
    "check_rows",
    "factorize",
    "index_of",
    "name_of",
    "target_names",
    "text_numbers",
]

"""Hashes of rows and files. They are stored, so they must never change."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def row_hashes(columns: list[pa.ChunkedArray]) -> np.typing.NDArray[np.uint64]:
    """One hash a row. pandas' is the same in every release, which DuckDB's is not."""
    combined = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        if pa.types.is_string(column.type):
            coded = pc.utf8_lower(column.fill_null("")).dictionary_encode()
            coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
            bits = pd.util.hash_array(np.asarray(coded.dictionary, object))[np.asarray(coded.indices)]
        else:
            plain = column.cast(pa.float64() if pa.types.is_boolean(column.type) else column.type)
            bits = np.asarray(plain).view(np.uint64)
        combined = pd.util.hash_array(combined ^ bits) + np.uint64(1)
    return combined


def text_bytes(texts: pa.ChunkedArray) -> bytes:
    """The texts end to end, each closed by a zero byte, so that the result does not depend on chunking."""
    closed = pc.binary_join_element_wise(texts.fill_null(""), "", "\0").combine_chunks()
    return bytes(pc.binary_join(pa.ListArray.from_arrays([0, len(closed)], closed), "")[0].as_buffer())

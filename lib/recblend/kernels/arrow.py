"""Zero-copy views between NumPy and Arrow.

`Array.to_numpy` and `pyarrow.array` import pandas, which takes longer than a small blend.
"""

import numpy as np
import pyarrow as pa

from recblend.kernels.ragged import Array


def view_as_numpy(array: pa.Array) -> Array:
    """View an array of numbers or booleans that has no nulls."""
    if array.type == pa.bool_():
        return view_as_numpy(array.cast(pa.uint8())).view(bool)
    letter = "f" if pa.types.is_floating(array.type) else str(array.type)[0]
    dtype = np.dtype(f"{letter}{array.type.byte_width}")
    return np.frombuffer(
        array.buffers()[1] or b"", dtype, len(array), array.offset * dtype.itemsize
    )


def view_as_arrow(values: Array, is_valid: Array | None = None) -> pa.Array:
    """View an array of numbers. Where `is_valid` is false, the value is null."""
    validity = None if is_valid is None else pa.py_buffer(np.packbits(is_valid, bitorder="little"))
    buffers = [validity, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def join_chunks(column: pa.ChunkedArray) -> pa.Array:
    """Return a column as one array, without a copy if it has one chunk."""
    if column.num_chunks == 0:
        return pa.nulls(0, column.type)
    return column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays(column.chunks)

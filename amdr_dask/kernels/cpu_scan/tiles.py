"""Loads one cell's counts for all lanes of a tile.

`tile` is the tuple `(full_data, held_out, has_held_out)`: the counts of a training set are those of
the full data minus those of its held-out partition, if it has one.
"""

from typing import Any

from amdr_dask.kernels.cpu_scan.buffers import CELL_STRIDE
from amdr_dask.kernels.jit import compile_inline
from amdr_dask.kernels.simd import VECTOR_WIDTH, convert_to_float, load_vector


@compile_inline
def load_counts(tile: Any, cell: int) -> Any:
    """Return the control count and the case count of `cell`, as integers."""
    full_data, held_out, has_held_out = tile
    offset = cell * CELL_STRIDE
    controls, cases = load_vector(full_data, offset), load_vector(full_data, offset + VECTOR_WIDTH)
    if has_held_out:
        return (
            controls - load_vector(held_out, offset),
            cases - load_vector(held_out, offset + VECTOR_WIDTH),
        )
    return controls, cases


@compile_inline
def load_float_counts(tile: Any, cell: int) -> Any:
    """Return the sample count and the case count of `cell`, as float32."""
    controls, cases = load_counts(tile, cell)
    return convert_to_float(controls + cases), convert_to_float(cases)

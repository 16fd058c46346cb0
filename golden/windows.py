"""Sliding windows, and the cache-sized pieces that evaluation works in."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike

from accelc.golden.graph import Array, Axis, Window

PIECE_VALUES = 1 << 16


def spans(count: int, values_each: int, at_least: int = 1) -> Iterator[slice]:
    """Cuts `count` items into nearly equal runs of about PIECE_VALUES values."""
    runs = -(-count // max(PIECE_VALUES // values_each, at_least))
    return (slice(count * run // runs, count * (run + 1) // runs) for run in range(runs))


def _reach(axis: Axis, outputs: slice, size: int) -> tuple[int, slice, slice]:
    """How many positions these outputs read, which of those lie in the map, and where in the map they lie."""
    first = outputs.start * axis.stride - axis.pad
    length = (outputs.stop - outputs.start - 1) * axis.stride + axis.extent
    start = max(first, 0)
    stop = max(min(first + length, size), start)
    return length, slice(start - first, stop - first), slice(start, stop)


def taps(
    source: Array, window: Window, rows: slice, width: int, dtype: DTypeLike, padding: float = 0
) -> Array:
    """What some rows of an output read: [channels, taps, pixels], with taps and pixels in row-major order."""
    channels = len(source)
    height, into_rows, from_rows = _reach(window.rows, rows, source.shape[1])
    length, into_columns, from_columns = _reach(window.columns, slice(0, width), source.shape[2])
    region = source[:, from_rows, from_columns]
    if region.shape[1:] != (height, length):
        inside, region = region, np.full((channels, height, length), padding, dtype)
        region[:, into_rows, into_columns] = inside
    down, across = window
    channel_step, row_step, column_step = region.strides
    sliding = as_strided(
        region,
        (channels, down.kernel, across.kernel, rows.stop - rows.start, width),
        (
            channel_step,
            row_step * down.dilation,
            column_step * across.dilation,
            row_step * down.stride,
            column_step * across.stride,
        ),
        writeable=False,
    )
    return np.ascontiguousarray(sliding, dtype).reshape(channels, window.taps, -1)

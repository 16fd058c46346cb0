"""Runs a warp from bands of its source's rows, for planes that the scratchpad cannot hold whole."""

import math
from collections.abc import Iterator
from itertools import product

from accelc.compiler.schedule.kernels import Kernel
from accelc.compiler.schedule.vector_kernels import Band
from accelc.golden.graph import Warp

STRIPE_HEIGHTS = (4, 16, 64)


def sampled_rows(kernel: Kernel, outputs: range) -> range:
    """The source rows that these rows of a float Warp can read: any, if its coefficients are computed."""
    op, height = kernel.op, kernel.source_shapes[0].height
    assert isinstance(op, Warp)
    if len(op.sources) > 1:
        return range(height)
    corners = product((0, op.shape.width - 1), (outputs[0], outputs[-1]))
    ys = [op.offsets[3] * column + op.offsets[4] * row + op.offsets[5] for column, row in corners]
    # A row more on each side covers the rounding of the coefficients.
    first, last = (min(max(math.floor(y), 0), height - 1) for y in (min(ys) - 1, max(ys) + 2))
    return range(first, last + 1)


def bands(kernel: Kernel, outputs: range, band_rows: int) -> list[Band]:
    """Each starts at the last row of the one before, so that any two neighbouring rows share a band."""
    rows = sampled_rows(kernel, outputs)
    parts = [rows[start : start + band_rows] for start in range(0, max(len(rows) - 1, 1), band_rows - 1)]
    return [Band(part, first=part.start == rows.start, last=part.stop == rows.stop) for part in parts]


def banded_cuts(kernel: Kernel, words: int) -> Iterator[tuple[int, int, int]]:
    """Stripes, blocks in a slice and rows in a band. A band and a stripe each take under half of `words`."""
    _, height, width = kernel.op.shape
    for blocks in (1, 2):
        half = words // blocks * 15 // 32
        tallest_stripe, tallest_band = half // (width + 2), half // (kernel.source_shapes[0].width + 2)
        if not tallest_stripe or tallest_band < 2:
            continue
        for rows in {min(rows, tallest_stripe, height) for rows in (*STRIPE_HEIGHTS, height)}:
            middle = range((height - rows) // 2, (height + rows) // 2)
            band_rows = min(len(sampled_rows(kernel, middle)) + 1, tallest_band)
            yield -(-height // rows), blocks, band_rows

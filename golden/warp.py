"""Which four pixels each sample of a warp blends, and with what weights."""

import numpy as np

from accelc.golden.graph import Array, Shape, Warp
from accelc.golden.widths import BLEND_FRACTION_BITS, BLEND_WEIGHT_FRACTION_BITS, COORDINATE_FRACTION_BITS

PIXEL = 1 << COORDINATE_FRACTION_BITS
BLEND_ONE = 1 << BLEND_FRACTION_BITS
WEIGHT_SHIFT = 2 * BLEND_FRACTION_BITS - BLEND_WEIGHT_FRACTION_BITS


def coefficients(op: Warp, theta: Array | None, integer: bool) -> Array:
    offsets = np.asarray(op.offsets, np.int64 if integer else np.float64)
    if theta is None:
        return offsets
    return np.add(offsets, theta.ravel().astype(np.int64) << op.shifts if integer else theta.ravel())


def _neighbours(coordinates: Array, size: int, clamp: bool, integer: bool) -> tuple[Array, Array]:
    """Along one axis, [2, samples] positions and weights. A position outside the map weighs nothing."""
    if clamp:
        coordinates = np.clip(coordinates, 0, (size - 1) * (PIXEL if integer else 1))
    if integer:
        first = coordinates >> COORDINATE_FRACTION_BITS
        fraction = (coordinates >> (COORDINATE_FRACTION_BITS - BLEND_FRACTION_BITS)) & (BLEND_ONE - 1)
    else:
        first = np.floor(coordinates)
        fraction = coordinates - first
    positions = np.stack([first, first + 1])
    weights = np.stack([(BLEND_ONE if integer else 1) - fraction, fraction])
    inside = (positions >= 0) & (positions < size)
    return np.where(inside, positions, 0).astype(np.intp), weights * inside


def blend(op: Warp, k: Array, source: Shape, rows: slice, integer: bool) -> tuple[Array, Array]:
    """For some rows of the output, [4, samples] indices into a flattened channel, and their weights."""
    row, column = np.arange(rows.start, rows.stop)[:, None], np.arange(op.shape.width)
    xs, x_weights = _neighbours((k[0] * column + k[1] * row + k[2]).ravel(), source.width, op.clamp, integer)
    ys, y_weights = _neighbours((k[3] * column + k[4] * row + k[5]).ravel(), source.height, op.clamp, integer)
    weights = y_weights[:, None] * x_weights
    if integer:
        weights = (weights + (1 << WEIGHT_SHIFT >> 1)) >> WEIGHT_SHIFT
    return (ys[:, None] * source.width + xs).reshape(4, -1), weights.reshape(4, -1)

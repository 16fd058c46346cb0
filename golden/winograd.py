"""Winograd F(2x2, 3x3), as the array runs it. Each transform acts on a flattened tile."""

import numpy as np

from accelc.golden.graph import Array, Axis, Window
from accelc.golden.windows import taps

_BT = np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]], np.float64)
_G = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], np.float64)
_AT = np.array([[1, 1, 1, 0], [0, 1, -1, -1]], np.float64)

INPUT_TRANSFORM = np.kron(_BT, _BT)
WEIGHT_TRANSFORM = np.kron(_G, _G)
OUTPUT_TRANSFORM = np.kron(_AT, _AT)
POSITIONS = 16
DROPPED_BITS = 1
"""The array's operand is a transformed input without its lowest bit, so the accumulator has one less."""


def transform_weights(weights: Array) -> Array:
    """G g Gt, not rounded: [outputs, inputs, 3, 3] to [outputs, inputs, 4, 4]."""
    return np.reshape(weights.reshape(-1, 9) @ WEIGHT_TRANSFORM.T, (*weights.shape[:2], 4, 4))


def halve_to_odd(values: Array) -> Array:
    """Drops a bit with neither an adder nor a bias."""
    return np.bitwise_or(values >> 1, values & 1)


def tile_sums(weights: Array, source: Array, window: Window, tile_rows: slice, width: int) -> Array:
    """The accumulators of some rows of tiles. Weights are float64, [positions, outputs, inputs]."""
    tile_columns = -(-width // 2)
    tiling = Window(*(Axis(kernel=4, stride=2, pad=axis.pad) for axis in window))
    # Sums of four words are exact in float32.
    tiles = taps(source, tiling, tile_rows, tile_columns, np.float32)
    operands = halve_to_odd((INPUT_TRANSFORM.astype(np.float32) @ tiles).astype(np.int32))
    products = weights @ np.ascontiguousarray(operands.transpose(1, 0, 2), np.float64)
    sums = (OUTPUT_TRANSFORM @ products.reshape(POSITIONS, -1)).reshape(
        2, 2, weights.shape[1], -1, tile_columns
    )
    pixels: Array = sums.transpose(2, 3, 0, 4, 1).reshape(weights.shape[1], -1, 2 * tile_columns)
    return pixels[:, :, :width]

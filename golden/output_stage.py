"""From accumulator to word. docs/arithmetic.md specifies each step."""

import numpy as np

from accelc.golden.graph import Array, OutputStage
from accelc.golden.widths import OCTAVE_BITS, TABLE_FRACTION_BITS, TABLE_INDEX_BITS, WIDE_BITS, WORD_BITS

WORD_MIN, WORD_MAX = -(1 << WORD_BITS - 1), (1 << WORD_BITS - 1) - 1
WIDE_MIN, WIDE_MAX = -(1 << WIDE_BITS - 1), (1 << WIDE_BITS - 1) - 1
SEGMENTS = 1 << TABLE_INDEX_BITS
SEGMENT_LENGTH = 1 << TABLE_FRACTION_BITS
TABLE_REACH = SEGMENTS * SEGMENT_LENGTH // 2
"""The table covers wide values from -TABLE_REACH up to TABLE_REACH - 1."""
MANTISSA_BITS = TABLE_INDEX_BITS + TABLE_FRACTION_BITS - 1 - OCTAVE_BITS
LINEAR_BITS = WIDE_BITS - (1 << OCTAVE_BITS)
"""Wide values of up to this many bits make a companded table's first octave."""


def compand(wide: Array) -> Array:
    """Each wide value as a small float: sign, octave and mantissa. Keeps their order."""
    sign = wide >> WIDE_BITS
    size = (wide ^ sign).astype(np.int64)
    octave = np.maximum(np.frexp(size)[1] - LINEAR_BITS, 0)
    mantissa = size << MANTISSA_BITS >> LINEAR_BITS + np.maximum(octave - 1, 0)
    return np.asarray((octave << MANTISSA_BITS | mantissa & (1 << MANTISSA_BITS) - 1) ^ sign, np.int32)


def look_up(table: Array, wide: Array) -> Array:
    """The table's interpolated value at each wide value."""
    position = np.clip(wide, -TABLE_REACH, TABLE_REACH - 1) + TABLE_REACH
    segment = (position >> TABLE_FRACTION_BITS).astype(np.intp)
    base, delta = np.ascontiguousarray(table.T, np.int32)
    position &= SEGMENT_LENGTH - 1
    position *= delta.take(segment, mode="wrap")
    position += SEGMENT_LENGTH // 2
    position >>= TABLE_FRACTION_BITS
    position += base.take(segment, mode="wrap")
    return position


def saturate(values: Array) -> tuple[Array, int]:
    """The nearest words, and how many values did not fit."""
    if values.min() >= WORD_MIN and values.max() <= WORD_MAX:
        return values.astype(np.int16), 0
    clipped = np.clip(values, WORD_MIN, WORD_MAX)
    return clipped.astype(np.int16), int(np.count_nonzero(clipped != values))


def finish(sums: Array, bias: Array, stage: OutputStage, channels: slice = slice(None)) -> tuple[Array, int]:
    """Words and a count of saturations, from accumulators whose first axis is `channels` of the layer."""

    def by_channel(values: Array, dtype: type) -> Array:
        return np.asarray(values[channels], dtype).reshape(-1, *(1,) * (sums.ndim - 1))

    shifted = sums.astype(np.int64)
    shifted += by_channel(bias, np.int64)
    shifted >>= by_channel(stage.pre_shift, np.int64)
    wide = np.clip(shifted, WIDE_MIN, WIDE_MAX, out=shifted).astype(np.int32)
    result = np.clip(wide, stage.low, stage.high)
    if stage.table is not None:
        result += look_up(stage.table, compand(wide) if stage.companded else wide)
    post_shift = by_channel(stage.post_shift, np.int32)
    if post_shift.any():
        result += 1 << post_shift >> 1
        result >>= post_shift
    return saturate(result)

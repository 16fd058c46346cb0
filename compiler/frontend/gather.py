"""Builds a tensor out of chosen rows, columns and channels of another, as images need."""

import hashlib

import numpy as np

from accelc.compiler.frontend.builder import Builder
from accelc.compiler.frontend.limits import zero_weights
from accelc.compiler.frontend.moves import by_words, regrouped
from accelc.compiler.frontend.resampling import resample, upsample
from accelc.compiler.frontend.selection import Lines, select, separate
from accelc.compiler.frontend.values import FILLED, Tensor
from accelc.golden.graph import Array, Axis, Multiply, Shape, Window
from accelc.golden.widths import BLOCK

MAX_PERIOD = 32
# A Gather interleaves columns with an instruction for every few pixels.
MAX_GATHERED_PIXELS = 1024


def gather(builder: Builder, source: Tensor, positions: Array) -> Tensor | None:
    """`positions` is [channels, height, width]. FILLED gives zero. None if no image changes in this way."""
    if np.array_equal(positions, source.positions()):
        return source
    if (
        source.shape.channels == positions.shape[1] == 1
        and len(positions) > BLOCK
        and not builder.is_trailing
    ):
        # A Transpose does this without a weight for each pair of values.
        return None
    key = source, positions.shape, hashlib.sha256(positions.tobytes()).digest()
    if key not in builder.made:
        lines = separate(source.shape, positions)
        result = lines and (select(builder, source, lines) or resample_channels(builder, source, lines))
        if not result:
            return None
        builder.made[key] = result
    return builder.made[key]


def resample_channels(builder: Builder, source: Tensor, lines: Lines) -> Tensor | None:
    rows, columns = lines.rows[0], lines.columns[0]
    if (lines.rows != rows).any() or (lines.columns != columns).any() or FILLED in (*rows, *columns):
        return None
    chosen = gather(builder, source, source.positions()[lines.channels])
    return chosen and resample(builder, chosen, rows, columns)


def gather_words(builder: Builder, source: Tensor, positions: Array) -> Tensor | None:
    """Positions in which each block of channels comes from one pixel."""
    return (
        interleave(builder, source, positions)
        or by_words(builder, source, positions)
        or regrouped(builder, source, positions)
    )


def period_of(channels: Array) -> int | None:
    """After how many lines the source channel repeats."""
    periods = range(1, min(MAX_PERIOD + 1, len(channels)))
    repeating = (period for period in periods if np.array_equal(channels[period:], channels[:-period]))
    return next(repeating, None)


def interleave(builder: Builder, source: Tensor, positions: Array) -> Tensor | None:
    """Depth-to-space of a large map: the columns by masks, and then the rows by a Gather."""
    count, height, width = positions.shape
    if height * width <= MAX_GATHERED_PIXELS or positions.min() == FILLED:
        return None
    origins = positions[0] // source.area
    down, across = period_of(origins) or height, period_of(origins.T)
    if not across or across == 1 or down > MAX_PERIOD:
        return None
    if height % down or width % across:
        return None
    phases = positions.reshape(count, -1, down, width // across, across).transpose(4, 2, 0, 1, 3)
    result = gather(builder, source, phases.reshape(-1, *phases.shape[3:]))
    if not result:
        return None
    while across > 1:
        factor = next(factor for factor in range(2, across + 1) if across % factor == 0)
        result, across = interleave_columns(builder, result, factor), across // factor
    places = result.positions().reshape(down, count, *result.shape[1:]).transpose(1, 2, 0, 3)
    rows = places.reshape(positions.shape)
    return gather(builder, result, rows) or gather_words(builder, result, rows)


def interleave_columns(builder: Builder, source: Tensor, factor: int) -> Tensor:
    """Column factor * x + p is column x of part p of the channels, if they are split evenly."""
    channels, height, width = source.shape
    repeated = upsample(builder, source, (height, width * factor))
    part, channel = np.divmod(np.arange(channels), channels // factor)
    mask = builder.constant(np.arange(width * factor) % factor == part[:, None, None])
    sums = zero_weights(channels // factor, channels)
    sums[channel, np.arange(channels)] = 1
    return builder.mix(builder.add(Multiply, [repeated, mask], repeated.shape), sums)


def whole_map(shape: Shape) -> Window:
    return Window(Axis(shape.height), Axis(shape.width))

"""Builds a tensor out of chosen positions of another, from the cheapest operations that can."""

import hashlib

import numpy as np

from accelc.compiler.frontend.builder import Builder
from accelc.compiler.frontend.constant_maps import constant_map, spread, upsample
from accelc.compiler.frontend.limits import MAX_SMALL_VALUES, REARRANGEMENT, zero_weights
from accelc.compiler.frontend.resampling import resample
from accelc.compiler.frontend.selection import Lines, select, separate
from accelc.compiler.frontend.values import FILLED, Tensor
from accelc.golden.graph import Array, Axis, Multiply, Shape, Warp, Window

MAX_PERIOD = 32
MAX_STEP_AREA = 9


def gather(builder: Builder, source: Tensor, positions: Array) -> Tensor | None:
    """`positions` is [channels, height, width]. FILLED gives zero. None if only `shuffle` could do it."""
    if np.array_equal(positions, source.positions()):
        return source
    key = source, positions.shape, hashlib.sha256(positions.tobytes()).digest()
    if key not in builder.made:
        if lines := separate(source.shape, positions):
            result = select(builder, source, lines) or resample_channels(builder, source, lines)
        elif separate(source.shape, positions.swapaxes(1, 2)):
            result = turn(builder, source, positions)
        else:
            result = interleave(builder, source, positions)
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


def turn(builder: Builder, source: Tensor, positions: Array) -> Tensor | None:
    """Rows that become columns."""
    upright = gather(builder, source, positions.swapaxes(1, 2))
    return upright and builder.add(Warp, [upright], positions.shape, offsets=np.array([0.0, 1, 0, 1, 0, 0]))


def period_of(channels: Array) -> int | None:
    """After how many lines the source channel repeats."""
    periods = (period for period in range(1, MAX_PERIOD + 1) if len(channels) % period == 0)
    return next((period for period in periods if np.array_equal(channels[period:], channels[:-period])), None)


def last_step(down: int, across: int) -> tuple[int, int]:
    """The block to interleave last. A step costs its block's area, so large blocks go factor by factor."""
    rows, columns = (next((f for f in range(2, size) if size % f == 0), size) for size in (down, across))
    return (rows, columns) if rows * columns <= MAX_STEP_AREA else (rows, 1) if rows > 1 else (1, columns)


def interleave(builder: Builder, source: Tensor, positions: Array) -> Tensor | None:
    """Depth-to-space: each phase is upsampled, masked to its own pixels, and summed with the others."""
    count, height, width = positions.shape
    origins = positions[0] // (source.shape.height * source.shape.width)
    down, across = period_of(origins), period_of(origins.T)
    if not down or not across or down * across == 1:
        return None
    in_one_step = last_step(down, across) == (down, across)
    down, across = last_step(down, across)
    phases = positions.reshape(count, height // down, down, width // across, across).transpose(0, 2, 4, 1, 3)
    phases = phases.reshape(-1, height // down, width // across)
    # In the source's order the phases are usually the source itself.
    order = np.argsort(phases[:, 0, 0], kind="stable")
    if in_one_step:
        lines = separate(source.shape, phases[order])
        stacked = lines and select(builder, source, lines)
    else:
        stacked = gather(builder, source, phases[order])
    if not stacked:
        return None
    channel, phase = np.divmod(order, down * across)
    pixel_phases = np.add.outer(np.arange(height) % down * across, np.arange(width) % across)
    repeated = upsample(builder, stacked, (height, width))
    mask = constant_map(builder, stacked, pixel_phases == phase[:, None, None])
    sums = zero_weights(count, len(order))
    sums[channel, np.arange(len(order))] = 1
    return builder.mix(builder.add(Multiply, [repeated, mask], repeated.shape), sums)


def whole_map(shape: Shape) -> Window:
    return Window(Axis(shape.height), Axis(shape.width))


def shuffle(builder: Builder, source: Tensor, positions: Array) -> Tensor:
    """Any positions of a small tensor: one convolution brings them into channels, and one spreads them."""
    REARRANGEMENT.require(max(source.size, positions.size) <= MAX_SMALL_VALUES)
    chosen = positions.reshape(-1, 1) == source.positions().ravel()
    vector = builder.conv(source, chosen.reshape(-1, *source.shape), (1, 1), whole_map(source.shape))
    if vector.shape == positions.shape:
        return vector
    return spread(builder, vector, np.eye(vector.size).reshape(-1, *positions.shape).swapaxes(0, 1))

"""Builds a tensor out of chosen positions of another, from the cheapest operations that can."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from accelc.compiler.frontend.builder import Builder
from accelc.compiler.frontend.limits import MAX_SMALL_VALUES, REARRANGEMENT, zero_weights
from accelc.compiler.frontend.values import FILLED, Tensor
from accelc.golden.graph import Array, Axis, Shape, Slice, Upsample, Window


class Lines(NamedTuple):
    """Positions in which each channel comes from one channel, by whole rows and columns."""

    channels: Array
    rows: Array
    """[channels, height], or FILLED."""
    columns: Array


def gather(builder: Builder, source: Tensor, positions: Array) -> Tensor | None:
    """`positions` is [channels, height, width]. FILLED gives zero. None if only `shuffle` could do it."""
    if np.array_equal(positions, source.positions()):
        return source
    key = source, positions.shape, hashlib.sha1(np.ascontiguousarray(positions)).digest()
    if key not in builder.made:
        lines = separate(source.shape, positions)
        result = lines and (select(builder, source, lines) or resample(builder, source, lines))
        if not result:
            return None
        builder.made[key] = result
    return builder.made[key]


def separate(shape: Shape, positions: Array) -> Lines | None:
    rows, columns = positions.max(2), positions.max(1)
    channels = rows.max(1) // (shape.height * shape.width)
    rows = np.where(rows == FILLED, FILLED, rows // shape.width % shape.height)
    columns = np.where(columns == FILLED, FILLED, columns % shape.width)
    starts = (channels[:, None] * shape.height + rows) * shape.width
    filled = (rows == FILLED)[:, :, None] | (columns == FILLED)[:, None, :]
    rebuilt = np.where(filled, FILLED, starts[:, :, None] + columns[:, None, :])
    return Lines(channels, rows, columns) if np.array_equal(rebuilt, positions) else None


def fit_axis(lines: Array, size: int) -> tuple[Axis, Array] | None:
    """A window that slides over these lines, and the tap that each channel takes."""
    first = (lines != FILLED).argmax(1)
    firsts = lines[np.arange(len(lines)), first]
    steps = np.diff(lines)[(lines[:, 1:] != FILLED) & (lines[:, :-1] != FILLED)]
    stride = int(steps[0]) if steps.size else 1
    offsets = firsts - stride * first
    expected = offsets[:, None] + stride * np.arange(lines.shape[1])
    if stride < 1 or not np.array_equal(
        np.where((expected >= 0) & (expected < size), expected, FILLED), lines
    ):
        return None
    taps = offsets - offsets.min()
    return Axis(int(taps.max()) + 1, stride, 1, -int(offsets.min())), taps


def select(builder: Builder, source: Tensor, lines: Lines) -> Tensor | None:
    """Crops, zero padding, strides and any choice of channels: a Slice, or weights of 0 and 1."""
    used = np.flatnonzero(lines.channels != FILLED)
    rows = used.size and fit_axis(lines.rows[used], source.shape.height)
    columns = used.size and fit_axis(lines.columns[used], source.shape.width)
    if not rows or not columns:
        return None
    window, count = Window(rows[0], columns[0]), len(lines.channels)
    size = lines.rows.shape[1], lines.columns.shape[1]
    start = int(lines.channels[0])
    if window.taps == 1 and start != FILLED and np.array_equal(lines.channels, start + np.arange(count)):
        if count < source.shape.channels:
            source = builder.add(Slice, [source], (count, *source.shape[1:]), start=start)
        if window == Window() and size == source.shape[1:]:
            return source
        return builder.window_sum(source, size, window)
    weights = zero_weights(count, source.shape.channels, window.rows.kernel, window.columns.kernel)
    weights[used, lines.channels[used], rows[1], columns[1]] = 1
    return builder.conv(source, weights, size, window)


def resample(builder: Builder, source: Tensor, lines: Lines) -> Tensor | None:
    """Rows and columns that repeat, alike in every channel."""
    rows, columns = lines.rows[0], lines.columns[0]
    if (lines.rows != rows).any() or (lines.columns != columns).any() or lines.channels[0] == FILLED:
        return None
    _, height, width = source.shape
    if not (repeats_evenly(rows, height) and repeats_evenly(columns, width)):
        return None
    chosen = gather(builder, source, source.positions()[lines.channels])
    return chosen and upsample(builder, chosen, (len(rows), len(columns)))


def repeats_evenly(line: Array, size: int) -> bool:
    return np.array_equal(line, np.arange(size).repeat(len(line) // size))


def upsample(builder: Builder, source: Tensor, size: Sequence[int]) -> Tensor:
    if tuple(size) == source.shape[1:]:
        return source
    return builder.add(Upsample, [source], (source.shape.channels, *size))


def whole_map(shape: Shape) -> Window:
    return Window(Axis(shape.height), Axis(shape.width))


def spread(builder: Builder, vector: Tensor, weights: Array) -> Tensor:
    """The map whose pixel (y, x) is weights[:, :, y, x] times a [channels, 1, 1] tensor."""
    size = weights.shape[2:]
    window = Window(*(Axis(length, pad=length - 1) for length in size))
    return builder.conv(vector, weights[:, :, ::-1, ::-1], size, window)


def shuffle(builder: Builder, source: Tensor, positions: Array) -> Tensor:
    """Any positions of a small tensor: one convolution brings them into channels, and one spreads them."""
    REARRANGEMENT.require(max(source.size, positions.size) <= MAX_SMALL_VALUES)
    chosen = positions.reshape(-1, 1) == source.positions().ravel()
    vector = builder.conv(source, chosen.reshape(-1, *source.shape), (1, 1), whole_map(source.shape))
    if vector.shape == positions.shape:
        return vector
    return spread(builder, vector, np.eye(vector.size).reshape(-1, *positions.shape).swapaxes(0, 1))

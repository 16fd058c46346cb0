"""Positions that one sliding window reaches: crops, zero padding, strides and any choice of channels."""

from typing import NamedTuple

import numpy as np

from accelc.compiler.frontend.builder import Builder
from accelc.compiler.frontend.limits import MAX_STEP, zero_weights
from accelc.compiler.frontend.values import FILLED, Tensor
from accelc.golden.graph import Array, Axis, Concat, Shape, Slice, Window
from accelc.golden.widths import BLOCK

MAX_SLICES = 16


class Lines(NamedTuple):
    """Positions in which each channel comes from one channel, by whole rows and columns."""

    channels: Array
    rows: Array
    """[channels, height], or FILLED."""
    columns: Array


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
    expected[(expected < 0) | (expected >= size)] = FILLED
    if not 1 <= stride <= MAX_STEP or not np.array_equal(expected, lines):
        return None
    distances = offsets - offsets.min()
    spacing = int(np.gcd.reduce(distances))
    dilation = spacing if 1 <= spacing <= MAX_STEP else 1
    taps = distances // dilation
    return Axis(int(taps.max()) + 1, stride, dilation, -int(offsets.min())), taps


def select(builder: Builder, source: Tensor, lines: Lines) -> Tensor | None:
    """A Slice, or a layer with weights of 0 and 1."""
    used = np.flatnonzero(lines.channels != FILLED)
    if not used.size:
        return None
    rows = fit_axis(lines.rows[used], source.shape.height)
    columns = fit_axis(lines.columns[used], source.shape.width)
    if not rows or not columns:
        return None
    window, count = Window(rows[0], columns[0]), len(lines.channels)
    size = lines.rows.shape[1], lines.columns.shape[1]
    first, span = int(lines.channels[used].min()), int(np.ptp(lines.channels[used])) + 1
    is_run = window.taps == 1 and np.array_equal(lines.channels, first + np.arange(count))
    # Without the Slice, each of several taps would read the channels that no output takes.
    skipped = 0
    if (is_run or window.taps > 1) and span < source.shape.channels:
        source, skipped = builder.add(Slice, [source], (span, *source.shape[1:]), start=first), first
    if is_run:
        return copy_through(builder, source, size, window)
    if (
        window == Window()
        and size == source.shape[1:]
        and (joined := join_blocks(builder, source, lines.channels))
    ):
        return joined
    weights = zero_weights(count, source.shape.channels, window.rows.kernel, window.columns.kernel)
    weights[used, lines.channels[used] - skipped, rows[1], columns[1]] = 1
    return builder.conv(source, weights, size, window)


def join_blocks(builder: Builder, source: Tensor, channels: Array) -> Tensor | None:
    """A few runs of whole blocks, such as the values of each attention head, are only addressing."""
    runs = np.split(channels, np.flatnonzero(np.diff(channels) != 1) + 1)
    if len(runs) > MAX_SLICES or any(run[0] % BLOCK or len(run) % BLOCK for run in runs):
        return None
    slices = [builder.add(Slice, [source], (len(run), *source.shape[1:]), start=int(run[0])) for run in runs]
    return builder.add(Concat, slices, (len(channels), *source.shape[1:]))


def copy_through(builder: Builder, source: Tensor, size: tuple[int, ...], window: Window) -> Tensor:
    if window == Window() and size == source.shape[1:]:
        return source
    return builder.window_sum(source, size, window)

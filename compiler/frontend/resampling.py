"""Rows or columns that repeat or run backwards, as after nearest resizing and edge or mirror padding."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from accelc.compiler.frontend.builder import Builder
from accelc.compiler.frontend.limits import MAX_STEP
from accelc.compiler.frontend.selection import copy_through
from accelc.compiler.frontend.values import Tensor
from accelc.compiler.frontend.words import patches, pick_pixels
from accelc.golden.graph import Array, Axis, Multiply, Upsample, Warp, Window

ROWS, COLUMNS = 1, 2
MAX_REPEAT = 8
MAX_RUNS = 24
"""Evenly spaced stretches of lines that a Gather takes. More cost too many instructions."""
# The smallest share of a wanted line in a linear sample that is still scaled back up to that line.
MIN_SHARE = 0.2


class Walk(NamedTuple):
    """Line i is line `start + step * i` of a map whose lines are each repeated, and whose edges go on."""

    repeat: int
    step: int
    start: int


def upsample(builder: Builder, source: Tensor, size: Sequence[int]) -> Tensor:
    if tuple(size) == source.shape[1:]:
        return source
    down, across = np.floor_divide(size, source.shape[1:])
    if max(down, across) > MAX_STEP:
        return pick_pixels(builder, [source], source.pixels().repeat(down, 0).repeat(across, 1))
    return builder.add(Upsample, [source], (source.shape.channels, *size))


def fit_walk(line: Array, size: int) -> Walk | None:
    index = np.arange(len(line))
    inner = np.flatnonzero((line > 0) & (line < size - 1))
    first, last = (inner[0], inner[-1]) if inner.size > 1 else (0, len(line) - 1)
    slope = (line[last] - line[first]) / max(1, last - first)
    for repeat in range(1, MAX_REPEAT + 1):
        for step in round(slope * repeat) + np.array([0, 1, -1, 2, -2]):
            lowest = line * repeat - step * index
            highest = lowest + repeat - 1
            if lowest.max() <= highest.min():
                return Walk(repeat, int(step), int(lowest.max()))
            # The first and last lines also stand for everything beyond them.
            starts = lowest[line > 0]
            if starts.size and starts.max() <= highest[line < size - 1].min(initial=starts.max()):
                return Walk(repeat, int(step), int(starts.max()))
    return None


def resized(source: Tensor, axis: int, length: int) -> tuple[int, int]:
    return (length, source.shape.width) if axis == ROWS else (source.shape.height, length)


def shift(builder: Builder, source: Tensor, axis: int, length: int, start: int, step: int = 1) -> Tensor:
    """Line i is line `start + step * i` of the source, or zero outside it."""
    along = Axis(stride=step, pad=-start)
    window = Window(rows=along) if axis == ROWS else Window(columns=along)
    return copy_through(builder, source, resized(source, axis, length), window)


def stays_inside(walk: Walk, size: int, length: int) -> bool:
    last = walk.start + walk.step * (length - 1)
    return 0 < walk.step <= MAX_STEP and walk.start >= 0 and last < size * walk.repeat


def follow(builder: Builder, source: Tensor, axis: int, length: int, walk: Walk) -> Tensor:
    size = source.shape[axis]
    source = upsample(builder, source, resized(source, axis, size * walk.repeat))
    read = shift if stays_inside(walk, size, length) else sample
    return read(builder, source, axis, length, walk.start, walk.step)


def sample(builder: Builder, source: Tensor, axis: int, length: int, start: float, step: float) -> Tensor:
    """Line i is interpolated at `start + step * i`, or is the nearest edge."""
    offsets = (1, 0, 0, 0, step, start) if axis == ROWS else (step, 0, start, 0, 1, 0)
    shape = source.shape.channels, *resized(source, axis, length)
    return builder.add(Warp, [source], shape, offsets=np.array(offsets, np.float64), clamp=True)


def scale_lines(builder: Builder, source: Tensor, axis: int, factors: Array) -> Tensor:
    planes = factors.reshape((1, -1, 1) if axis == ROWS else (1, 1, -1))
    return builder.add(Multiply, [source, builder.constant(planes)], source.shape)


def comb(builder: Builder, source: Tensor, axis: int, line: Array) -> Tensor | None:
    """Any line that stays near a straight one, as for nearest resizing by an awkward ratio.

    With every second line zeroed, a linear sample is a known share of just one line.
    """
    size, index = source.shape[axis], np.arange(len(line))
    # Near the least-squares slope, the one whose largest error is least. A repeated edge fits any slope.
    leading, trailing = int(np.argmax(line > 0)), int(np.argmax(line[::-1] < size - 1))
    fitted = index[max(0, leading - 1) : len(line) - max(0, trailing - 1)]
    steps = np.polyfit(fitted, line[fitted], 1)[0] + np.linspace(-1, 1, 65) / len(fitted)
    errors = line[fitted] - np.outer(steps, fitted)
    best = np.ptp(errors, axis=1).argmin()
    step, start = steps[best], (errors[best].min() + errors[best].max()) / 2
    shares = 1 - np.abs(np.clip(start + step * index, 0, size - 1) - line)
    if shares.min() < MIN_SHARE:
        return None
    halves = []
    for parity in (0, 1):
        teeth = scale_lines(builder, source, axis, np.arange(size) % 2 == parity)
        sampled = sample(builder, teeth, axis, len(line), start, step)
        halves.append(scale_lines(builder, sampled, axis, (line % 2 == parity) / shares))
    return reduce(builder.sum, halves)


def repeats_evenly(line: Array, size: int) -> bool:
    return np.array_equal(line, np.arange(size).repeat(len(line) // size))


def resample_axis(builder: Builder, source: Tensor, axis: int, line: Array) -> Tensor | None:
    size, length = source.shape[axis], len(line)
    if repeats_evenly(line, size):
        return upsample(builder, source, resized(source, axis, length))
    walk = fit_walk(line, size)
    if not (walk and stays_inside(walk, size, length)) and patches(line) <= MAX_RUNS:
        return pick_pixels(builder, [source], source.pixels().take(line, axis - 1))
    return follow(builder, source, axis, length, walk) if walk else comb(builder, source, axis, line)


def resample(builder: Builder, source: Tensor, rows: Array, columns: Array) -> Tensor | None:
    """The tensor that has these rows and columns of the source."""
    if repeats_evenly(rows, source.shape.height) and repeats_evenly(columns, source.shape.width):
        return upsample(builder, source, (len(rows), len(columns)))
    wide = resample_axis(builder, source, COLUMNS, columns)
    return wide and resample_axis(builder, wide, ROWS, rows)

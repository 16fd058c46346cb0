"""Seeded random words, windows and output stages, for the benches of both engines."""

from dataclasses import replace

import numpy as np

from accelc.compiler.schedule.buffers import Box
from accelc.golden.graph import Axis, OutputStage, Shape, Window
from accelc.golden.output_stage import SEGMENTS, WIDE_MAX, WIDE_MIN
from accelc.hw.layout import blocks_of

TABLE = np.random.default_rng(0).integers([-(1 << 19), -(1 << 13)], [1 << 19, 1 << 13], (SEGMENTS, 2))


def words(rng, shape, lowest=-32768):
    """Any words, or only the extremes, or small ones that meet rounding ties."""
    choices = (
        rng.integers(lowest, 32768, shape),
        rng.choice([lowest, 32767], shape),
        rng.integers(-3, 4, shape),
    )
    return choices[rng.choice(3, p=[0.6, 0.25, 0.15])]


def layer(kind, shape, sources=1, **details):
    return kind(name="op", sources=("a", "b")[:sources], shape=shape, bias=np.zeros(shape[0], int), **details)


def sizes_for(rng, source, window):
    """From no padding after the map to more than a whole window of it."""
    ends = (
        size + axis.pad - axis.extent + rng.integers(axis.extent + 1)
        for size, axis in zip(source[1:], window, strict=True)
    )
    return Shape(
        source[0], *(int(max(end, 0)) // axis.stride + 1 for end, axis in zip(ends, window, strict=True))
    )


def random_window(rng, kernel):
    return Window(*(Axis(*map(int, rng.integers([1, 1, 1, -1], [kernel + 1, 4, 3, 4]))) for _ in range(2)))


def fit_stage(rng, op, sums):
    """A bias and a stage that keep the accumulator's bits in sight, and saturate now and then."""
    bits = np.log2(np.abs(sums).max(axis=(1, 2)) + 1).astype(int)
    shift = (bits - rng.choice([14, 15, 16], len(bits), p=[0.85, 0.1, 0.05])).clip(0)
    post_shift = rng.integers(0, shift.clip(0, 7) + 1)
    low, high = (WIDE_MIN, WIDE_MAX) if rng.random() < 0.7 else sorted(rng.integers(-(1 << 17), 1 << 17, 2))
    table = TABLE if rng.random() < 0.2 else None
    stage = OutputStage(shift - post_shift, post_shift, low, high, table, companded=bool(bits.sum() % 2))
    return replace(op, bias=rng.integers(-(1 << bits), 1 << bits) >> 2), stage


def whole(shape):
    return Box(range(shape.height), range(blocks_of(shape.channels)), range(shape.width))

"""Seeded random words, windows and output stages, rich in extremes and in rounding ties."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.random import Generator

from accelc.golden.graph import Array, Axis, Layer, OutputStage, Shape, Window
from accelc.golden.output_stage import SEGMENTS, WIDE_MAX, WIDE_MIN, WORD_MAX, WORD_MIN
from accelc.golden.widths import POST_SHIFT_BITS, PRE_SHIFT_BITS, TABLE_BASE_BITS, TABLE_DELTA_BITS

Choice = TypeVar("Choice")


def pick(rng: Generator, choices: Sequence[Choice]) -> Choice:
    return choices[int(rng.integers(len(choices)))]


def words(rng: Generator, shape: Sequence[int], lowest: int = WORD_MIN) -> Array:
    """Any words, or only the extremes, or small ones that meet rounding ties."""
    kind = rng.choice(3, p=[0.6, 0.25, 0.15])
    if kind == 1:
        return rng.choice([lowest, WORD_MAX], shape)
    return rng.integers(-3, 4, shape) if kind else rng.integers(lowest, WORD_MAX + 1, shape)


def weights(rng: Generator, shape: Sequence[int]) -> Array:
    return words(rng, shape, -WORD_MAX)


def random_table(rng: Generator) -> Array:
    limits = np.array([1 << TABLE_BASE_BITS - 1 - pick(rng, (0, 4)), 1 << TABLE_DELTA_BITS - 1])
    return rng.integers(-limits, limits, (SEGMENTS, 2))


def random_window(rng: Generator, kernel: int) -> Window:
    return Window(*(Axis(*map(int, rng.integers([1, 1, 1, -1], [kernel + 1, 4, 3, 4]))) for _ in range(2)))


def sizes_for(rng: Generator, source: Sequence[int], window: Window) -> Shape:
    """From no padding after the map to more than a whole window of it."""
    ends = (
        size + axis.pad - axis.extent + rng.integers(axis.extent + 1)
        for size, axis in zip(source[1:], window, strict=True)
    )
    height, width = (max(int(end), 0) // axis.stride + 1 for end, axis in zip(ends, window, strict=True))
    return Shape(source[0], height, width)


def fit_stage(rng: Generator, op: Layer, sums: Array, table: Array | None) -> tuple[Layer, OutputStage]:
    """A bias and a stage that keep the accumulator's bits in sight, and saturate now and then."""
    bits = np.log2(np.abs(sums).max(axis=(1, 2)) + 1).astype(int)
    shift = (bits - rng.choice([14, 15, 16], len(bits), p=[0.85, 0.1, 0.05])).clip(0)
    post_shift = rng.integers(0, shift.clip(0, 7) + 1)
    pre_shift = shift - post_shift
    # A few channels take any shifts, which reaches the ends of the shifters and of the wide value.
    wild = rng.random(len(bits)) < 0.03
    pre_shift[wild] = rng.integers(1 << PRE_SHIFT_BITS, size=wild.sum())
    post_shift[wild] = rng.integers(1 << POST_SHIFT_BITS, size=wild.sum())
    low, high = (WIDE_MIN, WIDE_MAX) if rng.random() < 0.7 else sorted(rng.integers(-(1 << 17), 1 << 17, 2))
    stage = OutputStage(pre_shift, post_shift, low, high, table, companded=bool(rng.integers(2)))
    return replace(op, bias=rng.integers(-(1 << bits), 1 << bits) >> 2), stage

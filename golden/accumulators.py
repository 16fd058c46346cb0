"""What each layer sums, before its bias and activation.

The same code serves floats and words. Words are summed in float64, where BLAS works and where every sum of
the accumulator's width is exact.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from accelc.golden import warp, winograd
from accelc.golden.graph import (
    Add,
    Array,
    Conv,
    Depthwise,
    Layer,
    MatMul,
    MaxPool,
    Multiply,
    Reduce,
    Shape,
    Warp,
    WinogradConv,
)
from accelc.golden.widths import WORD_BITS
from accelc.golden.windows import spans, taps

# With fewer pixels than this, a matrix product spends its time on reading weights.
MIN_PRODUCT_PIXELS = 256
EVERY = slice(None)


class Piece(NamedTuple):
    channels: slice
    rows: slice
    sums: Array
    """A new array, [channels, pixels], that the receiver may overwrite."""


def holds_words(source: Array) -> bool:
    return source.dtype.kind in "iu"


def _conv(op: Conv, source: Array, dtype: DTypeLike) -> Iterator[Piece]:
    outputs, height, width = op.shape
    weights = op.weights.reshape(outputs, -1).astype(dtype, copy=False)
    for rows in spans(height, max(weights.shape) * width, -(-MIN_PRODUCT_PIXELS // width)):
        operands = taps(source, op.window, rows, width, dtype)
        yield Piece(EVERY, rows, weights @ operands.reshape(weights.shape[1], -1))


def _winograd_conv(op: WinogradConv, source: Array) -> Iterator[Piece]:
    outputs, height, width = op.shape
    by_position = op.weights.reshape(outputs, -1, winograd.POSITIONS).transpose(2, 0, 1)
    weights = np.ascontiguousarray(by_position, np.float64)
    for tile_rows in spans(-(-height // 2), 8 * max(weights.shape) * width, -(-MIN_PRODUCT_PIXELS // width)):
        rows = slice(2 * tile_rows.start, min(2 * tile_rows.stop, height))
        sums = winograd.tile_sums(weights, source, op.window, tile_rows, width)
        yield Piece(EVERY, rows, sums[:, : rows.stop - rows.start].reshape(outputs, -1))


def _regions(shape: Shape, operands_each: int = 1) -> Iterator[tuple[slice, slice]]:
    """Channels and rows, for the layers that keep channels apart."""
    for rows in spans(shape.height, operands_each * shape.width):
        for channels in spans(shape.channels, operands_each * (rows.stop - rows.start) * shape.width):
            yield channels, rows


def _depthwise(op: Depthwise, source: Array, dtype: DTypeLike) -> Iterator[Piece]:
    weights = op.weights.reshape(op.shape.channels, 1, -1).astype(dtype)
    for channels, rows in _regions(op.shape, -(-op.window.taps // 4)):
        operands = taps(source[channels], op.window, rows, op.shape.width, dtype)
        if weights.shape[2] == 1:
            yield Piece(channels, rows, weights[channels, 0] * operands.sum(axis=1))
        else:
            yield Piece(channels, rows, (weights[channels] @ operands)[:, 0])


def _max_pool(op: MaxPool, source: Array, dtype: DTypeLike) -> Iterator[Piece]:
    padding = -(1 << WORD_BITS - 1) if holds_words(source) else -np.inf
    for channels, rows in _regions(op.shape, -(-op.window.taps // 4)):
        operands = taps(source[channels], op.window, rows, op.shape.width, source.dtype, padding)
        yield Piece(channels, rows, operands.max(axis=1).astype(dtype))


def _flat(values: Array, dtype: DTypeLike) -> Array:
    return values.astype(dtype, copy=False).reshape(len(values), -1)


def _add(op: Add, first: Array, second: Array, dtype: DTypeLike) -> Iterator[Piece]:
    weights, second = op.weights.astype(dtype), np.broadcast_to(second, op.shape)
    for channels, rows in _regions(op.shape):
        sums = weights[channels, :1] * _flat(first[channels, rows], dtype)
        sums += weights[channels, 1:] * _flat(second[channels, rows], dtype)
        yield Piece(channels, rows, sums)


def _multiply(op: Multiply, first: Array, second: Array, dtype: DTypeLike) -> Iterator[Piece]:
    second = np.broadcast_to(second, op.shape)
    for channels, rows in _regions(op.shape):
        products = np.multiply(first[channels, rows], second[channels, rows], dtype=dtype)
        yield Piece(channels, rows, _flat(products, dtype))


def _mat_mul(op: MatMul, first: Array, second: Array, dtype: DTypeLike) -> Iterator[Piece]:
    second = np.broadcast_to(second, (*first.shape[:2], op.shape.channels))
    for rows in spans(op.shape.height, op.shape.channels * op.shape.width):
        weights, operands = second[:, rows].transpose(1, 2, 0), first[:, rows].transpose(1, 0, 2)
        sums = weights.astype(dtype) @ operands.astype(dtype)
        yield Piece(EVERY, rows, _flat(sums.transpose(1, 0, 2), dtype))


def _reduce(op: Reduce, source: Array, dtype: DTypeLike) -> Iterator[Piece]:
    for rows in spans(op.shape.height, len(source) * op.shape.width):
        values = _flat(source[:, rows], dtype)
        sums = values.max(axis=0) if op.kind == "max" else np.square(values).sum(axis=0)
        yield Piece(EVERY, rows, sums[None])


def _warp(op: Warp, source: Array, theta: Array | None, dtype: DTypeLike) -> Iterator[Piece]:
    integer = holds_words(source)
    k = warp.coefficients(op, theta, integer)
    pixels = source.reshape(len(source), -1)
    for rows in spans(op.shape.height, 4 * op.shape.width):
        indices, weights = warp.blend(op, k, Shape(*source.shape), rows, integer)
        weights = weights.astype(dtype)
        for channels in spans(len(source), indices.size):
            samples = pixels[channels].take(indices, axis=1).astype(dtype, copy=False)
            yield Piece(channels, rows, np.einsum("ctp,tp->cp", samples, weights))


def pieces(op: Layer, sources: Sequence[Array]) -> Iterator[Piece]:
    """The layer's accumulators, a cache's worth at a time."""
    first = sources[0]
    dtype = np.float64 if holds_words(first) else first.dtype
    match op:
        case WinogradConv():
            return _winograd_conv(op, first)
        case Conv():
            return _conv(op, first, dtype)
        case Depthwise():
            return _depthwise(op, first, dtype)
        case MaxPool():
            return _max_pool(op, first, dtype)
        case Add():
            return _add(op, first, sources[1], dtype)
        case Multiply():
            return _multiply(op, first, sources[1], dtype)
        case MatMul():
            return _mat_mul(op, first, sources[1], dtype)
        case Reduce():
            return _reduce(op, first, dtype)
        case Warp():
            return _warp(op, first, sources[1] if len(sources) > 1 else None, dtype)
    raise TypeError(f"{type(op).__name__} has no accumulator")


def accumulate(op: Layer, sources: Sequence[Array]) -> Array:
    """The accumulators without the bias, [channels, height, width]: int64 if the sources are words."""
    result = np.empty(op.shape, np.int64 if holds_words(sources[0]) else sources[0].dtype)
    for channels, rows, sums in pieces(op, sources):
        result[channels, rows] = sums.reshape(len(sums), -1, op.shape.width)
    return result

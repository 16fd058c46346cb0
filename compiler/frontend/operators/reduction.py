"""Sums, maxima and sums of squares along any axes."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Literal

import numpy as np

from accelc.compiler.frontend.builder import Builder, power
from accelc.compiler.frontend.limits import MAX_SMALL_VALUES, zero_weights
from accelc.compiler.frontend.operators.activation import ABSOLUTE, apply, extreme
from accelc.compiler.frontend.operators.arithmetic import add, multiply
from accelc.compiler.frontend.operators.products import weighted_sum
from accelc.compiler.frontend.operators.windows import Sizes
from accelc.compiler.frontend.placement import in_channels, settle, with_new_channels
from accelc.compiler.frontend.registry import Call, converts
from accelc.compiler.frontend.resampling import COLUMNS, ROWS
from accelc.compiler.frontend.values import Tensor, Value, without_repeats
from accelc.golden.graph import Array, Axis, Concat, MaxPool, Reduce, Shape, Window
from accelc.golden.widths import MAX_PRODUCT_TERMS

Kind = Literal["sum", "mean", "max", "squares"]

CHANNELS = 0
MAX_TERMS = 8


def reduce_channels(builder: Builder, source: Tensor, kind: Kind) -> Tensor:
    count, size = source.shape.channels, source.shape[1:]
    if kind in ("sum", "mean"):
        return builder.mix(source, np.full((1, count), 1 / count if kind == "mean" else 1))
    if kind == "squares" and count > MAX_PRODUCT_TERMS:
        # 16 bits hold each part's root far better than its sum.
        parts = [
            settle(builder, Value(source, source.shape).part(CHANNELS, start, start + MAX_PRODUCT_TERMS))
            for start in range(0, count, MAX_PRODUCT_TERMS)
        ]
        sums = [reduce_channels(builder, part.tensor, kind) for part in parts]
        roots = [builder.pointwise(total, activation=power(0.5)) for total in sums]
        return reduce_channels(builder, builder.add(Concat, roots, (len(roots), *size)), kind)
    return builder.add(Reduce, [source], (1, *size), kind=kind)


def across_channels(builder: Builder, x: Value, axis: int, kind: Kind) -> Value:
    x = in_channels(builder, x, [axis])
    return with_new_channels(x, [axis], reduce_channels(builder, x.tensor, kind))


def reduce_map(builder: Builder, source: Tensor, axes: Sequence[int], kind: Kind) -> Tensor:
    """Along the rows before it goes down the column, so that the large step can stream in stripes."""
    for axis in (CHANNELS, COLUMNS, ROWS):
        length = source.shape[axis]
        if axis not in axes or length == 1:
            continue
        shape = Shape(*(1 if index == axis else size for index, size in enumerate(source.shape)))
        window = Window(rows=Axis(length)) if axis == ROWS else Window(columns=Axis(length))
        if axis == CHANNELS:
            source = reduce_channels(builder, source, kind)
        elif kind == "max":
            source = builder.add(MaxPool, [source], shape, window=window)
        else:
            source = builder.window_sum(source, shape[1:], window, 1 / length if kind == "mean" else 1)
    return source


def kept_shape(x: Value, axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))


def results_of(x: Value, axes: Sequence[int]) -> Array:
    """For a whole value: the result that each element of its tensor goes into, without repeats."""
    shape = kept_shape(x, axes)
    return without_repeats(x.in_tensor_order(np.arange(math.prod(shape), dtype=np.int32).reshape(shape)))


def reduces_in_place(x: Value, axes: Sequence[int]) -> bool:
    """Whether these are whole axes of the value's tensor."""
    return x.is_whole and results_of(x, axes).size == math.prod(kept_shape(x, axes))


def members_of(results: Array) -> Array:
    """[results, terms]: the positions that go into each."""
    return np.argsort(results, axis=None, kind="stable").reshape(results.max() + 1, -1)


def sum_of_squares(builder: Builder, x: Value, axes: Sequence[int]) -> Value:
    """Keeps the axes, with a size of 1. Between steps, the partial results are roots."""
    x = settle(builder, x)
    results, partial_sums = results_of(x, axes), None
    terms = Value(x.tensor, x.tensor.shape)
    for axis in (CHANNELS, COLUMNS, ROWS):
        if results.shape[axis] < x.tensor.shape[axis]:
            partial_sums = across_channels(builder, terms, axis, "squares")
            terms = apply(builder, partial_sums, power(0.5))
    members = members_of(results)
    if partial_sums and members.shape[1] == 1:
        total = partial_sums.picking(partial_sums.positions().ravel()[members])
    else:
        total = across_channels(builder, terms.picking(terms.positions().ravel()[members]), 1, "squares")
    return settle(builder, total.reshaped(kept_shape(x, axes)))


def reduce_axes(builder: Builder, x: Value, axes: Sequence[int], kind: Kind) -> Value:
    """Keeps the axes, with a size of 1."""
    if kind == "squares":
        return sum_of_squares(builder, x, axes)
    x = settle(builder, x)
    shape = kept_shape(x, axes)
    source, scale = builder.unscaled(x.tensor)
    if kind == "max" and scale != 1:
        # The layer that reads the result can usually hold the scale, which a maximum cannot.
        return multiply(builder, reduce_axes(builder, x.over(source), axes, kind), np.array(scale))
    if kind != "max" and (root := builder.root_of(source)):
        scale *= math.prod(shape) / x.size if kind == "mean" else 1
        return multiply(builder, sum_of_squares(builder, x.over(root), axes), np.array(scale))
    results = results_of(x, axes)
    members = members_of(results)
    is_short = max((x.shape[axis] for axis in axes), default=1) <= MAX_TERMS
    if members.shape[1] > 1 and results.size == x.size > MAX_SMALL_VALUES and is_short:
        return reduce_by_terms(builder, x, axes, kind)
    whole_axes = [axis for axis, size in enumerate(results.shape) if size == 1]
    rest = Value(tensor := reduce_map(builder, x.tensor, whole_axes, kind), tensor.shape).picking(members)
    if members.shape[1] > 1:
        sums = sum_groups(builder, rest, kind)
        if not sums and kind == "sum" and results.size == x.size:
            # A Transpose of the products would round them all in the format of the loudest channel.
            sums = weighted_sum(builder, x, axes)
        rest = sums or across_channels(builder, rest, 1, kind)
    return settle(builder, rest.reshaped(shape))


def sum_groups(builder: Builder, x: Value, kind: Kind) -> Value | None:
    """Sums each row of a matrix, if the rows are groups of channels within a pixel."""
    channels, pixels = np.divmod(x.positions(), x.tensor.area)
    if kind == "max" or (pixels != pixels[:, :1]).any():
        return None
    _, firsts, group = np.unique(channels[:, 0], return_index=True, return_inverse=True)
    if not np.array_equal(channels[firsts][group], channels):
        return None
    matrix = zero_weights(len(firsts), x.tensor.shape.channels)
    np.put_along_axis(matrix, channels[firsts], 1 / x.shape[1] if kind == "mean" else 1, 1)
    sums = builder.mix(x.tensor, matrix)
    return Value(sums, sums.shape).picking(group * sums.area + pixels[:, 0])


def reduce_by_terms(builder: Builder, x: Value, axes: Sequence[int], kind: Kind) -> Value:
    """For a short axis that a Reshape split off or a stack added, as in split attention and maxout."""
    combine = partial(extreme, builder, sign=1) if kind == "max" else partial(add, builder)
    size = x.size
    for axis in axes:
        x = reduce(combine, [settle(builder, x.part(axis, at, at + 1)) for at in range(x.shape[axis])])
    return multiply(builder, x, np.array(x.size / size)) if kind == "mean" else x


KINDS: dict[str, Kind] = {
    "ReduceMean": "mean",
    "ReduceSum": "sum",
    "ReduceL1": "sum",
    "ReduceMax": "max",
    "ReduceMin": "max",
    "ReduceL2": "squares",
    "ReduceSumSquare": "squares",
}


@converts(
    *KINDS,
    becomes="Conv or Reduce across channels. Depthwise or MaxPool along the rows, then down the column. "
    f"Adds of slices along any other axis of at most {MAX_TERMS}. Other axes, and all that sum squares, "
    "first move to the channels",
    delegated=("keepdims",),
)
def reduction(call: Call, *, axes: Sizes = None, noop_with_empty_axes: int = 0) -> Value:
    builder, x, op_type, given = call.builder, call.value(), call.node.op_type, call.optional(1)
    axes = axes if given is None else given.ravel().tolist()
    rank = len(x.shape)
    chosen = sorted({axis % rank for axis in axes}) if axes else [] if noop_with_empty_axes else range(rank)
    if op_type == "ReduceL1":
        x = apply(builder, x, ABSOLUTE)
    if op_type == "ReduceMin":
        x = multiply(builder, x, np.array(-1))
    x = reduce_axes(builder, x, chosen, KINDS[op_type]).reshaped(call.shape)
    if op_type == "ReduceMin":
        return multiply(builder, x, np.array(-1))
    return apply(builder, x, power(0.5)) if op_type == "ReduceL2" else x


@converts("GlobalAveragePool", "GlobalMaxPool", becomes="as ReduceMean and ReduceMax")
def global_pool(call: Call) -> Value:
    kind: Kind = "max" if call.node.op_type == "GlobalMaxPool" else "mean"
    return reduce_axes(call.builder, call.value(), range(2, len(call.shape)), kind)

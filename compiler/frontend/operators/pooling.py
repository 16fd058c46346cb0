"""Pools and reductions."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from itertools import combinations

import numpy as np

from accelc.compiler.frontend.builder import RELU, Builder
from accelc.compiler.frontend.limits import MAX_SMALL_VALUES, Limit
from accelc.compiler.frontend.model import rearrange
from accelc.compiler.frontend.operators.activation import extreme
from accelc.compiler.frontend.operators.arithmetic import add, multiply
from accelc.compiler.frontend.operators.windows import (
    AUTO_PADS,
    WINDOW_LIMITS,
    Sizes,
    sliding_axes,
    window_of,
)
from accelc.compiler.frontend.placement import arrange, as_images, from_image, image_shape, settle
from accelc.compiler.frontend.registry import Call, converts
from accelc.compiler.frontend.resampling import COLUMNS, ROWS
from accelc.compiler.frontend.values import FILLED, Tensor, Value
from accelc.golden.graph import Array, Axis, MaxPool, Shape, Window

TOUCHES_MAP = Limit("each window must hold a pixel of the map")
# onnx and onnxruntime disagree outside the next two.
UNDILATED = Limit("with `auto_pad` SAME, `dilations` must be 1")
WINDOW_FITS = Limit(
    "with `auto_pad` VALID, or `count_include_pad` and no `ceil_mode`, the kernel must fit the padded map"
)
POOL_CHOICES = AUTO_PADS | {"ceil_mode": (0, 1)}
CHANNELS = 0
MAX_TERMS = 8


def taps(axis: Axis, outputs: int) -> Array:
    """[outputs, kernel]: the line that each tap reads."""
    return np.arange(outputs)[:, None] * axis.stride + np.arange(axis.kernel) * axis.dilation - axis.pad


def taps_within(axis: Axis, outputs: int, start: int, end: int) -> Array:
    read = taps(axis, outputs)
    return np.asarray(((read >= start) & (read < end)).sum(1))


def touches_map(window: Window, source: Shape, result: Shape) -> bool:
    sizes = zip(window, source[1:], result[1:], strict=True)
    return all(taps_within(axis, outputs, 0, size).all() for axis, size, outputs in sizes)


def harmless_padding(x: Value, window: Window, result: Shape) -> Window | None:
    """If x is its tensor with padding that cannot win a max-pool: the pool's window over that tensor."""
    stored = x.tensor.shape
    if x.picks is None or image_shape(x.shape).channels != stored.channels:
        return None
    positions = x.picks.reshape(image_shape(x.shape))
    last = np.argwhere(positions[0] == 0)
    if not last.size:
        return None
    before = last.max(0).tolist()
    after = [
        size - kept - pad for size, kept, pad in zip(positions.shape[1:], stored[1:], before, strict=True)
    ]
    if min(after) < 0:
        return None
    widths = [(0, 0), *zip(before, after, strict=True)]
    if x.is_padded and x.fill <= np.finfo(np.float32).min:
        padded = np.pad(x.tensor.positions(), widths, constant_values=FILLED)
    elif all(axis.dilation == 1 for axis in window):
        padded = np.pad(x.tensor.positions(), widths, mode="edge")
    else:
        return None
    wider = Window(*(axis._replace(pad=axis.pad + pad) for axis, pad in zip(window, before, strict=True)))
    return wider if np.array_equal(padded, positions) and touches_map(wider, stored, result) else None


@converts(
    "MaxPool",
    becomes="MaxPool",
    limits=(*WINDOW_LIMITS, TOUCHES_MAP, UNDILATED),
    choices=POOL_CHOICES,
    delegated=("ceil_mode",),
    inert=("storage_order",),
)
def max_pool(
    call: Call,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    dilations: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Value:
    UNDILATED.require(not auto_pad.startswith("SAME") or max(dilations or [1]) == 1)
    x, shape = call.value(), image_shape(call.shape)
    window = window_of(sliding_axes(x.shape, kernel_shape, strides, dilations, pads, auto_pad)[0])
    if wider := harmless_padding(x, window, shape):
        return Value(call.builder.add(MaxPool, [x.tensor], shape, window=wider), call.shape)
    TOUCHES_MAP.require(touches_map(window, image_shape(x.shape), shape))
    source = arrange(call.builder, x, image_shape(x.shape))
    return Value(call.builder.add(MaxPool, [source], shape, window=window), call.shape)


@converts(
    "AveragePool",
    becomes="Depthwise, and a Multiply where the divisor differs at the borders",
    limits=(*WINDOW_LIMITS, TOUCHES_MAP, UNDILATED, WINDOW_FITS),
    choices=POOL_CHOICES,
)
def average_pool(
    call: Call,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Value:
    UNDILATED.require(not auto_pad.startswith("SAME") or max(dilations or [1]) == 1)
    x, builder = call.value(), call.builder
    axes, after = sliding_axes(x.shape, kernel_shape, strides, dilations, pads, auto_pad)
    source = arrange(builder, x, image_shape(x.shape))
    if axes == [Axis(size, axis.stride) for size, axis in zip(x.shape[2:], axes, strict=True)] and not any(
        after
    ):
        return Value(reduce_map(builder, source, (ROWS, COLUMNS), "ReduceMean"), call.shape)
    may_overhang = auto_pad != "VALID" and (ceil_mode or not count_include_pad)
    counts = np.ones(())
    for axis, behind, size, outputs in zip(axes, after, x.shape[2:], call.shape[2:], strict=True):
        WINDOW_FITS.require(may_overhang or axis.extent <= axis.pad + size + behind)
        counted = (-axis.pad, size + behind) if count_include_pad else (0, size)
        counts = np.multiply.outer(counts, taps_within(axis, outputs, *counted))
    TOUCHES_MAP.require(counts.all())
    sums = builder.window_sum(source, image_shape(call.shape)[1:], window_of(axes), 1 / counts.max())
    return multiply(builder, Value(sums, call.shape), counts.max() / counts)


def reduce_map(builder: Builder, source: Tensor, axes: Sequence[int], kind: str) -> Tensor:
    """Along rows first and then down the column, so that the large step can stream in stripes."""
    for axis in (COLUMNS, ROWS, CHANNELS):
        length = source.shape[axis]
        if axis not in axes or length == 1:
            continue
        scale = 1 / length if kind == "ReduceMean" else 1
        shape = Shape(*(1 if index == axis else size for index, size in enumerate(source.shape)))
        window = Window(rows=Axis(length)) if axis == ROWS else Window(columns=Axis(length))
        if axis == CHANNELS and kind == "ReduceMax":
            source = largest_channel(builder, source)
        elif axis == CHANNELS:
            source = builder.mix(source, np.full((1, length), scale))
        elif kind == "ReduceMax":
            source = builder.add(MaxPool, [source], shape, window=window)
        else:
            source = builder.window_sum(source, shape[1:], window, scale)
    return source


def largest_channel(builder: Builder, source: Tensor) -> Tensor:
    """Halves the channels again and again, as max(a, b) = b + relu(a - b)."""
    while (count := source.shape.channels) > 1:
        first, second = np.eye(-(-count // 2), count), np.eye(-(-count // 2), count, count // 2)
        excess = builder.pointwise(builder.mix(source, first - second), activation=RELU)
        source = builder.sum(excess, builder.mix(source, second))
    return source


def reduce_axes(call: Call, axes: Sequence[int], kind: str) -> Value:
    builder = call.builder
    x = settle(builder, call.value())
    reduced = sorted({axis % len(x.shape) for axis in axes})
    order = [axis for axis in range(len(x.shape)) if axis not in reduced] + reduced
    count = math.prod(x.shape[axis] for axis in reduced)
    if result := reduce_in_place(call, x, order, count, kind):
        return result
    if placed := as_images(builder, [x]):
        image_order, (image,) = placed
        if result := reduce_in_place(call, from_image(image, image_order), order, count, kind):
            return result
    if x.size > MAX_SMALL_VALUES and max(x.shape[axis] for axis in reduced) <= MAX_TERMS:
        return reduce_by_terms(builder, x, reduced, kind).reshaped(call.shape)
    rows = arrange(builder, x.transposed(order), Shape(x.size // count, 1, count))
    return Value(reduce_map(builder, rows, (COLUMNS,), kind), call.shape)


def reduce_by_terms(builder: Builder, x: Value, axes: Sequence[int], kind: str) -> Value:
    """For a short axis that a Reshape split off or a stack added, as in split attention and maxout."""
    combine = partial(extreme, builder, sign=1) if kind == "ReduceMax" else partial(add, builder)
    size = x.size
    for axis in axes:
        terms = np.split(x.positions(), x.shape[axis], axis)
        x = reduce(combine, [settle(builder, x.picking(term)) for term in terms])
    return multiply(builder, x, np.array(x.size / size)) if kind == "ReduceMean" else x


def reduce_in_place(call: Call, x: Value, order: Sequence[int], count: int, kind: str) -> Value | None:
    """Reduces the last `count` elements after a transpose, if they are whole axes of the value's tensor."""
    stored = x.tensor.shape
    for chosen in (subset for size in range(4) for subset in combinations(range(3), size)):
        if math.prod(stored[axis] for axis in chosen) != count:
            continue
        kept = Shape(*(1 if axis in chosen else size for axis, size in enumerate(stored)))
        targets = np.broadcast_to(Tensor("", kept).positions(), stored)
        targets = rearrange(targets, x.steps, x.shape).transpose(order).reshape(-1, count)
        if (targets == targets[:, :1]).all():
            result = Value(reduce_map(call.builder, x.tensor, chosen, kind), kept)
            return settle(call.builder, result.picking(targets[:, 0].reshape(call.shape)))
    return None


@converts(
    "ReduceMean",
    "ReduceSum",
    "ReduceMax",
    becomes="Depthwise or MaxPool along the rows, then down the column. Conv across channels. "
    f"Adds of slices along any other axis of at most {MAX_TERMS}",
    delegated=("keepdims",),
)
def reduction(call: Call, *, axes: Sizes = None, noop_with_empty_axes: int = 0) -> Value:
    given = call.optional(1)
    axes = axes if given is None else given.ravel().tolist()
    if not axes and noop_with_empty_axes:
        return call.value()
    return reduce_axes(call, axes or range(len(call.value().shape)), call.node.op_type)


@converts("GlobalAveragePool", "GlobalMaxPool", becomes="as ReduceMean and ReduceMax")
def global_pool(call: Call) -> Value:
    kind = "ReduceMax" if call.node.op_type == "GlobalMaxPool" else "ReduceMean"
    return reduce_axes(call, range(2, len(call.shape)), kind)

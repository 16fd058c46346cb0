"""Pools."""

from collections.abc import Sequence

import numpy as np

from accelc.compiler.frontend.limits import Limit
from accelc.compiler.frontend.operators.arithmetic import multiply
from accelc.compiler.frontend.operators.reduction import reduce_map
from accelc.compiler.frontend.operators.windows import (
    AUTO_PADS,
    WINDOW_LIMITS,
    Sizes,
    sliding_axes,
    window_of,
)
from accelc.compiler.frontend.placement import arrange, image_shape
from accelc.compiler.frontend.registry import Call, converts
from accelc.compiler.frontend.resampling import COLUMNS, ROWS
from accelc.compiler.frontend.values import FILLED, Value
from accelc.golden.graph import Array, Axis, MaxPool, Shape, Window

TOUCHES_MAP = Limit("each window must hold a pixel of the map")
# onnx and onnxruntime disagree outside the next two.
UNDILATED = Limit("with `auto_pad` SAME, `dilations` must be 1")
WINDOW_FITS = Limit(
    "with `auto_pad` VALID, or `count_include_pad` and no `ceil_mode`, the kernel must fit the padded map"
)
POOL_CHOICES = AUTO_PADS | {"ceil_mode": (0, 1)}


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
        return Value(reduce_map(builder, source, (ROWS, COLUMNS), "mean"), call.shape)
    may_overhang = auto_pad != "VALID" and (ceil_mode or not count_include_pad)
    counts = np.ones(())
    for axis, behind, size, outputs in zip(axes, after, x.shape[2:], call.shape[2:], strict=True):
        WINDOW_FITS.require(may_overhang or axis.extent <= axis.pad + size + behind)
        counted = (-axis.pad, size + behind) if count_include_pad else (0, size)
        counts = np.multiply.outer(counts, taps_within(axis, outputs, *counted))
    TOUCHES_MAP.require(counts.all())
    sums = builder.window_sum(source, image_shape(call.shape)[1:], window_of(axes), 1 / counts.max())
    return multiply(builder, Value(sums, call.shape), counts.max() / counts)

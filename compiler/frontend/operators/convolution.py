"""Convolutions."""

import numpy as np

from accelc.compiler.frontend.builder import Builder
from accelc.compiler.frontend.limits import Limit, zero_weights
from accelc.compiler.frontend.operators.windows import (
    AUTO_PADS,
    WINDOW_LIMITS,
    Sizes,
    sliding_axes,
    window_of,
)
from accelc.compiler.frontend.placement import arrange, image_shape
from accelc.compiler.frontend.registry import Call, converts
from accelc.compiler.frontend.values import Tensor, Value
from accelc.golden.graph import Array, Axis, Depthwise, Shape, Window

MATCHING_WEIGHTS = Limit("the weights and bias must agree with the channels, `group` and `kernel_shape`")


def block_diagonal(weights: Array, groups: int) -> Array:
    """A grouped convolution's weights as a dense one's."""
    if groups == 1:
        return weights
    outputs, inputs, *kernel = weights.shape
    dense = zero_weights(groups, outputs // groups, groups, inputs, *kernel)
    dense[np.arange(groups), :, np.arange(groups)] = weights.reshape(groups, -1, inputs, *kernel)
    return dense.reshape(outputs, groups * inputs, *kernel)


def grouped_conv(
    builder: Builder, source: Tensor, weights: Array, bias: Array, shape: Shape, window: Window
) -> Tensor:
    """`weights` are for one image. A batch repeats them, as further groups."""
    batch = shape.channels // len(weights)
    weights = weights.reshape(*weights.shape[:2], window.rows.kernel, window.columns.kernel)
    if batch > 1:
        weights, bias = np.tile(weights, (batch, 1, 1, 1)), np.tile(bias, batch)
    groups = source.shape.channels // weights.shape[1]
    if groups == source.shape.channels == shape.channels > 1:
        return builder.add(Depthwise, [source], shape, weights=weights[:, 0], window=window, bias=bias)
    return builder.conv(source, block_diagonal(weights, groups), shape[1:], window, bias)


def bias_of(call: Call) -> Array:
    bias = call.optional(2)
    MATCHING_WEIGHTS.require(bias is None or bias.shape == call.shape[1:2])
    return np.zeros(call.shape[1], np.float32) if bias is None else bias


@converts(
    "Conv",
    becomes="Conv or Depthwise. Groups become block-diagonal weights, and a 1-D convolution across pooled "
    "channels becomes a banded matrix",
    limits=(*WINDOW_LIMITS, MATCHING_WEIGHTS),
    choices=AUTO_PADS,
)
def conv(
    call: Call,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Value:
    x, weights, bias = call.value(), call.constant(1), bias_of(call)
    kernel = weights.shape[2:]
    MATCHING_WEIGHTS.require(x.shape[1] == weights.shape[1] * group and len(weights) % group == 0)
    MATCHING_WEIGHTS.require(tuple(kernel_shape or kernel) == kernel)
    axes, _ = sliding_axes(x.shape, kernel, strides, dilations, pads, auto_pad)
    if x.shape == (1, 1, x.size) and x.tensor.shape[1:] == (1, 1):
        return across_channels(call, weights[:, 0], bias, axes[0])
    source = arrange(call.builder, x, image_shape(x.shape))
    result = grouped_conv(call.builder, source, weights, bias, image_shape(call.shape), window_of(axes))
    return Value(result, call.shape)


def across_channels(call: Call, weights: Array, bias: Array, axis: Axis) -> Value:
    x, length = call.value(), call.shape[2]
    source = arrange(call.builder, x, Shape(x.size, 1, 1))
    matrix = zero_weights(len(weights), length, x.size)
    for tap in range(axis.kernel):
        read = np.arange(length) * axis.stride + tap * axis.dilation - axis.pad
        inside = np.flatnonzero((read >= 0) & (read < x.size))
        matrix[:, inside, read[inside]] = weights[:, tap, None]
    return Value(call.builder.mix(source, matrix.reshape(-1, x.size), bias.repeat(length)), call.shape)

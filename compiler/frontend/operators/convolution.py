"""Convolutions."""

import numpy as np

from accelc.compiler.frontend.builder import Builder
from accelc.compiler.frontend.limits import MAX_SIDE, MAX_STEP, MAX_VALUES, Limit, zero_weights
from accelc.compiler.frontend.operators.phases import conv_by_phases, interleaved
from accelc.compiler.frontend.operators.windows import (
    AUTO_PADS,
    PLANAR,
    WINDOW_LIMITS,
    Sizes,
    sliding_axes,
    window_of,
)
from accelc.compiler.frontend.placement import (
    arrange,
    has_channels,
    image_shape,
    in_channels,
    settle,
    unfold,
    with_new_channels,
)
from accelc.compiler.frontend.registry import Call, converts
from accelc.compiler.frontend.values import FILLED, Tensor, Value
from accelc.golden.graph import Array, Axis, Depthwise, Shape, Window

MATCHING_WEIGHTS = Limit("the weights and bias must agree with the channels, `group` and `kernel_shape`")
PLAIN_SAME = Limit("with `auto_pad` SAME, `output_padding` must be 0, as onnx and onnxruntime disagree on it")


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
    return convolve(call.builder, x, weights, bias, image_shape(call.shape), window_of(axes)).reshaped(
        call.shape
    )


def convolve(builder: Builder, x: Value, weights: Array, bias: Array, made: Shape, window: Window) -> Value:
    given = image_shape(x.shape)
    if (
        given[1:] == made[1:]
        and window == Window()
        and (x.shape[0] > 1 or given.width > MAX_SIDE or has_channels(x, [1]))
    ):
        # Each pixel is on its own, so the pixels of a flattened map or of a batch may lie in any order.
        x = in_channels(builder, x, [1])
        result = grouped_conv(
            builder, x.tensor, weights, bias, x.tensor.shape._replace(channels=len(weights)), window
        )
        return with_new_channels(x, [1], result)
    if (
        given[1:] == made[1:]
        and weights.shape[1] == given.channels
        and (phased := conv_by_phases(builder, x, weights, bias, window))
    ):
        return phased
    batch, is_dense = x.shape[0], weights.shape[1] > 1
    is_placed = x.is_whole and not x.steps and x.tensor.shape == given
    is_large = is_dense and batch**2 * weights.size > MAX_VALUES
    if batch > 1 and window.rows.pad >= 0 and (is_large or not is_placed):
        return convolve_stacked(
            builder, x.reshaped((batch, x.shape[1], *given[1:])), weights, bias, made, window
        )
    return Value(grouped_conv(builder, arrange(builder, x, given), weights, bias, made, window), made)


def convolve_stacked(
    builder: Builder, x: Value, weights: Array, bias: Array, made: Shape, window: Window
) -> Value:
    """A batch of windows or patches as one tall map, with rows of zeros between them as their padding."""
    x, rows = settle(builder, x) if x.is_padded else x, window.rows
    batch, channels, height, width = x.shape
    if made.height == 1:
        rows = rows._replace(stride=min(rows.extent, MAX_STEP))
    read = (made.height - 1) * rows.stride + rows.extent
    pitch = -(-max(read, rows.pad + height) // rows.stride)
    gaps = (0, 0), (0, 0), (rows.pad, pitch * rows.stride - rows.pad - height), (0, 0)
    tall = Value(x.tensor, x.shape).picking(
        np.pad(x.positions().swapaxes(0, 1), gaps, constant_values=FILLED)
    )
    source = arrange(builder, tall, Shape(channels, batch * pitch * rows.stride, width))
    shape = Shape(len(weights), batch * pitch, made.width)
    result = grouped_conv(builder, source, weights, bias, shape, window._replace(rows=rows._replace(pad=0)))
    images = Value(result, (len(weights), batch, pitch, made.width)).part(2, 0, made.height)
    return images.transposed((1, 0, 2, 3))


def across_channels(call: Call, weights: Array, bias: Array, axis: Axis) -> Value:
    x, length = call.value(), call.shape[2]
    source = arrange(call.builder, x, Shape(x.size, 1, 1))
    matrix = zero_weights(len(weights), length, x.size)
    for tap in range(axis.kernel):
        read = np.arange(length) * axis.stride + tap * axis.dilation - axis.pad
        inside = np.flatnonzero((read >= 0) & (read < x.size))
        matrix[:, inside, read[inside]] = weights[:, tap, None]
    return Value(call.builder.mix(source, matrix.reshape(-1, x.size), bias.repeat(length)), call.shape)


def phase_taps(kernel: int, stride: int, dilation: int, pad: int) -> tuple[Axis, Array]:
    """Output stride * q + p of a transposed convolution is a plain convolution around input q.

    Returns that convolution's window, and a matrix [p, its tap, the transposed tap] of 0 and 1.
    """
    shifts, phases = np.divmod(np.arange(kernel) * dilation - pad, stride)
    reach = int(shifts.max())
    places = np.zeros((stride, reach - shifts.min() + 1, kernel), np.float32)
    places[phases, reach - shifts, np.arange(kernel)] = 1
    return Axis(places.shape[1], pad=reach), places


@converts(
    "ConvTranspose",
    becomes="a Conv for all phases of the stride together, then as DepthToSpace",
    limits=(PLANAR, MATCHING_WEIGHTS, PLAIN_SAME),
    choices=AUTO_PADS,
)
def conv_transpose(
    call: Call,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sizes = None,
    group: int = 1,
    kernel_shape: Sizes = None,
    output_padding: Sizes = None,
    output_shape: Sizes = None,
    pads: Sizes = None,
    strides: Sizes = None,
) -> Value:
    x, weights, bias = call.value(), call.constant(1), bias_of(call)
    kernel = weights.shape[2:]
    MATCHING_WEIGHTS.require(x.shape[1] == len(weights) and len(weights) % group == 0)
    MATCHING_WEIGHTS.require(tuple(kernel_shape or kernel) == kernel)
    axes, _ = sliding_axes(x.shape, kernel, strides, dilations, pads, "NOTSET")
    PLAIN_SAME.require(output_shape or not auto_pad.startswith("SAME") or not any(output_padding or ()))
    if output_shape or auto_pad.startswith("SAME"):
        for index, axis in enumerate(axes):
            full = axis.stride * (x.shape[2 + index] - 1) + axis.extent + (output_padding or (0, 0))[index]
            excess = max(0, full - call.shape[2 + index])
            axes[index] = axis._replace(pad=(excess + (auto_pad != "SAME_UPPER")) // 2)
    return transposed_conv(call, weights, bias, group, window_of(axes))


def transposed_conv(call: Call, weights: Array, bias: Array, groups: int, window: Window) -> Value:
    x, builder, result = call.value(), call.builder, image_shape(call.shape)
    (rows, row_taps), (columns, column_taps) = (phase_taps(*axis) for axis in window)
    down, across = window.rows.stride, window.columns.stride
    inputs, outputs = len(weights) // groups, call.shape[1]
    phased = zero_weights(groups, outputs // groups, down, across, inputs, rows.kernel, columns.kernel)
    grouped = weights.reshape(groups, inputs, -1, window.rows.kernel, window.columns.kernel)
    np.einsum("giorc,par,qbc->gopqiab", grouped, row_taps, column_taps, out=phased, optimize=True)
    phased = phased.reshape(-1, inputs, rows.kernel, columns.kernel)
    height, width = -(-result.height // down), -(-result.width // across)
    shape = Shape(result.channels * down * across, height, width)
    phases = convolve(builder, x, phased, bias.repeat(down * across), shape, Window(rows, columns))
    spread = interleaved(phases.reshaped(shape), down, across)
    if spread.shape[1:] != result:
        spread = unfold(builder, spread)
        spread = spread.picking(spread.positions()[..., : result.height, : result.width])
    return spread.reshaped(call.shape)

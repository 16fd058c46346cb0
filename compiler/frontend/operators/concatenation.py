"""Concat."""

import math
from collections.abc import Sequence

import numpy as np

from accelc.compiler.frontend.builder import Builder
from accelc.compiler.frontend.limits import AFTER_LAST_LAYER, MAX_SMALL_VALUES
from accelc.compiler.frontend.operators.arithmetic import Operand
from accelc.compiler.frontend.placement import (
    arrange,
    as_images,
    axes_first,
    axis_groups,
    folded,
    from_image,
    in_channels,
    settle,
)
from accelc.compiler.frontend.registry import Call, converts
from accelc.compiler.frontend.values import Tensor, Value
from accelc.compiler.frontend.words import pick_pixels
from accelc.golden.graph import Concat, Shape


@converts("Concat", becomes="Concat along channels, and a Gather along any other axis", moves_only=True)
def concat(call: Call, *, axis: int) -> Value:
    builder, axis = call.builder, axis % len(call.shape)
    parts = [part for part in map(call.operand, range(len(call.node.inputs))) if part.size]
    values = [part for part in parts if isinstance(part, Value)]
    if len(values) == len(parts) and are_picks_of_one_tensor(values):
        return values[0].picking(np.concatenate([part.positions() for part in values], axis))
    parts = [settle(builder, part) if isinstance(part, Value) else part for part in parts]
    values = [part for part in parts if isinstance(part, Value)]
    if axis and (placed := as_images(builder, values) or as_images(builder, values, may_gather=True)):
        order, tensors = placed[0], iter(placed[1])
        images = [
            next(tensors) if isinstance(part, Value) else builder.constant(part.transpose(order)[0])
            for part in parts
        ]
        return from_image(join_images(builder, images, order.index(axis) - 1), order)
    largest = max(values, key=lambda value: value.size)
    channel_axes = axis_groups(largest)[0]
    is_alike = len(values) == len(parts) and len({value.tensor.shape[1:] for value in values}) == 1
    if is_alike and (axis in channel_axes or builder.is_trailing or is_flat(largest, axis)):
        return join_values(builder, values, axis)
    if (builder.is_trailing or is_flat(largest, axis)) and all(map(fits_vector, values)):
        return join_values(
            builder, [laid_out(builder, part, range(len(call.shape)), (1, 1)) for part in parts], axis
        )
    AFTER_LAST_LAYER.require(not builder.is_trailing)
    if axis not in channel_axes:
        return join_pixels(builder, parts, axis, channel_axes, largest.tensor.shape.width)
    size = in_channels(builder, largest, channel_axes).tensor.shape[1:]
    return join_values(builder, [laid_out(builder, part, channel_axes, size) for part in parts], axis)


def are_picks_of_one_tensor(values: Sequence[Value]) -> bool:
    """As in Focus, whose slices together are one space-to-depth."""
    return all(
        value.tensor == values[0].tensor and not value.is_whole and not value.is_padded for value in values
    )


def is_flat(value: Value, axis: int) -> bool:
    return value.shape[axis] == value.size


def fits_vector(value: Value) -> bool:
    return value.size <= MAX_SMALL_VALUES or value.tensor.area == 1


def laid_out(builder: Builder, part: Operand, channel_axes: Sequence[int], size: Sequence[int]) -> Value:
    """A whole value with these axes as its channels, and its pixels in their order on a map of this size."""
    order = axes_first(len(part.shape), channel_axes)
    shape = Shape(part.size // math.prod(size), *size)
    if isinstance(part, Value):
        tensor = arrange(builder, part.transposed(order), shape)
    else:
        tensor = builder.constant(part.transpose(order).reshape(shape))
    return Value(tensor, tuple(part.shape[axis] for axis in order)).transposed(np.argsort(order).tolist())


def join_images(builder: Builder, images: Sequence[Tensor], axis: int) -> Tensor:
    if len(images) == 1:
        return images[0]
    if axis == 0:
        return builder.add(
            Concat, images, (sum(image.shape.channels for image in images), *images[0].shape[1:])
        )
    starts = np.cumsum([0, *(image.area for image in images[:-1])])
    pixels = [start + image.pixels() for image, start in zip(images, starts, strict=True)]
    return pick_pixels(builder, images, np.concatenate(pixels, axis - 1))


def join_values(builder: Builder, values: Sequence[Value], axis: int) -> Value:
    """Joins the tensors along channels, and then finds each element there."""
    joined = join_images(builder, [value.tensor for value in values], 0)
    starts = np.cumsum([0, *(value.size for value in values[:-1])]).tolist()
    positions = [value.positions() + start for value, start in zip(values, starts, strict=True)]
    return settle(builder, Value(joined, joined.shape).picking(np.concatenate(positions, axis)))


def join_pixels(
    builder: Builder, parts: Sequence[Operand], axis: int, channel_axes: Sequence[int], width: int
) -> Value:
    """As for a class token, or for flattened maps of several sizes."""
    order = axes_first(len(parts[0].shape), channel_axes)
    sizes = tuple(parts[0].shape[axis] for axis in channel_axes)
    tensors, numbers, start = [], [], 0
    for part in parts:
        if isinstance(part, Value):
            value = in_channels(builder, part, channel_axes)
        else:
            value = laid_out(builder, part, channel_axes, folded(part.size // math.prod(sizes)))
        tensors.append(value.tensor)
        numbers.append(start + value.positions().transpose(order)[(0,) * len(sizes)])
        start += value.tensor.area
    pixels = np.concatenate(numbers, order.index(axis) - len(sizes))
    joined = pick_pixels(builder, tensors, pixels.reshape(folded(pixels.size, width)))
    return Value(joined, (*sizes, *pixels.shape)).transposed(np.argsort(order).tolist())

"""Turns rearranged values into tensors that layers can read."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from accelc.compiler.frontend.builder import Builder
from accelc.compiler.frontend.gather import gather, shuffle
from accelc.compiler.frontend.limits import Limit
from accelc.compiler.frontend.model import Dimensions, planes
from accelc.compiler.frontend.values import FILLED, Tensor, Value
from accelc.golden.graph import Array, Shape

FINITE_PADDING = Limit("infinite padding must be read only by a max-pool")

IMAGE_ORDERS = ((0, 1, 2, 3), (0, 3, 1, 2))
"""The transposes that make channels-first of a channels-first and of a channels-last image."""

Gathered = TypeVar("Gathered", bound=Tensor | None)


def arrange(builder: Builder, value: Value, shape: Shape) -> Tensor:
    """A tensor of this shape that holds the value's elements in their order."""
    return try_arrange(builder, value, shape) or with_fill(builder, value, shape, shuffle)


def try_arrange(builder: Builder, value: Value, shape: Shape) -> Tensor | None:
    if value.is_whole and not value.steps and value.tensor.shape == shape:
        return value.tensor
    return with_fill(builder, value, shape, gather)


def with_fill(
    builder: Builder, value: Value, shape: Shape, method: Callable[[Builder, Tensor, Array], Gathered]
) -> Gathered | Tensor:
    """Gathering pads with zeros, so any other fill is subtracted before it and added after."""
    fill = value.fill if value.is_padded else 0
    FINITE_PADDING.require(math.isfinite(fill))
    source = builder.pointwise(value.tensor, bias=-fill) if fill else value.tensor
    result = method(builder, source, value.positions().reshape(shape))
    return builder.pointwise(result, bias=fill) if result is not None and fill else result


def arrange_like(builder: Builder, value: Value, model: Value) -> Tensor:
    """A tensor that holds `value` as the whole value `model` is held."""
    if value.is_whole and (value.steps, value.size) == (model.steps, model.size):
        return arrange(builder, Value(value.tensor, value.shape), model.tensor.shape)
    return arrange(builder, value.picking(model.in_tensor_order(value.positions())), model.tensor.shape)


def image_shape(shape: Sequence[int]) -> Shape:
    """How [batch, channels, height, width] or [batch, channels, width] is stored: images side by side."""
    return planes((math.prod(shape[:2]), *shape[2:]))


def holds_whole_planes(positions: Array, pixels: int) -> bool:
    """Whether these are some channels of a tensor, each once, as after splitting a flattened map."""
    if positions.size % pixels:
        return False
    maps = positions.reshape(-1, pixels)
    channels = maps[:, :1] // pixels
    return len(np.unique(channels)) == len(maps) and np.array_equal(
        maps, channels * pixels + np.arange(pixels)
    )


def layouts(value: Value) -> Iterator[tuple[list[int], Shape]]:
    """Orders of the value's axes that may be channels, rows and columns, the likeliest first."""
    positions = value.positions()
    _, height, width = value.tensor.shape
    anchor: list[int] = np.array(np.unravel_index(positions.argmax(), value.shape)).tolist()
    groups: tuple[list[int], ...] = [], [], []
    for axis in range(positions.ndim):
        line = np.moveaxis(positions, axis, -1)[tuple(anchor[:axis] + anchor[axis + 1 :])]
        line = line[line != FILLED]
        moves_down, moves_across = (line.size and np.ptp(at) for at in (line // width % height, line % width))
        groups[1 if moves_down else 2 if moves_across else 0].append(axis)
    by_source = sum(groups, []), Shape(*(math.prod(value.shape[axis] for axis in group) for group in groups))
    if height * width > 1 and holds_whole_planes(positions.transpose(by_source[0]), height * width):
        yield by_source[0], Shape(value.size // (height * width), height, width)
    # Padding and repetition hide what an axis was, so an image in the usual order goes first.
    for order in IMAGE_ORDERS if positions.ndim == 4 else ():
        yield list(order), image_shape([value.shape[axis] for axis in order])
    yield by_source
    yield list(range(positions.ndim)), planes(value.shape)


def settle(builder: Builder, value: Value) -> Value:
    """The same elements as a whole value."""
    if value.is_whole:
        return value
    for order, shape in layouts(value):
        moved = value.transposed(order)
        if tensor := try_arrange(builder, moved, shape):
            return Value(tensor, moved.shape).transposed(np.argsort(order).tolist())
    return Value(arrange(builder, value, Shape(value.size, 1, 1)), value.shape)


def as_images(builder: Builder, values: Sequence[Value]) -> tuple[Dimensions, list[Tensor]] | None:
    """One of IMAGE_ORDERS, and a tensor for each 4-D value after that transpose, if there are any."""

    def already_placed(order: Dimensions) -> int:
        moved = [value.transposed(order) for value in values]
        return sum(x.is_whole and not x.steps and x.tensor.shape == image_shape(x.shape) for x in moved)

    if any(len(value.shape) != 4 or value.shape[0] != 1 for value in values):
        return None
    for order in sorted(IMAGE_ORDERS, key=already_placed, reverse=True):
        moved = [value.transposed(order) for value in values]
        tensors = [tensor for x in moved if (tensor := try_arrange(builder, x, image_shape(x.shape)))]
        if len(tensors) == len(values):
            return order, tensors
    return None


def from_image(tensor: Tensor, order: Dimensions) -> Value:
    return Value(tensor, (1, *tensor.shape)).transposed(np.argsort(order).tolist())


def unfold(builder: Builder, value: Value) -> Value:
    """Carries out a pending space-to-depth or depth-to-space, which no window could combine with a crop."""
    if not value.is_whole or value.tensor.shape[1:] in (value.shape[2:], value.shape[1:3]):
        return value
    placed = as_images(builder, [value])
    return from_image(placed[1][0], placed[0]) if placed else value

"""Turns rearranged values into tensors that layers can read."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from accelc.compiler.frontend.builder import Builder
from accelc.compiler.frontend.gather import gather, gather_words, interleave
from accelc.compiler.frontend.limits import MAX_SIDE, MAX_SMALL_VALUES, REARRANGEMENT, Limit
from accelc.compiler.frontend.model import Dimensions, planes
from accelc.compiler.frontend.moves import move
from accelc.compiler.frontend.values import FILLED, Tensor, Value, first_run, steps_to, without_repeats
from accelc.golden.graph import Array, Shape
from accelc.hw.layout import blocks_of

FINITE_PADDING = Limit("infinite padding must be read only by a max-pool")

IMAGE_ORDERS = ((0, 1, 2, 3), (0, 3, 1, 2))
"""The transposes that make channels-first of a channels-first and of a channels-last image."""

Gathered = TypeVar("Gathered", bound=Tensor | None)


def arrange(builder: Builder, value: Value, shape: Shape) -> Tensor:
    """A tensor of this shape that holds the value's elements in their order."""
    return try_arrange(builder, value, shape) or with_fill(builder, value, shape, rearranged)


def rearranged(builder: Builder, source: Tensor, positions: Array) -> Tensor:
    return interleave(builder, source, positions) or move(builder, source, positions)


def try_arrange(builder: Builder, value: Value, shape: Shape) -> Tensor | None:
    """Only by keeping channels, rows and columns apart, which usually folds into a layer."""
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
    """A tensor that broadcasts to `value` as the whole value `model` is held."""
    if value.is_whole and (value.steps, value.size) == (model.steps, model.size):
        return arrange(builder, Value(value.tensor, value.shape), model.tensor.shape)
    positions = without_repeats(model.in_tensor_order(value.positions()))
    return arrange(builder, value.picking(positions), Shape(*positions.shape))


def image_shape(shape: Sequence[int]) -> Shape:
    """How [batch, channels, height, width] or [batch, channels, width] is stored: images side by side."""
    return planes((math.prod(shape[:2]), *shape[2:]))


def folded(pixels: int, width: int = 1) -> tuple[int, int]:
    """Rows and columns for so many pixels: of this width if that fits, and otherwise as wide as possible."""
    widths = [width] * (1 < width <= MAX_SIDE) + list(range(min(pixels, MAX_SIDE), 0, -1))
    width = next(width for width in widths if pixels % width == 0)
    REARRANGEMENT.require(pixels // width <= MAX_SIDE)
    return pixels // width, width


def pixel_lines(value: Value) -> list[Array]:
    """For each axis of a value: the pixels of its tensor that one line along that axis passes."""
    positions = value.positions()
    anchor = tuple(np.array(np.unravel_index(positions.argmax(), value.shape)).tolist())
    lines = [positions[(*anchor[:axis], slice(None), *anchor[axis + 1 :])] for axis in range(positions.ndim)]
    return [np.append(line[line != FILLED], positions[anchor]) % value.tensor.area for line in lines]


def axis_groups(value: Value) -> tuple[list[int], ...]:
    """The value's axes that stay within a pixel of its tensor, those that change the row, and the others."""
    groups: tuple[list[int], ...] = [], [], []
    for axis, line in enumerate(pixel_lines(value)):
        groups[1 if np.ptp(line // value.tensor.shape.width) else 2 if np.ptp(line) else 0].append(axis)
    return groups


def stored_order(value: Value, axes: Sequence[int]) -> list[int]:
    """These axes, and then the others in the order that a move reads best, the widest steps first.

    An axis that leaves the channels becomes rows, like attention's heads. In a Transpose it becomes columns.
    """
    spans = [np.ptp(line) for line in pixel_lines(value)]
    from_channels = 0 if any(spans[axis] for axis in axes) else math.inf
    others = axes_first(len(spans), axes)[len(axes) :]
    return [*axes, *sorted(others, key=lambda axis: -(spans[axis] or from_channels))]


def axes_first(rank: int, axes: Sequence[int]) -> list[int]:
    return [*axes, *(axis for axis in range(rank) if axis not in axes)]


def layouts(value: Value, groups: Sequence[list[int]]) -> Iterator[tuple[list[int], Shape]]:
    """Orders of the value's axes that may be channels, rows and columns, the likeliest first."""
    # Padding and repetition hide what an axis was, so an image in the usual order goes first.
    for order in IMAGE_ORDERS if len(value.shape) == 4 and 0 in groups[0] else ():
        yield list(order), image_shape([value.shape[axis] for axis in order])
    yield sum(groups, []), Shape(*(math.prod(value.shape[axis] for axis in group) for group in groups))
    if 0 in groups[0]:
        yield list(range(len(value.shape))), planes(value.shape)


def choose_channels(builder: Builder, value: Value, order: Sequence[int]) -> Value | None:
    """As a whole value, if it holds some channels of its tensor, each once, as after splitting heads."""
    tensor, positions = value.tensor, value.positions()
    if value.size % tensor.area or value.size > tensor.size or value.is_padded:
        return None
    channel, pixel = np.divmod(positions, tensor.area)
    as_met = channel.transpose(order)[pixel.transpose(order) == 0]
    if len(np.unique(as_met)) * tensor.area != value.size:
        return None
    for chosen in (np.sort(as_met), as_met):
        numbers = np.full(tensor.shape.channels, FILLED, np.int32)
        numbers[chosen] = np.arange(len(chosen))
        if (steps := steps_to(numbers[channel] * tensor.area + pixel)) is not None:
            shape = tensor.shape._replace(channels=len(chosen))
            return Value(
                arrange(builder, value.picking(tensor.positions()[chosen]), shape), value.shape, steps
            )
    return None


def settle(builder: Builder, value: Value) -> Value:
    """The same elements as a whole value."""
    if whole := value.as_whole():
        return whole
    groups = axis_groups(value)
    if value.tensor.area > 1 and (whole := choose_channels(builder, value, sum(groups, []))):
        return whole
    for order, shape in layouts(value, groups):
        moved = value.transposed(order)
        if max(shape[1:]) <= MAX_SIDE and (tensor := try_arrange(builder, moved, shape)):
            return Value(tensor, moved.shape).transposed(np.argsort(order).tolist())
    if builder.is_trailing and max(value.size, value.tensor.size) <= MAX_SMALL_VALUES:
        # Each value of a vector has a format of its own.
        return Value(arrange(builder, value, Shape(value.size, 1, 1)), value.shape)
    return in_channels(builder, value, groups[0])


def has_channels(value: Value, axes: Sequence[int]) -> bool:
    """Whether a value is whole, and these axes are its tensor's channels. Pixels may be in any order."""
    count = math.prod(value.shape[axis] for axis in axes)
    if not value.is_whole or value.tensor.shape.channels != count:
        return False
    positions = value.positions().transpose(axes_first(len(value.shape), axes)).reshape(count, -1)
    return bool(
        (positions == positions[0] + value.tensor.area * np.arange(count, dtype=np.int32)[:, None]).all()
    )


def in_channels(builder: Builder, value: Value, axes: Sequence[int]) -> Value:
    """The same elements as a whole value whose tensor has these axes as its channels."""
    value = value.as_whole() or value
    if has_channels(value, axes):
        return value
    order = stored_order(value, axes)
    moved, count = value.transposed(order), math.prod(value.shape[axis] for axis in axes)
    pixels = moved.positions().reshape(count, -1)[0]
    sizes, width = [size for size in moved.shape[len(axes) :] if size > 1], first_run(pixels)
    if len(sizes) > 1 and width < sizes[-1] <= MAX_SIDE:
        width = sizes[-1]
    elif width % value.tensor.shape.width == 0 and np.ptp(pixels[:2]) == 1:
        width = value.tensor.shape.width
    tensor = arrange(builder, moved, Shape(count, *folded(len(pixels), width)))
    return Value(tensor, moved.shape).transposed(np.argsort(order).tolist())


def with_new_channels(value: Value, axes: Sequence[int], tensor: Tensor) -> Value:
    """For a tensor made pixel by pixel from that of a value which has these axes as its channels.

    The first of the axes becomes the new channels, and the others have a size of 1.
    """
    order = axes_first(len(value.shape), axes)
    pixels = value.positions().transpose(order)[(slice(1),) * len(axes)]
    channels = tensor.shape.channels
    shape = (channels, *pixels.shape[1:])
    steps = steps_to(pixels)
    if steps is None:
        result = Value(
            tensor, shape, picks=tensor.positions().reshape(channels, -1)[:, pixels.ravel()].reshape(shape)
        )
    else:
        wider = tuple(((channels, *split), (0, *(axis + 1 for axis in turn))) for split, turn in steps)
        result = Value(tensor, shape, wider)
    return result.transposed(np.argsort(order).tolist())


def as_images(
    builder: Builder, values: Sequence[Value], may_gather: bool = False
) -> tuple[Dimensions, list[Tensor]] | None:
    """One of IMAGE_ORDERS, and a tensor for each 4-D value after that transpose, if there are any."""

    def already_placed(order: Dimensions) -> int:
        moved = [value.transposed(order) for value in values]
        return sum(x.is_whole and not x.steps and x.tensor.shape == image_shape(x.shape) for x in moved)

    def words(order: Dimensions) -> float:
        channels = values[0].shape[order[1]]
        return blocks_of(channels) / channels

    def place(x: Value) -> Tensor | None:
        shape = image_shape(x.shape)
        if max(shape[1:]) > MAX_SIDE:
            return None
        return try_arrange(builder, x, shape) or (
            with_fill(builder, x, shape, gather_words) if may_gather else None
        )

    if any(len(value.shape) != 4 or value.shape[0] != 1 for value in values):
        return None
    for order in sorted(IMAGE_ORDERS, key=lambda order: (-already_placed(order), may_gather * words(order))):
        tensors = [tensor for value in values if (tensor := place(value.transposed(order)))]
        if len(tensors) == len(values):
            return order, tensors
    return None


def from_image(tensor: Tensor, order: Dimensions) -> Value:
    return Value(tensor, (1, *tensor.shape)).transposed(np.argsort(order).tolist())


def unfold(builder: Builder, value: Value) -> Value:
    """Carries out a pending space-to-depth or depth-to-space, which no window could combine with a crop."""
    if not value.is_whole or value.tensor.shape[1:] in (value.shape[2:], value.shape[1:3]):
        return value
    if placed := as_images(builder, [value]):
        return from_image(placed[1][0], placed[0])
    for order in IMAGE_ORDERS if len(value.shape) == 4 and value.shape[0] == 1 else ():
        if tensor := interleave(builder, value.tensor, value.positions().transpose(order)[0]):
            return from_image(tensor, order)
    return value

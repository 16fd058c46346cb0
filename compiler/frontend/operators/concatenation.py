"""Concat."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from accelc.compiler.frontend.builder import Builder
from accelc.compiler.frontend.constant_maps import SIMPLE_CONSTANT, constant_map
from accelc.compiler.frontend.limits import MAX_SMALL_VALUES, Limit
from accelc.compiler.frontend.operators.arithmetic import Operand
from accelc.compiler.frontend.placement import arrange, as_images, from_image, settle
from accelc.compiler.frontend.registry import Call, converts
from accelc.compiler.frontend.resampling import shift
from accelc.compiler.frontend.values import Tensor, Value
from accelc.golden.graph import Concat, Shape

ALIKE_MAPS = Limit(f"flattened maps must be of one size, or have at most {MAX_SMALL_VALUES:,} values each")


@converts(
    "Concat",
    becomes="Concat along channels. Along rows or columns, an Add of padded copies",
    limits=(ALIKE_MAPS, SIMPLE_CONSTANT),
    moves_only=True,
)
def concat(call: Call, *, axis: int) -> Value:
    builder, axis = call.builder, axis % len(call.shape)
    parts = [part for part in map(call.operand, range(len(call.node.inputs))) if part.size]
    values = [part for part in parts if isinstance(part, Value)]
    if len(values) == len(parts) and are_picks_of_one_tensor(values):
        return values[0].picking(np.concatenate([part.positions() for part in values], axis))
    parts = [settle(builder, part) if isinstance(part, Value) else part for part in parts]
    values = [part for part in parts if isinstance(part, Value)]
    if axis and (placed := as_images(builder, values)):
        order, tensors = placed[0], iter(placed[1])
        images = [
            next(tensors)
            if isinstance(part, Value)
            else constant_map(builder, placed[1][0], part.transpose(order)[0])
            for part in parts
        ]
        return from_image(join_images(builder, images, order.index(axis) - 1), order)
    if len(values) < len(parts) or len({value.tensor.shape[1:] for value in values}) > 1:
        values = [as_vector(builder, part, values[0].tensor) for part in parts]
    return join_values(builder, values, axis)


def are_picks_of_one_tensor(values: Sequence[Value]) -> bool:
    """As in Focus, whose slices together are one space-to-depth."""
    return all(
        value.tensor == values[0].tensor and not value.is_whole and not value.is_padded for value in values
    )


def as_vector(builder: Builder, part: Operand, anchor: Tensor) -> Value:
    if not isinstance(part, Value):
        return Value(constant_map(builder, anchor, part.reshape(-1, 1, 1)), part.shape)
    ALIKE_MAPS.require(part.size <= MAX_SMALL_VALUES or math.prod(part.tensor.shape[1:]) == 1)
    return Value(arrange(builder, part, Shape(part.size, 1, 1)), part.shape)


def join_images(builder: Builder, images: Sequence[Tensor], axis: int) -> Tensor:
    if len(images) == 1:
        return images[0]
    *starts, length = np.cumsum([0, *(image.shape[axis] for image in images)]).tolist()
    if axis == 0:
        return builder.add(Concat, images, (length, *images[0].shape[1:]))
    placed = [
        shift(builder, image, axis, length, -start) for image, start in zip(images, starts, strict=True)
    ]
    return reduce(builder.sum, placed)


def join_values(builder: Builder, values: Sequence[Value], axis: int) -> Value:
    """Joins the tensors along channels, and then finds each element there."""
    joined = join_images(builder, [value.tensor for value in values], 0)
    starts = np.cumsum([0, *(value.size for value in values[:-1])]).tolist()
    positions = [value.positions() + start for value, start in zip(values, starts, strict=True)]
    return settle(builder, Value(joined, joined.shape).picking(np.concatenate(positions, axis)))

"""An ONNX value as a rearrangement of a graph tensor. Rearranging costs nothing until a layer reads it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from accelc.compiler.frontend.model import Dimensions, Step, rearrange
from accelc.golden.graph import Array, Shape

FILLED = -1
"""The position of padding, which is in no tensor."""


def first_run(line: Array) -> int:
    """How many numbers at the start of a line are evenly spaced."""
    steps = np.diff(line)
    bent = steps != steps[:1]
    return int(bent.argmax()) + 1 if bent.any() else len(line)


def steps_to(positions: Array) -> tuple[Step, ...] | None:
    """The steps that put the numbers from 0 up in this order, if a reshape and a transpose can."""
    line, sizes, strides = positions.ravel(), [], []
    while len(line) > 1:
        sizes.append(first_run(line))
        strides.append(line[1] - line[0])
        if len(line) % sizes[-1]:
            return None
        line = line[:: sizes[-1]]
    order = np.argsort(strides[::-1])[::-1]
    step = tuple(sizes[::-1][axis] for axis in order), tuple(np.argsort(order).tolist())
    steps = (step,) if len(sizes) > 1 else ()
    rebuilt = rearrange(np.arange(positions.size, dtype=np.int32), steps, positions.shape)
    return steps if np.array_equal(rebuilt, positions) else None


def without_repeats(array: Array) -> Array:
    """The smallest array that broadcasts to this one."""
    for axis in range(array.ndim):
        first, last = (array[(slice(None),) * axis + (part,)] for part in (slice(1), slice(-1, None)))
        if not array.strides[axis] or (np.array_equal(first, last) and (array == first).all()):
            array = first
    return array


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def positions(self) -> Array:
        return np.arange(self.size, dtype=np.int32).reshape(self.shape)

    @property
    def area(self) -> int:
        return self.shape.height * self.shape.width

    def pixels(self) -> Array:
        return np.arange(self.area, dtype=np.int32).reshape(self.shape[1:])


@dataclass(frozen=True, eq=False)
class Value:
    tensor: Tensor
    shape: Dimensions
    steps: tuple[Step, ...] = ()
    picks: Array | None = None
    """Where steps cannot say it: each element's position in the flattened tensor, or FILLED."""
    fill: float = 0.0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_whole(self) -> bool:
        """Whether reshapes and transposes alone make it from its tensor."""
        return self.picks is None

    @property
    def is_padded(self) -> bool:
        return self.picks is not None and bool(self.picks.min() == FILLED)

    @property
    def repeats_its_tensor(self) -> bool:
        """Whether it is a broadcast of all of its tensor, so that a function can be applied before that."""
        if self.picks is None or self.size <= self.tensor.size:
            return False
        return np.array_equal(np.sort(without_repeats(self.picks), None), self.tensor.positions().ravel())

    def positions(self) -> Array:
        if self.picks is not None:
            return self.picks
        return rearrange(self.tensor.positions(), self.steps, self.shape)

    def picking(self, positions: Array) -> "Value":
        """The value that has these positions of the same tensor."""
        if positions.size == self.tensor.size and np.array_equal(
            positions.reshape(self.tensor.shape), self.tensor.positions()
        ):
            return Value(self.tensor, positions.shape)
        return Value(self.tensor, positions.shape, picks=positions, fill=self.fill)

    def as_whole(self) -> "Value | None":
        """The same value by steps, if it has each position once, in an order that steps can give."""
        if self.picks is None:
            return self
        steps = steps_to(self.picks) if self.size == self.tensor.size else None
        return None if steps is None else Value(self.tensor, self.shape, steps)

    def part(self, axis: int, start: int, end: int) -> "Value":
        return self.picking(self.positions()[(slice(None),) * axis + (slice(start, end),)])

    def reshaped(self, shape: Sequence[int]) -> Self:
        picks = None if self.picks is None else self.picks.reshape(shape)
        return replace(self, shape=tuple(shape), picks=picks)

    def transposed(self, permutation: Sequence[int]) -> "Value":
        order = tuple(int(axis) for axis in permutation)
        shape = tuple(self.shape[axis] for axis in order)
        moved = [axis for axis in order if self.shape[axis] > 1]
        if moved == sorted(moved):
            return self.reshaped(shape)
        picked = self.picking(self.positions().transpose(order))
        if picked.is_whole or not self.is_whole:
            return picked
        return Value(self.tensor, shape, (*self.steps, (self.shape, order)))

    def broadcast(self, shape: Dimensions) -> "Value":
        if math.prod(shape) == self.size:
            return self.reshaped(shape)
        return self.picking(np.broadcast_to(self.positions(), shape))

    def in_tensor_order(self, array: Array) -> Array:
        """Moves each element of an array that broadcasts to this whole value to its place in the tensor."""
        array = np.broadcast_to(array, self.shape)
        for split, order in reversed(self.steps):
            array = array.reshape([split[axis] for axis in order]).transpose(np.argsort(order))
        return array.reshape(self.tensor.shape)

    def over(self, tensor: Tensor) -> Self:
        """The same rearrangement of another tensor of the same shape."""
        return replace(self, tensor=tensor)

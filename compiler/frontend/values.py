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


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def positions(self) -> Array:
        return np.arange(self.size, dtype=np.int32).reshape(self.shape)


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

"""Plans the CPU's work on the board as steps over strided views of one array of floats."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from accelc.boards.image_format import STEP_RANK, Operation
from accelc.golden.graph import Array


class Unsupported(Exception):
    """Why the board side cannot run a node."""


@dataclass(frozen=True)
class View:
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str = "float32"
    """In the ONNX model. The arena holds floats whatever it is."""

    @classmethod
    def dense(cls, offset: int, shape: Sequence[int], dtype: str = "float32") -> "View":
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return cls(offset, tuple(map(int, shape)), tuple(map(int, strides)), dtype)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        axes = zip(self.shape, self.strides, View.dense(0, self.shape).strides, strict=True)
        return all(size == 1 or stride == dense for size, stride, dense in axes)

    def transposed(self, order: Sequence[int]) -> "View":
        shape, strides = (tuple(values[axis] for axis in order) for values in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def with_last(self, axis: int) -> "View":
        return self.transposed([*(other for other in range(self.rank) if other != axis % self.rank), axis])

    def with_new_axis(self, axis: int) -> "View":
        shape, strides = list(self.shape), list(self.strides)
        shape.insert(axis, 1)
        strides.insert(axis, 0)
        return replace(self, shape=tuple(shape), strides=tuple(strides))

    def sliced(self, axis: int, part: slice) -> "View":
        shape, strides = list(self.shape), list(self.strides)
        places = range(shape[axis])[part]
        offset = self.offset + places.start * strides[axis]
        shape[axis], strides[axis] = len(places), strides[axis] * (places.step if len(places) > 1 else 1)
        return View(offset, tuple(shape), tuple(strides), self.dtype)

    def broadcast(self, shape: Sequence[int]) -> "View":
        own = [0 if size == 1 else stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return replace(self, shape=tuple(shape), strides=(*[0] * (len(shape) - self.rank), *own))


Operand = View | Array | float


class Arena:
    """Nothing in it is used twice, so a view stays valid for the whole frame."""

    def __init__(self) -> None:
        self.size = 0
        self.steps: list[dict[str, Any]] = []
        self.constants: dict[int, Array] = {}

    def allocate(self, shape: Sequence[int], dtype: str = "float32") -> View:
        view = View.dense(self.size, shape, dtype)
        self.size += view.size
        return view

    def view(self, operand: Operand) -> View:
        if isinstance(operand, View):
            return operand
        if isinstance(operand, np.ndarray) and not _fits_floats(operand):
            raise Unsupported(f"it has {operand.dtype} constants that float32 cannot hold")
        values = np.asarray(operand, np.float32)
        view = self.allocate(
            values.shape, operand.dtype.name if isinstance(operand, np.ndarray) else "float32"
        )
        self.constants[view.offset] = values.ravel()
        return view

    def dense(self, view: View) -> View:
        return view if view.is_dense else self.apply(Operation.COPY, view)

    def reshaped(self, view: View, shape: Sequence[int]) -> View:
        return View.dense(self.dense(view).offset, shape, view.dtype)

    def copy(self, target: View, source: View) -> None:
        self._step(Operation.COPY, target, source, source)

    def apply(self, operation: Operation, *operands: Operand) -> View:
        views, shape = self._broadcast(operands)
        target = self.allocate(shape, views[0].dtype)
        self._step(operation, target, views[0], views[-1])
        return target

    def reduce(self, operation: Operation, axis: int, *operands: Operand) -> View:
        """The result keeps the axis, with one value."""
        views, shape = self._broadcast(operands)
        if not shape[axis]:
            raise Unsupported("it reduces an empty axis")
        axis %= len(shape)
        target = self.allocate([*shape[:axis], 1, *shape[axis + 1 :]])
        self._step(
            operation, *(view.with_last(axis) for view in (target.broadcast(shape), views[0], views[-1]))
        )
        return target

    def _broadcast(self, operands: Sequence[Operand]) -> tuple[list[View], tuple[int, ...]]:
        views = list(map(self.view, operands))
        shape = np.broadcast_shapes(*(view.shape for view in views))
        return [view.broadcast(shape) for view in views], shape

    def _step(self, operation: Operation, *views: View) -> None:
        if not views[0].size:
            return
        axes = list(zip(views[0].shape, *(view.strides for view in views), strict=True))
        reduced = [axes.pop()] if operation >= Operation.DOT else []
        loops = _merged(axes) + reduced
        if len(loops) > STEP_RANK:
            raise Unsupported(f"it walks more than {STEP_RANK} axes")
        sizes, *strides = zip(*[(1, 0, 0, 0)] * (STEP_RANK - len(loops)), *loops, strict=True)
        walks = zip(("target", "first", "second"), views, strides, strict=True)
        fields = {name: {"offset": view.offset, "strides": own} for name, view, own in walks}
        self.steps.append({"operation": operation, "sizes": sizes, **fields})


def _fits_floats(values: Array) -> bool:
    if values.dtype.kind not in "fiub":
        return False
    with np.errstate(over="ignore"):
        return np.array_equal(values.astype(np.float32), values, equal_nan=True)


def _merged(axes: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """Each axis is a size and each view's stride. Neighbours that every view walks as one become one."""
    loops: list[tuple[int, ...]] = []
    for size, *strides in axes:
        if size == 1:
            continue
        if loops and list(loops[-1][1:]) == [size * stride for stride in strides]:
            size *= loops.pop()[0]
        loops.append((size, *strides))
    return loops

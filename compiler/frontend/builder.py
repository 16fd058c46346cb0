"""Collects the operations of a graph, and gives each a readable name of its own."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from accelc.compiler.frontend.limits import FINITE_CONSTANT, check_size
from accelc.compiler.frontend.values import Tensor
from accelc.errors import InputError
from accelc.golden.graph import (
    Activation,
    Add,
    Array,
    Constant,
    Conv,
    Depthwise,
    Layer,
    Multiply,
    Op,
    Shape,
    Window,
)

MAX_NAME_LENGTH = 48
IDENTITY = Activation()
RELU = Activation("clip", (0.0, np.inf))
ONE_TAP = Window()


class Names:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)
        self.repeats: Counter[str] = Counter()

    def fresh(self, wanted: str) -> str:
        name = wanted
        while name in self.taken:
            self.repeats[wanted] += 1
            name = f"{wanted}.{self.repeats[wanted]}"
        self.taken.add(name)
        return name


def readable(name: str) -> str:
    """The end of an ONNX name, without its punctuation. Exporters put the telling part last."""
    return re.sub(r"[^\w.]+", "_", name)[-MAX_NAME_LENGTH:].strip("_.")


def power(exponent: float, floor: float = -np.inf) -> Activation:
    return Activation("power", (exponent, 1.0, floor))


def per_channel(values: ArrayLike, channels: int) -> Array:
    return np.broadcast_to(np.asarray(values, np.float32), channels).copy()


class Builder:
    def __init__(self) -> None:
        self.ops: list[Op] = []
        self.makers: dict[str, Op] = {}
        self.tensors: dict[str, Tensor] = {}
        """Those that an operation reads."""
        self.names = Names()
        self.label = ""
        """What new operations are named after."""
        self.is_trailing = False
        """Whether the CPU could do the present node's work after the last layer."""
        self.made: dict[Hashable, Tensor] = {}
        """Tensors that several nodes can share, by a description of their contents."""

    def add(
        self, kind: type[Op], sources: Sequence[Tensor], shape: Sequence[int], /, **fields: Any
    ) -> Tensor:
        shape = Shape(*map(int, shape))
        check_size(f"a tensor for {self.label!r}", shape)
        if issubclass(kind, Layer):
            fields["bias"] = per_channel(fields.get("bias", 0), shape.channels)
        if "weights" in fields:
            fields["weights"] = np.ascontiguousarray(fields["weights"], np.float32)
        if not all(np.isfinite(array).all() for array in fields.values() if isinstance(array, np.ndarray)):
            raise InputError(
                f"{self.label!r} has infinite or NaN weights: export the model from a sound checkpoint"
            )
        name = self.names.fresh(self.label)
        self.ops.append(kind(name=name, sources=tuple(s.name for s in sources), shape=shape, **fields))
        self.makers[name] = self.ops[-1]
        self.tensors.update({source.name: source for source in sources})
        return Tensor(name, shape)

    def constant(self, values: Array) -> Tensor:
        values = np.ascontiguousarray(values, np.float32)
        FINITE_CONSTANT.require(np.isfinite(values).all())
        return self.add(Constant, [], values.shape, values=values)

    def unscaled(self, tensor: Tensor) -> tuple[Tensor, float]:
        """Another tensor, and the positive number that this one is a multiple of it by."""
        scale = 1.0
        while isinstance(op := self.makers.get(tensor.name), Depthwise):
            source, weight = self.tensors[op.sources[0]], float(op.weights.flat[0])
            only_scales = (op.window, op.activation, op.shape) == (ONE_TAP, IDENTITY, source.shape)
            if not only_scales or op.bias.any() or weight <= 0 or (op.weights != weight).any():
                break
            tensor, scale = source, scale * weight
        return tensor, scale

    def factors_of(self, tensor: Tensor) -> list[Tensor]:
        """The two tensors that this one is the product of, if any. The second may broadcast."""
        op = self.makers.get(tensor.name)
        if isinstance(op, Multiply) and op.activation == IDENTITY:
            return [self.tensors[name] for name in op.sources]
        return []

    def root_of(self, tensor: Tensor) -> Tensor | None:
        """The tensor that this one is the square of."""
        factors = self.factors_of(tensor)
        return factors[0] if len(set(factors)) == 1 else None

    def conv(
        self, source: Tensor, weights: Array, size: Sequence[int], window: Window, bias: ArrayLike = 0
    ) -> Tensor:
        return self.add(Conv, [source], (len(weights), *size), weights=weights, window=window, bias=bias)

    def mix(self, source: Tensor, matrix: Array, bias: ArrayLike = 0) -> Tensor:
        """Multiplies each pixel by a matrix, [outputs, inputs]."""
        return self.conv(source, matrix[:, :, None, None], source.shape[1:], ONE_TAP, bias)

    def window_sum(
        self,
        source: Tensor,
        size: Sequence[int],
        window: Window,
        scale: ArrayLike = 1,
        bias: ArrayLike = 0,
        activation: Activation = IDENTITY,
    ) -> Tensor:
        channels = source.shape.channels
        weights = per_channel(scale, channels)[:, None, None]
        return self.add(
            Depthwise,
            [source],
            (channels, *size),
            weights=weights,
            window=window,
            bias=bias,
            activation=activation,
        )

    def pointwise(
        self, source: Tensor, scale: ArrayLike = 1, bias: ArrayLike = 0, activation: Activation = IDENTITY
    ) -> Tensor:
        return self.window_sum(source, source.shape[1:], ONE_TAP, scale, bias, activation)

    def sum(self, first: Tensor, second: Tensor, scales: tuple[float, float] = (1, 1)) -> Tensor:
        return self.add(Add, [first, second], first.shape, weights=np.tile(scales, (first.shape.channels, 1)))

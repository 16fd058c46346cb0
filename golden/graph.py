"""The operations that the accelerator runs, and the graph of them.

One set of classes serves the float graph, whose weights and biases are floats, and the quantized graph,
where they are integers. A tensor is one image, [channels, height, width], named after the operation that
makes it.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Shape(NamedTuple):
    channels: int
    height: int
    width: int


class Axis(NamedTuple):
    """A sliding window along one axis. The output's size decides how much padding follows the map."""

    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    pad: int = 0
    """Positions before the map. A negative value skips that many."""

    @property
    def extent(self) -> int:
        return (self.kernel - 1) * self.dilation + 1


class Window(NamedTuple):
    rows: Axis = Axis()
    columns: Axis = Axis()

    @property
    def taps(self) -> int:
        return self.rows.kernel * self.columns.kernel

    @property
    def suits_winograd(self) -> bool:
        return all(axis[:3] == (3, 1, 1) for axis in self)


class Activation(NamedTuple):
    """A function of one value, by name; accelc.golden.activations defines each."""

    name: str = "identity"
    parameters: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Op:
    name: str
    sources: tuple[str, ...]
    shape: Shape


@dataclass(frozen=True, eq=False, kw_only=True)
class Layer(Op):
    """An operation that fills an accumulator, adds a bias for each channel and applies an activation."""

    bias: Array
    activation: Activation = Activation()


@dataclass(frozen=True, eq=False, kw_only=True)
class Conv(Layer):
    """A dense convolution with zero padding. Weights are [outputs, inputs, kernel rows, kernel columns]."""

    weights: Array
    window: Window = Window()


@dataclass(frozen=True, eq=False, kw_only=True)
class WinogradConv(Conv):
    """A quantized 3x3 convolution as F(2x2, 3x3). Weights are transformed, [outputs, inputs, 4, 4]."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Depthwise(Layer):
    """Weights are [channels, kernel rows, kernel columns], or [channels, 1, 1] where every tap shares one."""

    weights: Array
    window: Window = Window()


@dataclass(frozen=True, eq=False, kw_only=True)
class MaxPool(Layer):
    """The largest value in each window. Padding never wins."""

    window: Window


@dataclass(frozen=True, eq=False, kw_only=True)
class Add(Layer):
    """A weighted sum of two tensors. Weights are [channels, 2], in the order of the sources.

    The second source broadcasts: each of its three sizes is the first's, or 1.
    """

    weights: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Multiply(Layer):
    """A product of two tensors. The second broadcasts, as in Add."""


@dataclass(frozen=True, eq=False, kw_only=True)
class MatMul(Layer):
    """A matrix product in each row: out[n, row, m] sums first[k, row, m] * second[k, row, n] over k.

    A second source of one row serves every row. k has at most MAX_PRODUCT_TERMS values.
    """


@dataclass(frozen=True, eq=False, kw_only=True)
class Reduce(Layer):
    """One channel from all the channels of each pixel. "squares" sums at most MAX_PRODUCT_TERMS of them.

    A plain or weighted sum of channels is a Conv.
    """

    kind: Literal["max", "squares"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Warp(Layer):
    """Bilinear samples of the first source at x = k0*column + k1*row + k2, y = k3*column + k4*row + k5.

    Coordinates are in source pixels, with pixel centres at integers. k is `offsets`, plus the second source,
    [6, 1, 1], if there is one. In a quantized graph that source is first shifted left by `shifts`.
    """

    offsets: Array
    shifts: Array = field(default_factory=lambda: np.zeros(6, np.int64))
    clamp: bool = False
    """Move coordinates outside the map to its edge, instead of reading zeros there."""


@dataclass(frozen=True, eq=False, kw_only=True)
class View(Op):
    """A rearrangement of values that costs no instruction: loads do it by addressing."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Concat(View):
    """Joins channels. To be scheduled, every source but the last must fill whole blocks."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Slice(View):
    """Takes `shape.channels` channels. To be scheduled, it must start at a block."""

    start: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Upsample(View):
    """Repeats each pixel a whole number of times down and across."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Move(Op):
    """A rearrangement that loads carry out. Values that it brings into one channel must share a format."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Gather(Move):
    """Picks memory words, each a block of channels of one pixel. A value keeps its lane.

    `words` is [blocks, height, width]. It counts through the first source's words in that same order of axes,
    and on through the other sources'. No channel may come from the lanes that pad a source's last block.
    """

    words: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Transpose(Move):
    """Swaps channels and columns."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Constant(Op):
    """A tensor that is stored with the weights. It has no sources."""

    values: Array


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: dict[str, Shape]
    ops: tuple[Op, ...]
    """In running order."""
    outputs: tuple[str, ...]

    @property
    def shapes(self) -> dict[str, Shape]:
        return self.inputs | {op.name: op.shape for op in self.ops}


@dataclass(frozen=True, eq=False)
class OutputStage:
    """How a layer's biased accumulator becomes a word."""

    pre_shift: Array
    post_shift: Array
    low: int
    high: int
    table: Array | None = None
    """[segments, 2]: the value at the start of each segment, and its rise across the segment."""
    companded: bool = False
    """The table's segments double in length with each octave of the wide value."""


@dataclass(frozen=True, eq=False)
class QuantizedGraph(Graph):
    stages: dict[str, OutputStage]
    """One for each Layer."""
    fraction_bits: dict[str, Array]
    """For each channel of each tensor: its real value is word / 2**bits."""
    accumulator_fraction_bits: dict[str, Array]
    """For each channel of each Layer: the same for its accumulator and its bias."""

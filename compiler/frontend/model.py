"""An imported model: its graph, and how the ONNX inputs and outputs map to that graph's tensors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from accelc.golden.graph import Array, Graph, Shape
from accelc.golden.widths import BLOCK

Dimensions = tuple[int, ...]
Step = tuple[Dimensions, Dimensions]
"""A reshape to the first tuple, then a transpose by the second."""

PAIRED_CHANNELS = BLOCK // 2


def rearrange(array: Array, steps: Sequence[Step], shape: Sequence[int]) -> Array:
    for split, permutation in steps:
        array = array.reshape(split).transpose(permutation)
    return array.reshape(shape)


def planes(sizes: Sequence[int]) -> Shape:
    """How an array is stored: a vector as channels, a matrix as one row, anything larger as planes."""
    if len(sizes) < 2:
        return Shape(math.prod(sizes), 1, 1)
    if len(sizes) == 2:
        return Shape(sizes[0], 1, sizes[1])
    return Shape(math.prod(sizes[:-2]), *sizes[-2:])


@dataclass(frozen=True)
class InputPort:
    """`InputPort(**fields)` reads back what `dataclasses.asdict` and JSON made of one."""

    name: str
    shape: Dimensions
    """In the ONNX model. A symbolic batch is 1."""
    tensor: str
    channels_last: bool = False
    pixel_pairs: bool = False
    """Channel 4p + c of the tensor's column x holds channel c of the image's column 2x + p."""
    bounds: tuple[float, float] | None = None
    """The range of the model's own input quantizer, at which values saturate as they are quantized."""

    @property
    def image_shape(self) -> Shape:
        """The tensor's shape before any pairing of pixels."""
        sizes = self.shape[1:] if self.shape[:1] == (1,) else self.shape
        if self.channels_last:
            sizes = sizes[-1:] + sizes[:-1]
        return planes(sizes)

    def to_tensor(self, array: Array) -> Array:
        """One ONNX input as [channels, height, width]."""
        image = array.reshape(-1, self.shape[-1]).T if self.channels_last else array
        image = image.reshape(self.image_shape)
        if self.bounds:
            image = np.clip(image, *self.bounds)
        if not self.pixel_pairs:
            return image
        channels, _, width = image.shape
        padded = np.pad(image, ((0, PAIRED_CHANNELS - channels), (0, 0), (0, width % 2)))
        return np.concatenate([padded[..., 0::2], padded[..., 1::2]])


@dataclass(frozen=True)
class OutputPort:
    """`OutputPort(**fields)` reads back what `dataclasses.asdict` and JSON made of one."""

    name: str
    shape: Dimensions
    """In the ONNX model."""
    tensor: str
    steps: tuple[Step, ...] = ()

    def from_tensor(self, array: Array) -> Array:
        """The ONNX output that a [channels, height, width] tensor holds."""
        return rearrange(array, self.steps, self.shape)


@dataclass(frozen=True, eq=False)
class ImportedModel:
    """One accelerator program, with the CPU's work around it. A model is a chain of one or more."""

    graph: Graph
    """With float weights."""
    inputs: tuple[InputPort, ...]
    """The first program has all of the model's inputs. Any program may have `handed` ones."""
    outputs: tuple[OutputPort, ...]
    """What the accelerator returns."""
    gop: float
    """Twice the multiply-accumulates of the whole ONNX model as given, in billions."""
    host_ops: tuple[str, ...] = ()
    """The operator types in the head and the tail, each once."""
    metadata: dict[str, str] = field(default_factory=dict)
    output_names: tuple[str, ...] = ()
    """After the last program, the ONNX model's own outputs, in order. After others, all that must be kept."""
    tail: bytes | None = None
    """Of the last program: an ONNX model from `outputs` and earlier values to all of `output_names`."""
    host_reasons: tuple[str, ...] = ()
    """Why the head and the tail run on the CPU, a line for each cause."""
    head: bytes | None = None
    """An ONNX model that the CPU runs before the program."""
    handed: frozenset[str] = frozenset()
    """The names of the inputs that come from the head or from an earlier program."""
    host_nodes: tuple[tuple[str, str | None], ...] = ()
    """For each node of the head and then of the tail: its label, and why the accelerator refused it."""

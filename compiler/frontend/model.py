"""An imported model: its graph, and how the ONNX inputs and outputs map to that graph's tensors."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from accelc.golden.graph import Array, Graph
from accelc.golden.widths import BLOCK

Dimensions = tuple[int, ...]
Step = tuple[Dimensions, Dimensions]
"""A reshape to the first tuple, then a transpose by the second."""

PAIRED_CHANNELS = BLOCK // 2


def rearrange(array: Array, steps: Sequence[Step], shape: Sequence[int]) -> Array:
    for split, permutation in steps:
        array = array.reshape(split).transpose(permutation)
    return array.reshape(shape)


@dataclass(frozen=True)
class InputPort:
    """`InputPort(**fields)` reads back what `dataclasses.asdict` and JSON made of one."""

    name: str
    shape: Dimensions
    """In the ONNX model, with its batch of 1."""
    tensor: str
    channels_last: bool = False
    pixel_pairs: bool = False
    """Channel 4p + c of the tensor's column x holds channel c of the image's column 2x + p."""

    def to_tensor(self, array: Array) -> Array:
        """One ONNX input as [channels, height, width]."""
        image = array.reshape(self.shape)[0]
        if self.channels_last:
            image = np.moveaxis(image, -1, 0)
        image = image.reshape(len(image), -1, image.shape[-1] if image.ndim > 1 else 1)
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
    graph: Graph
    """With float weights."""
    inputs: tuple[InputPort, ...]
    outputs: tuple[OutputPort, ...]
    gop: float
    """Twice the multiply-accumulates of the ONNX model as given, in billions."""
    host_ops: tuple[str, ...] = ()
    metadata: dict[str, str] = field(default_factory=dict)

"""Where each value of a program's inputs and outputs lies in the ONNX value that it belongs to."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from accelc.compiler.deployment.arena import Unsupported
from accelc.compiler.frontend.model import InputPort, OutputPort
from accelc.golden.graph import Array, Shape

PADDING = -1


class Places(NamedTuple):
    """A value's index is the sum of its channel's, row's and column's."""

    channels: Array
    rows: Array
    columns: Array
    real_columns: Array
    """Of each channel. The rest are padding."""

    @classmethod
    def nowhere(cls, shape: Shape) -> "Places":
        return cls(*(np.zeros(size, np.int32) for size in (*shape, shape.channels)))


def _indices(port: InputPort | OutputPort, shape: Shape) -> Array:
    """Found by sending numbers through the port, so that it alone defines the layout."""
    own = np.arange(math.prod(port.shape), dtype=np.int32)
    if isinstance(port, InputPort):
        return replace(port, bounds=None).to_tensor((own - PADDING).reshape(port.shape)) + PADDING
    indices = np.full(math.prod(shape), PADDING, np.int32)
    indices[port.from_tensor(np.arange(len(indices), dtype=np.int32).reshape(shape)).ravel()] = own
    if np.count_nonzero(indices != PADDING) != len(own):
        raise Unsupported("it repeats values")
    return indices.reshape(shape)


def find_places(port: InputPort | OutputPort, shape: Shape) -> Places:
    indices = _indices(port, shape)
    real_columns = np.count_nonzero(indices[:, 0] != PADDING, axis=1)
    fullest = indices[real_columns.argmax()]
    rows, columns = fullest[:, 0] - fullest[0, 0], fullest[0] - fullest[0, 0]
    real = np.arange(shape.width) < real_columns[:, None, None]
    if not np.array_equal(np.where(real, indices[:, :1, :1] + rows[:, None] + columns, PADDING), indices):
        raise Unsupported("its channels, rows and columns do not each take even steps")
    return Places(indices[:, 0, 0], rows, columns, real_columns)

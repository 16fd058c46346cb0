"""What the frontend accepts. A limit's text is both its error message and its entry in the operator table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from accelc.errors import InputError
from accelc.golden.graph import Array
from accelc.hw.isa.common import SIZE_BITS, STEP_BITS

FIRST_OPSET = 7
MAX_FILE_BYTES = 256 << 20
"""The model and its external data together."""
MAX_NODES = 20_000
MAX_PROGRAMS = 64
MAX_VALUES = 1 << 26
"""In one tensor."""
MAX_CONSTANT_BYTES = 512 << 20
"""In all constants that are computed from others."""
MAX_SMALL_VALUES = 1024
"""In a tensor that may become a vector: that takes a weight for each pair of values."""
MAX_SIDE = (1 << SIZE_BITS) - 1
"""Rows or columns of a map."""
MAX_STEP = (1 << STEP_BITS) - 1
"""A stride, or a factor of upsampling."""
MAX_PATCHES = 16_384
"""Evenly spaced boxes in one Gather."""
MAX_TAIL_SHARE = 0.01
"""Of the multiply-accumulates, so that a small convolution that decodes boxes needs no program of its own."""


class Unsupported(Exception):
    """A node cannot run on the accelerator. It may still run on the CPU."""


@dataclass(frozen=True)
class Limit:
    text: str

    def refusal(self) -> Unsupported:
        return Unsupported(self.text)

    def require(self, holds: object) -> None:
        if not holds:
            raise self.refusal()


STATIC_SHAPES = Limit("shapes must be known when the model is compiled, and not empty")
FLOAT_ARITHMETIC = Limit("arithmetic must be on floats")
CONSTANT_PARAMETERS = Limit("weights, bounds, axes, indices and sizes must be constants")
DENSE_WEIGHTS = Limit(f"a layer must need at most {MAX_VALUES:,} weights, zeros included")
REARRANGEMENT = Limit(
    f"each step of a rearrangement must fit {MAX_SIDE:,} rows and columns, "
    f"and read at most {MAX_PATCHES:,} evenly spaced boxes"
)
FINITE_CONSTANT = Limit("a constant that differs between pixels must be finite, unless it masks a softmax")
AFTER_LAST_LAYER = Limit("after the last layer, the CPU runs what 16 bits would hold poorly")
GENERAL_LIMITS = (
    STATIC_SHAPES,
    FLOAT_ARITHMETIC,
    CONSTANT_PARAMETERS,
    FINITE_CONSTANT,
    DENSE_WEIGHTS,
    REARRANGEMENT,
    AFTER_LAST_LAYER,
)


def check_size(what: str, shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_VALUES:
        raise InputError(
            f"{what} has shape {list(shape)}, more than the limit of {MAX_VALUES:,} values in a tensor: "
            "use a smaller input or model"
        )


def zero_weights(*shape: int) -> Array:
    DENSE_WEIGHTS.require(math.prod(shape) <= MAX_VALUES)
    return np.zeros(shape, np.float32)

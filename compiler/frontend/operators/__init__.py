"""Converters from ONNX operators to graph operations. Importing this package fills the registry."""

from accelc.compiler.frontend.operators import (
    activation,
    arithmetic,
    concatenation,
    convolution,
    matrix,
    pooling,
    rearrangement,
    resize,
    warp,
)
from accelc.compiler.frontend.registry import OPERATORS

__all__ = [
    "OPERATORS",
    "activation",
    "arithmetic",
    "concatenation",
    "convolution",
    "matrix",
    "pooling",
    "rearrangement",
    "resize",
    "warp",
]

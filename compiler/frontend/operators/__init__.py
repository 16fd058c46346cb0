"""Converters from ONNX operators to graph operations. Importing this package fills the registry."""

from accelc.compiler.frontend.operators import (
    activation,
    arithmetic,
    attention,
    concatenation,
    convolution,
    einsum,
    matrix,
    normalization,
    pooling,
    powers,
    rearrangement,
    reduction,
    resize,
    warp,
)
from accelc.compiler.frontend.registry import OPERATORS

__all__ = [
    "OPERATORS",
    "activation",
    "arithmetic",
    "attention",
    "concatenation",
    "convolution",
    "einsum",
    "matrix",
    "normalization",
    "pooling",
    "powers",
    "rearrangement",
    "reduction",
    "resize",
    "warp",
]

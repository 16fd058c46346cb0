"""Bounds that a tensor keeps for every input."""

import math
from collections.abc import Mapping

from accelc.golden.graph import Constant, Layer, MaxPool, Op

Range = tuple[float, float]
ANYTHING = (-math.inf, math.inf)
FIXED_RANGES = {"sigmoid": (0.0, 1.0), "hard_sigmoid": (0.0, 1.0), "tanh": (-1.0, 1.0)}


def output_range(op: Op, ranges: Mapping[str, Range]) -> Range:
    """`ranges` has those of the operations before this one."""
    if isinstance(op, Layer):
        name, parameters = op.activation
        if name == "clip":
            return parameters[0], parameters[1]
        if name != "identity" or not isinstance(op, MaxPool) or op.bias.any():
            return FIXED_RANGES.get(name, ANYTHING)
    if isinstance(op, Constant):
        return float(op.values.min()), float(op.values.max())
    lows, highs = zip(*(ranges.get(name, ANYTHING) for name in op.sources), strict=True)
    return min(lows), max(highs)

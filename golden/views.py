"""The operations that only rearrange values."""

from collections.abc import Sequence

import numpy as np

from accelc.golden.graph import Array, Concat, Op, Slice, Upsample


def select_channels(op: Op, sources: Sequence[Array]) -> Array:
    """What a view does along the first axis, to tensors or to anything else that is kept by channel."""
    match op:
        case Concat():
            return np.concatenate(sources)
        case Slice():
            return sources[0][op.start : op.start + op.shape.channels]
        case Upsample():
            return sources[0]
    raise TypeError(f"{type(op).__name__} is not a view")


def evaluate_view(op: Op, sources: Sequence[Array]) -> Array:
    values = select_channels(op, sources)
    if isinstance(op, Upsample):
        _, height, width = values.shape
        return values.repeat(op.shape.width // width, axis=2).repeat(op.shape.height // height, axis=1)
    return values

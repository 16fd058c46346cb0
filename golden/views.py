"""The operations that only hold or rearrange values."""

from collections.abc import Sequence

import numpy as np

from accelc.golden.graph import Array, Concat, Constant, Gather, Op, Slice, Transpose, Upsample
from accelc.golden.widths import BLOCK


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


def _as_words(tensor: Array) -> Array:
    """[words, lanes], in the order that a Gather counts them."""
    padded = np.pad(tensor, ((0, -len(tensor) % BLOCK), (0, 0), (0, 0)))
    return padded.reshape(len(padded) // BLOCK, BLOCK, -1).transpose(0, 2, 1).reshape(-1, BLOCK)


def evaluate_view(op: Op, sources: Sequence[Array]) -> Array:
    """Any operation but a Layer."""
    match op:
        case Constant():
            return op.values
        case Transpose():
            return np.ascontiguousarray(sources[0].transpose(2, 1, 0))
        case Gather():
            picked = np.concatenate([_as_words(source) for source in sources])[op.words]
            return picked.transpose(0, 3, 1, 2).reshape(-1, *op.shape[1:])[: op.shape.channels]
    values = select_channels(op, sources)
    if isinstance(op, Upsample):
        _, height, width = values.shape
        return values.repeat(op.shape.width // width, axis=2).repeat(op.shape.height // height, axis=1)
    return values

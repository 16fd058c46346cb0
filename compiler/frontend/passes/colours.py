"""Joins the arithmetic that a model does on an image one colour at a time."""

from typing import NamedTuple

import numpy as np

from accelc.compiler.frontend.builder import IDENTITY, ONE_TAP
from accelc.compiler.frontend.model import PAIRED_CHANNELS, ImportedModel
from accelc.compiler.frontend.passes.editing import Editor
from accelc.golden.graph import Add, Array, Concat, Conv, Depthwise, Op, Slice


class Mixture(NamedTuple):
    """Each pixel is `matrix` times that pixel of `origin`, with a 1 appended."""

    origin: str
    matrix: Array


def merge_colours(model: ImportedModel) -> ImportedModel:
    """Needs nothing. Leaves one layer where channels of an image were split, scaled and joined again.

    Each channel would otherwise take a whole block, in every layer up to the first convolution.
    """
    editor = Editor(model)
    mixtures = {
        name: Mixture(name, np.eye(shape.channels, shape.channels + 1))
        for name, shape in editor.inputs.items()
        if shape.channels <= PAIRED_CHANNELS
    }
    for op in editor:
        parts = [mixtures[name] for name in op.sources if name in mixtures]
        if len(parts) < len(op.sources) or len({part.origin for part in parts}) != 1:
            continue
        origin = parts[0].origin
        if op.shape.channels > PAIRED_CHANNELS or op.shape[1:] != editor.shape(origin)[1:]:
            continue
        matrix = matrix_of(op, [part.matrix for part in parts])
        if matrix is None:
            continue
        mixtures[op.name] = Mixture(origin, matrix)
        if len(parts) > 1:
            weights, bias = matrix[:, :-1, None, None].astype(np.float32), matrix[:, -1].astype(np.float32)
            editor.put(Conv(name=op.name, sources=(origin,), shape=op.shape, weights=weights, bias=bias))
    return editor.finish()


def matrix_of(op: Op, sources: list[Array]) -> Array | None:
    if isinstance(op, Concat):
        return np.concatenate(sources)
    if isinstance(op, Slice):
        return sources[0][op.start : op.start + op.shape.channels]
    if not isinstance(op, Conv | Depthwise | Add) or op.activation != IDENTITY:
        return None
    if isinstance(op, Add):
        matrix = op.weights[:, :1] * sources[0] + op.weights[:, 1:] * sources[1]
    elif op.window != ONE_TAP:
        return None
    else:
        matrix = op.weights[..., 0, 0] @ sources[0] if isinstance(op, Conv) else op.weights[:, 0] * sources[0]
    matrix[:, -1] += op.bias
    return np.asarray(matrix)

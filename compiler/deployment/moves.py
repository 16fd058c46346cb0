"""ONNX operators that only rearrange values, as views and copies."""

import math
from dataclasses import replace
from itertools import accumulate

import numpy as np
import onnx

from accelc.compiler.deployment.arena import Unsupported, View
from accelc.compiler.deployment.nodes import Node, Rule

MOST_GATHERED = 4096
"""Each index takes a step."""


def _reshape(node: Node) -> View:
    x, keeps_zero = node.view(), node.attribute("allowzero", 0)
    wanted = enumerate(node.setting(1, "shape"))
    sizes = [x.shape[axis] if size == 0 and not keeps_zero else size for axis, size in wanted]
    rest = max(math.prod(size for size in sizes if size != -1), 1)
    return node.arena.reshaped(x, [x.size // rest if size == -1 else size for size in sizes])


def _flatten(node: Node) -> View:
    x, axis = node.view(), node.attribute("axis", 1)
    return node.arena.reshaped(x, [math.prod(x.shape[:axis]), math.prod(x.shape[axis:])])


def _squeeze(node: Node) -> View:
    x = node.view()
    axes = [axis % x.rank for axis in node.setting(1, "axes") or range(x.rank)]
    return x.transposed([axis for axis, size in enumerate(x.shape) if size != 1 or axis not in axes])


def _unsqueeze(node: Node) -> View:
    x, axes = node.view(), np.ravel(node.setting(1, "axes"))
    for axis in sorted(axes % (x.rank + len(axes))):
        x = x.with_new_axis(axis)
    return x


def _transpose(node: Node) -> View:
    x = node.view()
    return x.transposed(node.attribute("perm") or range(x.rank)[::-1])


def _expand(node: Node) -> View:
    x = node.view()
    return x.broadcast(np.broadcast_shapes(x.shape, tuple(node.setting(1, "shape"))))


def _slice(node: Node) -> View:
    x, starts, ends = node.view(), node.setting(1, "starts"), node.setting(2, "ends")
    axes, steps = node.setting(3, "axes", range(len(starts))), node.setting(4, "steps", [1] * len(starts))
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # ONNX moves a start before the axis to its first place, where Python would leave nothing.
        x = x.sliced(axis, slice(max(start, -x.shape[axis]), end, step))
    return x


def _split(node: Node) -> list[View]:
    x, axis = node.view(), node.attribute("axis", 0)
    count = node.attribute("num_outputs", node.output_count)
    sizes = node.setting(1, "split") or [-(-x.shape[axis] // count)] * count
    return [
        x.sliced(axis, slice(end - size, end)) for size, end in zip(sizes, accumulate(sizes), strict=True)
    ]


def _joined(node: Node, parts: list[View], axis: int) -> View:
    shape = list(parts[0].shape)
    ends = list(accumulate(part.shape[axis] for part in parts))
    shape[axis] = ends[-1]
    result = node.arena.allocate(shape, parts[0].dtype)
    for part, end in zip(parts, ends, strict=True):
        node.arena.copy(result.sliced(axis, slice(end - part.shape[axis], end)), part)
    return result


def _gather(node: Node) -> View:
    x, indices = node.view(), np.array(node.setting(1, "indices"))
    axis = node.attribute("axis", 0) % x.rank
    if not 0 < indices.size <= MOST_GATHERED:
        raise Unsupported(f"it has {indices.size:,} indices, outside 1..{MOST_GATHERED:,}")
    parts = [x.sliced(axis, slice(index, index + 1)) for index in (indices.ravel() % x.shape[axis]).tolist()]
    shape = [*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]]
    return node.arena.reshaped(_joined(node, parts, axis), shape)


def _cast(node: Node) -> View:
    x, dtype = node.view(), onnx.helper.tensor_dtype_to_np_dtype(node.attribute("to"))
    node.attribute("saturate")  # Only of 8-bit floats.
    widens = np.dtype(x.dtype).kind in "iu" and dtype.name in ("int32", "int64")
    if dtype.name not in ("float32", x.dtype) and not widens:
        raise Unsupported(f"it converts {x.dtype} to {dtype.name}")
    return replace(x, dtype=dtype.name)


MOVES: dict[str, Rule] = {
    "Cast": _cast,
    "Concat": lambda node: _joined(node, node.views(), node.attribute("axis", 1)),
    "Expand": _expand,
    "Flatten": _flatten,
    "Gather": _gather,
    "Identity": Node.view,
    "Reshape": _reshape,
    "Slice": _slice,
    "Split": _split,
    "Squeeze": _squeeze,
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
}

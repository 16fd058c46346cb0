"""The mode that runs each layer, and the counts of its loops."""

from collections.abc import Sequence

from accelc.golden.graph import Add, Depthwise, Layer, MaxPool, Multiply, Reduce, Shape, Warp
from accelc.hw.isa.vector import Geometry, Mode
from accelc.hw.layout import blocks_of


def halves(count: int) -> int:
    return (count + 1) // 2


def job_count(geometry: Geometry, blocks: int) -> int:
    """Outside Winograd mode."""
    return -(-blocks // geometry.job_blocks)


def weight_count(op: Layer) -> int:
    if isinstance(op, Depthwise):
        return int(op.weights.shape[1] * op.weights.shape[2])
    return 2 if isinstance(op, Add) else 0


def mode_of(
    geometry: Geometry, op: Layer, winograd: bool, source_shapes: Sequence[Shape]
) -> tuple[Mode, int, int]:
    """The mode, and the counts of the two kernel loops."""
    match op:
        case Depthwise() if winograd:
            return Mode.WINOGRAD, 2, 2
        case Depthwise():
            mode = Mode.SUM if weight_count(op) == 1 else Mode.FILTER
            return mode, op.window.rows.kernel, op.window.columns.kernel
        case MaxPool():
            return Mode.MAXIMUM, op.window.rows.kernel, op.window.columns.kernel
        case Add():
            return Mode.ADD, 1, 2
        case Multiply():
            gate = source_shapes[1][1:] == (1, 1) and op.shape[1:] != (1, 1)
            return Mode.GATE if gate else Mode.MULTIPLY, 1, 2
        case Reduce():
            steps = job_count(geometry, blocks_of(source_shapes[0].channels))
            return Mode.MAXIMUM if op.kind == "max" else Mode.SUM, 1, steps
        case Warp():
            return Mode.WARP, 2, 2
    raise TypeError(f"the vector unit cannot run {type(op).__name__}")

"""How much the vector unit's reads slow the array's, which give way when both want one bank."""

from collections.abc import Sequence
from functools import cache
from itertools import product

from accelc.compiler.schedule.kernels import Kernel
from accelc.compiler.schedule.tasks import Compute
from accelc.golden.graph import Add, Multiply, Reduce, Warp, Window
from accelc.golden.widths import BLOCK
from accelc.hw.isa.vector import Geometry

TRIED_CYCLES = 96
YIELDING_LOSS = 0.4
"""Over the count of banks: what the array loses to a mode that has cycles to spare, and waits for it."""


@cache
def _share(banks: int, taps: tuple[int, ...], step: int, partner: int, stride: int) -> float:
    """Follows both feeders past reads at `taps`, and `partner` after them, that move on by `step`."""
    taken = [pixel * step + tap for pixel in range(-(-TRIED_CYCLES // len(taps))) for tap in taps]
    moves = 0
    for start in range(banks):
        first, second = start, 3 * start + 1
        for read in taken:
            busy = [read % banks, (read + partner) % banks, first % banks]
            first += stride * (busy[2] not in busy[:2])
            # The second feeder gives way to the first too, so it sets the pace.
            if second % banks not in busy:
                second, moves = second + stride, moves + 1
    return moves / (banks * len(taken))


def share_in_map(kernel: Kernel) -> float:
    """Of a layer's taps. Those in the padding read nothing."""
    share = 1.0
    for axis, size in zip(kernel.windows[0], kernel.source_shapes[0][1:], strict=True):
        pad = min(max(axis.pad, 0) // axis.dilation, axis.kernel // 2)
        share *= max(1 - pad * (pad + 1) * axis.dilation / (axis.kernel * size), 1 / axis.kernel)
    return share


def array_share(task: Compute, stride: int) -> float:
    """The share of cycles in which the array can read, at this stride, while the vector unit runs `task`."""
    kernel, source = task.kernel, task.sources[0]
    op, banks, geometry = kernel.op, kernel.architecture.scratchpad_banks, Geometry.of(kernel.architecture)
    blocks = min(geometry.job_blocks, len(source.blocks if isinstance(op, Reduce) else task.tile.blocks))
    partner, step = source.block_step * (blocks - 1), 1
    patterns: list[Sequence[int]]
    if isinstance(op, Reduce):
        patterns = [range(0, len(source.blocks) * source.block_step, blocks * source.block_step)]
    elif isinstance(op, Add | Multiply):
        # The two buffers lie at any distance, which changes from row to row.
        is_gate = isinstance(op, Multiply) and kernel.source_shapes[1][1:] == (1, 1)
        patterns = [range(1)] if is_gate else [range(0, 2 * apart, apart) for apart in range(1, banks + 1)]
    else:
        down, across = kernel.windows[0]
        if isinstance(op, Warp):
            down, across = Window(down._replace(kernel=2, stride=1), across._replace(kernel=2, stride=1))
        places = product(range(min(down.kernel, BLOCK)), range(min(across.kernel, TRIED_CYCLES)))
        patterns = [[y * down.dilation * source.row_step + x * across.dilation for y, x in places]]
        step = across.stride
    if kernel.winograd or len(patterns[0]) < blocks * geometry.word_beats:
        return 1 - YIELDING_LOSS / banks
    shares = [
        _share(banks, tuple(tap % banks for tap in taps), step % banks, partner % banks, stride % banks)
        for taps in patterns
    ]
    return 1 - (1 - sum(shares) / len(shares)) * share_in_map(kernel)

"""The vector unit's cycles. tests/hw/test_vector_engine.py holds every figure here to the RTL."""

from collections.abc import Sequence

from accelc.compiler.schedule.vector_kernels.modes import halves, job_count, mode_of, weight_count
from accelc.golden.graph import Layer, Reduce, Shape, Warp
from accelc.golden.widths import BLOCK
from accelc.hw.architecture import Architecture
from accelc.hw.isa.common import queue_words
from accelc.hw.isa.vector import CHANNEL_PAIRS, SLOT_WEIGHTS, VECTOR, Geometry, Mode
from accelc.hw.layout import blocks_of

LATENCY = 35
"""Cycles from the end of an instruction's occupancy until it retires. `latency` gives each mode's own."""
WINOGRAD_LATENCY = 64
DRAIN_CYCLES = 16
"""What a job that runs alone waits for the one before."""
WARP_START_CYCLES = 19
MODE_CHANGE_CYCLES = 28
"""The mean loss at each change between Winograd and any other mode."""

TILE_CYCLES = BLOCK
COLUMN_PAIR_STEPS = 4
CLAIM_CYCLES = 2
"""The gap between two jobs' parameters."""
FETCH_CYCLES = queue_words(VECTOR) + 1


def _reads(geometry: Geometry, op: Layer, source_shapes: Sequence[Shape]) -> tuple[int, int]:
    """The cycles of reads for each pixel of a job, and those that the job takes once."""
    mode, kernel_rows, kernel_columns = mode_of(geometry, op, False, source_shapes)
    gate = mode == Mode.GATE
    return kernel_rows * kernel_columns - gate, CHANNEL_PAIRS + weight_count(op) + gate


def _jobs_cycles(geometry: Geometry, blocks: int, pixels: int, reads: int) -> int:
    """Each job waits for the output stage or for its `reads`, whichever is slower."""
    full, short = divmod(blocks, geometry.job_blocks)
    return full * max(reads, pixels * geometry.step_beats) + short * max(reads, pixels * geometry.word_beats)


def compute_bound(
    architecture: Architecture, op: Layer, winograd: bool, *, source_shapes: Sequence[Shape]
) -> int:
    channels, height, width = op.shape
    geometry, blocks = Geometry.of(architecture), blocks_of(channels)
    if winograd:
        return blocks * halves(height) * halves(width) * TILE_CYCLES
    taps, _ = _reads(geometry, op, source_shapes)
    if isinstance(op, Reduce):
        return height * width * max(taps, geometry.step_beats)
    return height * width * _jobs_cycles(geometry, blocks, 1, taps)


def instruction_cycles(
    architecture: Architecture,
    op: Layer,
    winograd: bool,
    rows: int,
    blocks: int,
    columns: int,
    bands: int = 1,
    *,
    source_shapes: Sequence[Shape],
) -> int:
    """One instruction's share of a run of such instructions.

    For a warp this is the mean over its `bands`, and over the places where such a tile can start.
    """
    if winograd:
        rows, columns = halves(rows), halves(columns)
        reads = rows * (columns + 1) * COLUMN_PAIR_STEPS + 2 * BLOCK
        return blocks * max(rows * columns * TILE_CYCLES, reads)
    geometry, pixels = Geometry.of(architecture), rows * columns
    taps, once = _reads(geometry, op, source_shapes)
    reads = pixels * taps + once
    if isinstance(op, Warp):
        # A pixel of another band takes one cycle, and so does each row and column ahead of the tile.
        job = (reads + (bands - 1) * (pixels + rows)) // bands
        seek = (op.shape.height - rows + op.shape.width - columns) // 2
        return DRAIN_CYCLES + WARP_START_CYCLES + seek + job_count(geometry, blocks) * job
    if isinstance(op, Reduce):
        last_pixel = geometry.reduction_lag + geometry.word_beats
        return max(reads, (pixels - 1) * geometry.step_beats + last_pixel, FETCH_CYCLES)
    reads = max(reads, CHANNEL_PAIRS + weight_count(op) + CLAIM_CYCLES)
    if weight_count(op) > SLOT_WEIGHTS:
        reads += DRAIN_CYCLES
    return max(_jobs_cycles(geometry, blocks, pixels, reads), FETCH_CYCLES)


def latency(architecture: Architecture, op: Layer, winograd: bool) -> int:
    if winograd:
        return WINOGRAD_LATENCY
    runs_alone = isinstance(op, Warp) or weight_count(op) > SLOT_WEIGHTS
    return (
        LATENCY - DRAIN_CYCLES * runs_alone + Geometry.of(architecture).reduction_lag * isinstance(op, Reduce)
    )

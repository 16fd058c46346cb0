"""Lowers Depthwise, MaxPool, Add, Multiply and Warp to the vector unit, and says how long they take.

`winograd` is for a Depthwise whose window suits it. Only `parameter_bytes` and `instruction` need a quantized
layer.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from accelc.compiler.schedule.buffers import Box, Buffer
from accelc.compiler.schedule.stage_parameters import activation_fields, channel_words, pack_records
from accelc.golden.graph import (
    Add,
    Array,
    Axis,
    Depthwise,
    Layer,
    MaxPool,
    Multiply,
    OutputStage,
    Shape,
    Warp,
    Window,
)
from accelc.golden.widths import BLOCK, MAX_DEPTHWISE_TAPS, POST_SHIFT_BITS
from accelc.hw.isa.common import ADDRESS_BITS, queue_words
from accelc.hw.isa.encoding import Fields
from accelc.hw.isa.vector import (
    CHANNEL_PAIRS,
    COEFFICIENT,
    COEFFICIENTS,
    LOW_WEIGHT_BITS,
    MOVES,
    MULTIPLIERS,
    POSITION_BITS,
    SLOT_WEIGHTS,
    VECTOR,
    WINOGRAD_ROWS,
    Mode,
)
from accelc.hw.layout import blocks_of

# These are measured on the RTL, and tests/hw/test_vector_engine.py holds them to it.
LATENCY = 35
"""Cycles from the end of an instruction's occupancy until it retires. `latency` gives each mode's own."""
WINOGRAD_LATENCY = 64
DRAIN_CYCLES = 16
"""What a job that runs alone waits for the one before."""
WARP_START_CYCLES = 18
MODE_CHANGE_CYCLES = 28
"""The mean loss at each change between Winograd and any other mode."""

TILE_CYCLES = BLOCK
COLUMN_PAIR_STEPS = 4
FETCH_CYCLES = queue_words(VECTOR) + 1
WINOGRAD_WORDS = 3 * BLOCK

_DOUBLE_G = np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, -2]])
"""Twice Winograd's G, with the last row negated."""


class Band(NamedTuple):
    """The source rows that a warp's buffer holds, from its base on.

    Each band starts at the last row of the one before, so where there are several, each has two rows or more.
    """

    rows: range
    first: bool
    last: bool


def _weight_count(op: Layer) -> int:
    if isinstance(op, Depthwise):
        return int(op.weights.shape[1] * op.weights.shape[2])
    return 2 if isinstance(op, Add) else 0


def _is_gate(op: Layer, source_shapes: Sequence[Shape]) -> bool:
    """Without its sources' shapes a Multiply counts as a gate, which is the commoner and the quicker."""
    return isinstance(op, Multiply) and (not source_shapes or source_shapes[1] != op.shape)


def _taps(op: Layer, source_shapes: Sequence[Shape]) -> int:
    """The cycles of reads for each pixel of a job."""
    if isinstance(op, Depthwise | MaxPool):
        return op.window.taps
    return 4 if isinstance(op, Warp) else 1 if _is_gate(op, source_shapes) else 2


def _halves(count: int) -> int:
    return (count + 1) // 2


def parameter_words(op: Layer, winograd: bool, blocks: int) -> int:
    if winograd:
        return blocks * WINOGRAD_WORDS
    return 2 * _halves(blocks) * (CHANNEL_PAIRS + _weight_count(op)) + COEFFICIENTS * isinstance(op, Warp)


def parameter_bytes(op: Layer, stage: OutputStage, winograd: bool, blocks: range) -> bytes:
    """What an instruction on exactly these blocks reads, whatever its rows and columns."""
    jobs = len(blocks) if winograd else _halves(len(blocks))

    def by_job(values: Array, padding: int = 0) -> Array:
        values = np.asarray(values[blocks.start * BLOCK : blocks.stop * BLOCK], np.int64)
        padded = np.full((jobs * (BLOCK if winograd else MULTIPLIERS), *values.shape[1:]), padding, np.int64)
        padded[: len(values)] = values
        return padded.reshape(jobs, -1, *values.shape[1:])

    # The largest shift keeps pad channels, whatever they hold, out of the count of saturations.
    post_shift = by_job(stage.post_shift, (1 << POST_SHIFT_BITS) - 1)
    parts = [channel_words(by_job(op.bias), by_job(stage.pre_shift), post_shift)]
    if winograd:
        assert isinstance(op, Depthwise)
        kernels = by_job(np.broadcast_to(op.weights, (len(op.weights), 3, 3)))
        weights = (_DOUBLE_G[list(WINOGRAD_ROWS)] @ kernels @ _DOUBLE_G.T).reshape(jobs, BLOCK, MULTIPLIERS)
        low = (weights & ((1 << LOW_WEIGHT_BITS) - 1)).astype("<u8")
        low <<= np.arange(MULTIPLIERS, dtype="<u8") * LOW_WEIGHT_BITS
        parts = [np.stack([parts[0], low.sum(axis=2)], axis=2), (weights >> LOW_WEIGHT_BITS).astype("<i2")]
    elif isinstance(op, Depthwise | Add):
        weights = op.weights[:, ::-1] if isinstance(op, Add) else op.weights.reshape(len(op.weights), -1)
        parts.append(by_job(weights).transpose(0, 2, 1).astype("<i2"))
    rows = [np.ascontiguousarray(part).reshape(jobs, -1).view(np.uint8) for part in parts]
    header = np.zeros((COEFFICIENTS * isinstance(op, Warp), 2), "<u8")
    if isinstance(op, Warp):
        header[:, 0] = pack_records(COEFFICIENT, offset=op.offsets, shift=op.shifts)
    return header.tobytes() + np.concatenate(rows, axis=1).tobytes()


def compute_bound(op: Layer, winograd: bool, *, source_shapes: Sequence[Shape] = ()) -> int:
    channels, height, width = op.shape
    blocks, taps = blocks_of(channels), _taps(op, source_shapes)
    if winograd:
        return blocks * _halves(height) * _halves(width) * TILE_CYCLES
    return height * width * (blocks // 2 * max(taps, 2) + blocks % 2 * taps)


def instruction_cycles(
    op: Layer,
    winograd: bool,
    rows: int,
    blocks: int,
    columns: int,
    bands: int = 1,
    *,
    source_shapes: Sequence[Shape] = (),
) -> int:
    """One instruction's share of a run of such instructions.

    Each job waits for the output stage or for the read ports, whichever is slower. For a warp this is the
    mean over its `bands`, and over the places where such a tile can start.
    """
    if winograd:
        rows, columns = _halves(rows), _halves(columns)
        reads = rows * (columns + 1) * COLUMN_PAIR_STEPS + 2 * BLOCK
        return blocks * max(rows * columns * TILE_CYCLES, reads)
    pixels, weights = rows * columns, _weight_count(op)
    reads = pixels * _taps(op, source_shapes) + CHANNEL_PAIRS + weights + _is_gate(op, source_shapes)
    if isinstance(op, Warp):
        # A pixel of another band takes one cycle, and so does each row and column ahead of the tile.
        job = (reads + (bands - 1) * (pixels + rows)) // bands
        seek = (op.shape.height - rows + op.shape.width - columns) // 2
        return DRAIN_CYCLES + WARP_START_CYCLES + seek + _halves(blocks) * job
    if weights > SLOT_WEIGHTS:
        reads += DRAIN_CYCLES
    return max(blocks // 2 * max(reads, 2 * pixels) + blocks % 2 * reads, FETCH_CYCLES)


def latency(op: Layer, winograd: bool) -> int:
    if winograd:
        return WINOGRAD_LATENCY
    runs_alone = isinstance(op, Warp) or _weight_count(op) > SLOT_WEIGHTS
    return LATENCY - DRAIN_CYCLES * runs_alone


def _walk(start: int, steps: Sequence[int], last: Mapping[str, int], bits: int) -> dict[str, int]:
    """The moves of start + sum(count * step), with a step for each loop from the outermost on."""
    walk, rewind = {"start": start % (1 << bits)}, 0
    for loop, step in reversed(list(zip(MOVES[1:], steps, strict=False))):
        walk[loop] = (step - rewind) % (1 << bits)
        rewind += step * last[loop]
    return walk


class _Nest(NamedTuple):
    """The loops of one instruction, and how far each moves in a tensor."""

    last: dict[str, int]
    winograd: bool

    def operand(
        self, buffer: Buffer, start: int, rows: Sequence[int], columns: Sequence[int]
    ) -> dict[str, Any]:
        steps = [row * buffer.row_step + column for row, column in zip(rows, columns, strict=True)]
        job_step = buffer.block_step * (1 if self.winograd else 2)
        return {
            "walk": _walk(start, [job_step, *steps], self.last, ADDRESS_BITS),
            "partner": buffer.row_step if self.winograd else buffer.block_step,
            "ring": buffer.ring,
        }

    def pixels(self, buffer: Buffer, tile: Box) -> dict[str, Any]:
        """An operand that has a word for each output."""
        size, lead = (2, 2) if self.winograd else (1, 0)
        start = buffer.address(tile.rows.start, tile.blocks.start, tile.columns.start - lead)
        return self.operand(buffer, start, (size, 0), (0, size))


def _reach(axis: Axis, outputs: range, size: int) -> tuple[int, int]:
    """The first position that the outputs read, and how many they read of the map from there on."""
    first = outputs.start * axis.stride - axis.pad
    stop = min(first + (len(outputs) - 1) * axis.stride + axis.extent, size)
    return first, max(stop - max(first, 0), 0)


def _window_fields(nest: _Nest, window: Window, tile: Box, source: Buffer, shape: Shape) -> dict[str, Any]:
    top, height = _reach(window.rows, tile.rows, shape.height)
    left, width = _reach(window.columns, tile.columns, shape.width)
    rows = (window.rows.stride, 0, window.rows.dilation, 0)
    columns = (0, window.columns.stride, 0, window.columns.dilation)
    if nest.winograd:
        rows, columns = (2, 0, 0, 2), (0, 2, 1, 0)
    return {
        "source": nest.operand(source, source.address(top, tile.blocks.start, left), rows, columns),
        "y": _walk(min(top, 0), (0, *rows), nest.last, POSITION_BITS),
        "x": _walk(min(left, 0), (0, *columns), nest.last, POSITION_BITS),
        "height": height,
        "width": width,
    }


def _warp_fields(
    nest: _Nest, op: Warp, tile: Box, sources: Sequence[Buffer], shape: Shape, band: Band
) -> dict[str, Any]:
    source, *theta = sources
    start = source.address(0, tile.blocks.start, 0) - band.rows.start * source.row_step
    return {
        "source": nest.operand(source, start, (0, 0, 1, 0), (0, 0, 0, 1)) | {"ring": {}},
        "second": {"walk": {"start": theta[0].address(0, 0, 0)}} if theta else {},
        "height": shape.height,
        "width": shape.width,
        "warp": {
            "clamp": op.clamp,
            "theta": bool(theta),
            "first_row": tile.rows.start,
            "first_column": tile.columns.start,
            "row_step": source.row_step,
            "first_band": band.first,
            "last_band": band.last,
            "owned_start": band.rows.start,
            "owned_stop": band.rows.stop - 1,
        },
    }


def _pair_fields(nest: _Nest, gate: bool, tile: Box, first: Buffer, second: Buffer) -> dict[str, Any]:
    start = first.address(tile.rows.start, tile.blocks.start, tile.columns.start)
    gates = nest.operand(second, second.address(0, tile.blocks.start, 0), (0, 0), (0, 0))
    return {
        "source": nest.operand(first, start, (1, 0, 0, 0), (0, 1, 0, 0)),
        "second": gates if gate else nest.pixels(second, tile),
        "height": 1,
        "width": 1,
    }


def _mode(op: Layer, winograd: bool, source_shapes: Sequence[Shape]) -> tuple[Mode, int, int]:
    """The mode, and the counts of the two kernel loops."""
    if winograd and not (isinstance(op, Depthwise) and op.window.suits_winograd):
        raise ValueError(f"{op.name} does not suit Winograd")
    if _weight_count(op) > MAX_DEPTHWISE_TAPS:
        raise ValueError(f"{op.name} has more than {MAX_DEPTHWISE_TAPS} weights a channel")
    match op:
        case Depthwise() if winograd:
            return Mode.WINOGRAD, 2, 2
        case Depthwise():
            mode = Mode.SUM if _weight_count(op) == 1 else Mode.FILTER
            return mode, op.window.rows.kernel, op.window.columns.kernel
        case MaxPool():
            return Mode.MAXIMUM, op.window.rows.kernel, op.window.columns.kernel
        case Add():
            return Mode.ADD, 1, 2
        case Multiply():
            return Mode.GATE if _is_gate(op, source_shapes) else Mode.MULTIPLY, 1, 2
        case Warp():
            return Mode.WARP, 2, 2
    raise TypeError(f"the vector unit cannot run {type(op).__name__}")


def instruction(
    op: Layer,
    stage: OutputStage,
    winograd: bool,
    tile: Box,
    sources: Sequence[Buffer],
    destination: Buffer,
    parameters: int,
    band: Band | None = None,
    *,
    source_shapes: Sequence[Shape],
) -> Fields:
    """The fields of VECTOR that compute one tile of outputs.

    `sources` and `source_shapes` follow `op.sources`. A buffer holds at least the box around what the tile
    reads of the map. A warp's holds whole rows: those of `band`, or else all. `parameters` is the address of
    `parameter_bytes` for the tile's blocks.
    """
    mode, kernel_rows, kernel_columns = _mode(op, winograd, source_shapes)
    rows, blocks, columns = map(len, tile)
    counts = (blocks, _halves(rows), _halves(columns) + 1) if winograd else (_halves(blocks), rows, columns)
    last = {
        loop: count - 1 for loop, count in zip(MOVES[1:], (*counts, kernel_rows, kernel_columns), strict=True)
    }
    nest, shape = _Nest(last, winograd), source_shapes[0]
    if isinstance(op, Depthwise | MaxPool):
        reads = _window_fields(nest, op.window, tile, sources[0], shape)
    elif isinstance(op, Warp):
        reads = _warp_fields(nest, op, tile, sources, shape, band or Band(range(shape.height), True, True))
    else:
        reads = _pair_fields(nest, mode == Mode.GATE, tile, *sources)
    return reads | {
        "mode": mode,
        "last": last,
        "short_job": not winograd and blocks % 2,
        "short_row": winograd and rows % 2,
        "short_column": winograd and columns % 2,
        "parameters": parameters,
        "weights": BLOCK if winograd else _weight_count(op),
        "destination": nest.pixels(destination, tile),
        "activation": activation_fields(stage),
    }

"""The vector instruction for one tile of a layer."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from accelc.compiler.schedule.buffers import Box, Buffer
from accelc.compiler.schedule.stage_parameters import activation_fields
from accelc.compiler.schedule.vector_kernels.modes import halves, job_count, mode_of, weight_count
from accelc.golden.graph import Axis, Depthwise, Layer, MaxPool, OutputStage, Reduce, Shape, Warp, Window
from accelc.golden.widths import BLOCK, MAX_DEPTHWISE_TAPS
from accelc.hw.architecture import Architecture
from accelc.hw.isa.common import ADDRESS_BITS
from accelc.hw.isa.encoding import Fields
from accelc.hw.isa.vector import MOVES, POSITION_BITS, Geometry
from accelc.hw.layout import blocks_of


class Band(NamedTuple):
    """The source rows that a warp's buffer holds, from its base on.

    Each band starts at the last row of the one before, so where there are several, each has two rows or more.
    """

    rows: range
    first: bool
    last: bool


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
    job_blocks: int

    def operand(
        self,
        buffer: Buffer,
        start: int,
        rows: Sequence[int],
        columns: Sequence[int],
        follows_jobs: bool = True,
    ) -> dict[str, Any]:
        steps = [row * buffer.row_step + column for row, column in zip(rows, columns, strict=True)]
        job_step = buffer.block_step * self.job_blocks * follows_jobs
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


def _pair_fields(
    nest: _Nest, op: Layer, tile: Box, sources: Sequence[Buffer], shape: Shape
) -> dict[str, Any]:
    """`shape` is the second source's. Its walk stands still along each axis that broadcasts."""
    first, second = sources
    deep, down, across = (int(size == full) for size, full in zip(shape, op.shape, strict=True))
    row, block, column = (span.start for span in tile)
    start = second.address(row * down, block * deep, column * across)
    return {
        "source": nest.operand(first, first.address(row, block, column), (1, 0, 0, 0), (0, 1, 0, 0)),
        "second": nest.operand(second, start, (down, 0), (0, across), follows_jobs=bool(deep)),
        "spreads": not deep,
        "height": 1,
        "width": 1,
    }


def _reduce_fields(nest: _Nest, op: Reduce, tile: Box, source: Buffer, channels: int) -> dict[str, Any]:
    start = source.address(tile.rows.start, 0, tile.columns.start)
    return {
        "source": nest.operand(source, start, (1, 0, 0, 0), (0, 1, 0, nest.job_blocks * source.block_step)),
        "squares": op.kind == "squares",
        "reduces": True,
        "pad_lanes": -channels % (nest.job_blocks * BLOCK),
        "short_job": blocks_of(channels) % nest.job_blocks,
        "height": 1,
        "width": 1,
    }


def _check(geometry: Geometry, op: Layer, winograd: bool) -> None:
    if winograd and not (isinstance(op, Depthwise) and op.window.suits_winograd):
        raise ValueError(f"{op.name} does not suit Winograd")
    if winograd and not geometry.winograd:
        raise ValueError(f"{op.name} needs depthwise_winograd")
    if weight_count(op) > MAX_DEPTHWISE_TAPS:
        raise ValueError(f"{op.name} has more than {MAX_DEPTHWISE_TAPS} weights a channel")


def instruction(
    architecture: Architecture,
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

    `sources` follow `op.sources`. A buffer holds at least the box around what the tile reads of the map. A
    warp's holds whole rows: those of `band`, or else all. `parameters` is the address of `parameter_bytes`
    for the tile's blocks.
    """
    geometry = Geometry.of(architecture)
    _check(geometry, op, winograd)
    mode, *kernel = mode_of(geometry, op, winograd, source_shapes)
    rows, blocks, columns = map(len, tile)
    counts = (job_count(geometry, blocks), rows, columns)
    if winograd:
        counts = (blocks, halves(rows), halves(columns) + 1)
    last = {loop: count - 1 for loop, count in zip(MOVES[1:], (*counts, *kernel), strict=True)}
    nest, shape = _Nest(last, winograd, 1 if winograd else geometry.job_blocks), source_shapes[0]
    if isinstance(op, Depthwise | MaxPool):
        reads = _window_fields(nest, op.window, tile, sources[0], shape)
    elif isinstance(op, Warp):
        reads = _warp_fields(nest, op, tile, sources, shape, band or Band(range(shape.height), True, True))
    elif isinstance(op, Reduce):
        reads = _reduce_fields(nest, op, tile, sources[0], shape.channels)
    else:
        reads = _pair_fields(nest, op, tile, sources, source_shapes[1])
    return {
        "mode": mode,
        "last": last,
        "short_job": blocks % nest.job_blocks,
        "short_row": winograd and rows % 2,
        "short_column": winograd and columns % 2,
        "parameters": parameters,
        "weights": BLOCK if winograd else weight_count(op),
        "destination": nest.pixels(destination, tile),
        "activation": activation_fields(stage),
    } | reads

"""A layer on an engine: what a part of it reads, how that splits into instructions, and what those cost."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from accelc.compiler.schedule import array_kernels, array_timing, vector_kernels
from accelc.compiler.schedule.array_timing import Work
from accelc.compiler.schedule.buffers import Box, chunked, divided
from accelc.golden.graph import Axis, Conv, Depthwise, Layer, MatMul, Reduce, Shape, Warp, Window
from accelc.golden.widths import BLOCK
from accelc.hw.architecture import Architecture
from accelc.hw.layout import blocks_of
from accelc.hw.registers import Unit

CHUNK_PRODUCTS = 384_000
"""An instruction lasts about as long as the array takes for these, and at least SHORTEST_CHUNK cycles: short
enough to hand over early, long enough to hide its fetch."""
SHORTEST_CHUNK = 1000

Area = tuple[range, range]


def reach(axis: Axis, outputs: range, size: int) -> range:
    """The positions that these outputs read. Never empty, even where they lie wholly in the padding."""
    start = min(max(outputs.start * axis.stride - axis.pad, 0), size - 1)
    stop = (outputs.stop - 1) * axis.stride - axis.pad + axis.extent
    return range(start, max(min(stop, size), start + 1))


def granule(architecture: Architecture) -> int:
    """The vector unit takes blocks in pairs and the array in groups; this many suits both."""
    return math.lcm(2, architecture.array_blocks)


class Kernel(ABC):
    unit: Unit
    engine: str

    def __init__(
        self, op: Layer, sources: Sequence[Shape], architecture: Architecture, winograd: bool
    ) -> None:
        self.op, self.source_shapes, self.architecture, self.winograd = op, sources, architecture, winograd
        self.blocks = range(blocks_of(op.shape.channels))
        self.windows = [self._window(index, shape) for index, shape in enumerate(sources)]
        self.chunk = cache(self._chunk)
        self.work = cache(self._work)
        self.works = cache(self._works)
        self.areas = cache(self._areas)
        self.needs = cache(self._needs)
        self.row_reach = cache(self._row_reach)
        self.helper: Kernel | None = None
        """The same layer on the other engine, which can take some of its blocks."""

    def _window(self, index: int, shape: Shape) -> Window:
        whole = Window(Axis(shape.height, stride=0), Axis(shape.width, stride=0))
        if isinstance(self.op, Warp):
            return whole
        if index:
            return Window(*(axis if axis.kernel == 1 else Axis() for axis in whole))
        return getattr(self.op, "window", Window())

    def source_blocks(self, index: int, blocks: range) -> range:
        channels = self.source_shapes[index].channels
        if isinstance(self.op, Reduce | MatMul) or (index and (channels == 1 or isinstance(self.op, Warp))):
            return range(blocks_of(channels))
        return blocks

    def _row_reach(self, index: int) -> tuple[list[int], list[int]]:
        """For each count of rows made: the first source row still needed, and the end of those read."""
        down, height = self.windows[index].rows, self.source_shapes[index].height
        each = [reach(down, range(row, row + 1), height) for row in range(self.op.shape.height)]
        return [rows.start for rows in each] + [height], [0] + [rows.stop for rows in each]

    def _needs(self, index: int, tile: Box) -> Box:
        shape, window = self.source_shapes[index], self.windows[index]
        return Box(
            reach(window.rows, tile.rows, shape.height),
            self.source_blocks(index, tile.blocks),
            reach(window.columns, tile.columns, shape.width),
        )

    def _areas(self, rows: range, columns: range) -> list[Area]:
        """The parts of a stripe that one instruction can take."""
        return [(rows, columns)]

    def _works(self, rows: int, blocks: range, columns: int) -> list[Work]:
        return [
            self.work(len(down), blocks, len(across))
            for down, across in self.areas(range(rows), range(columns))
        ]

    def parameter_words(self, blocks: int) -> int:
        return 0

    def _chunk(self, rows: int, columns: int) -> int:
        """Blocks for each instruction, in stripes of this size."""
        blocks, core = granule(self.architecture), self.architecture
        cycles = max(CHUNK_PRODUCTS // (core.array_inputs * core.array_outputs), SHORTEST_CHUNK)
        return blocks * -(-cycles // self.works(rows, self.blocks[:blocks], columns)[0].occupancy)

    @abstractmethod
    def _work(self, rows: int, blocks: range, columns: int) -> Work: ...

    @cached_property
    def compute_bound(self) -> int:
        return self._compute_bound()

    @abstractmethod
    def _compute_bound(self) -> int: ...


class VectorKernel(Kernel):
    unit = Unit.VECTOR

    def __init__(
        self, op: Layer, sources: Sequence[Shape], architecture: Architecture, winograd: bool
    ) -> None:
        super().__init__(op, sources, architecture, winograd)
        self.engine = "depthwise winograd" if winograd else "vector"

    def parameter_words(self, blocks: int) -> int:
        return vector_kernels.parameter_words(self.architecture, self.op, self.winograd, blocks)

    def _work(self, rows: int, blocks: range, columns: int, bands: int = 1) -> Work:
        """For a warp in `bands`, the mean over them."""
        shape = rows, len(blocks), columns
        return Work(
            vector_kernels.instruction_cycles(
                self.architecture, self.op, self.winograd, *shape, bands, source_shapes=self.source_shapes
            )
        )

    def _compute_bound(self) -> int:
        return vector_kernels.compute_bound(
            self.architecture, self.op, self.winograd, source_shapes=self.source_shapes
        )


class ArrayKernel(Kernel):
    """A Depthwise runs as a convolution whose weights are zero off the diagonal."""

    unit = Unit.ARRAY
    op: Conv | Depthwise

    def __init__(
        self, op: Conv | Depthwise, sources: Sequence[Shape], architecture: Architecture, winograd: bool
    ) -> None:
        super().__init__(op, sources, architecture, winograd)
        self.engine = "winograd" if winograd else "gemm"
        self._split = cache(self._best_split)
        self._first_input, self._input_end = list(self.blocks), [block + 1 for block in self.blocks]
        if isinstance(op, Conv):
            used = np.asarray(op.weights.any((2, 3)))
            for axis, size in enumerate(used.shape):
                used = np.logical_or.reduceat(used, np.arange(0, size, BLOCK), axis)
            # Grouped and banded convolutions read only some blocks. One that reads none still needs a pass.
            self._first_input = np.where(used.any(1), used.argmax(1), used.shape[1] - 1).tolist()
            self._input_end = np.where(used.any(1), used.shape[1] - used[:, ::-1].argmax(1), 0).tolist()

    def source_blocks(self, index: int, blocks: range) -> range:
        start = min(self._first_input[blocks.start : blocks.stop])
        return range(start, max(*self._input_end[blocks.start : blocks.stop], start + 1))

    def _areas(self, rows: range, columns: range) -> list[Area]:
        return self._divided(rows, columns, *self._split(len(rows), len(columns)))

    def _divided(self, rows: range, columns: range, down: int, across: int) -> list[Area]:
        side = 1 + self.winograd
        return [
            (part, piece) for part in divided(rows, down, side) for piece in divided(columns, across, side)
        ]

    def _best_split(self, rows: int, columns: int) -> tuple[int, int]:
        """Into how many parts, down and across, so that each fits the accumulators."""
        side = 1 + self.winograd
        most = self.architecture.winograd_tiles if self.winograd else self.architecture.accumulator_depth
        height, width = -(-rows // side), -(-columns // side)
        fewest = -(-width // most)
        splits = [
            (-(-height // (most // -(-width // across))), across)
            for across in range(fewest, min(fewest + 3 * self.winograd, width) + 1)
        ]
        group = self.blocks[: self.architecture.array_blocks]

        def cycles(split: tuple[int, int]) -> int:
            areas = self._divided(range(rows), range(columns), *split)
            return sum(self.work(len(down), group, len(across)).period for down, across in areas)

        return min(splits, key=cycles)

    def _chunk(self, rows: int, columns: int) -> int:
        chunk, group = super()._chunk(rows, columns), self.architecture.array_blocks
        if self.source_blocks(0, self.blocks[:group]) == self.source_blocks(0, self.blocks[:chunk]):
            return chunk

        def cycles(size: int) -> int:
            parts = chunked(self.blocks[:chunk], size)
            return sum(work.occupancy for blocks in parts for work in self.works(rows, blocks, columns))

        return min(chunk, group, key=cycles)

    def _work(self, rows: int, blocks: range, columns: int) -> Work:
        inputs, window = len(self.source_blocks(0, blocks)), self.op.window
        if not self.winograd:
            return array_timing.direct_work(
                self.architecture, rows * columns, inputs * window.taps, len(blocks)
            )
        joined = array_kernels.joins_rows(window, self.source_shapes[0].width, range(columns))
        _, positions = array_kernels.winograd_positions(rows, columns, joined)
        tiles = -(-rows // 2) * -(-columns // 2)
        return array_timing.winograd_work(self.architecture, tiles, positions, inputs, len(blocks))

    def _compute_bound(self) -> int:
        outputs, height, width = self.op.shape
        inputs = (
            max(end - first for first, end in zip(self._first_input, self._input_end, strict=True)) * BLOCK
        )
        products = min(max(inputs, 1), self.source_shapes[0].channels) * (
            4 if self.winograd else self.op.window.taps
        )
        return -(
            -outputs
            * height
            * width
            * products
            // (self.architecture.array_inputs * self.architecture.array_outputs)
        )


class ProductKernel(Kernel):
    """The second source is the array's weights, and stays in DDR."""

    unit, engine = Unit.ARRAY, "product"
    op: MatMul

    def __init__(self, op: MatMul, sources: Sequence[Shape], architecture: Architecture) -> None:
        super().__init__(op, sources, architecture, winograd=False)

    def _areas(self, rows: range, columns: range) -> list[Area]:
        depth = self.architecture.accumulator_depth
        height = max(depth // len(columns), 1) if self.source_shapes[1].height == 1 else 1
        return [
            (part, piece)
            for part in divided(rows, -(-len(rows) // height))
            for piece in divided(columns, -(-len(columns) // depth))
        ]

    def weights_box(self, tile: Box) -> Box:
        channels, height, width = self.source_shapes[1]
        outputs = range(width)[tile.blocks.start * BLOCK : tile.blocks.stop * BLOCK]
        return Box(tile.rows if height > 1 else range(1), range(blocks_of(channels)), outputs)

    def _work(self, rows: int, blocks: range, columns: int) -> Work:
        inputs = blocks_of(self.source_shapes[0].channels)
        return array_timing.product_work(self.architecture, rows * columns, inputs, len(blocks))

    def _compute_bound(self) -> int:
        products = math.prod(self.op.shape) * self.source_shapes[0].channels
        return -(-products // (BLOCK * self.architecture.array_outputs))

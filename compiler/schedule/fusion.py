"""Builds a group from its last layer backward: what a stage makes depends only on the stages that read it."""

from collections import Counter
from itertools import pairwise, product
from typing import NamedTuple

from accelc.compiler.schedule.bands import bands
from accelc.compiler.schedule.buffers import Box, chunked, divided, hull, shifted
from accelc.compiler.schedule.ddr import TRANSFER_WORDS, ddr_cost
from accelc.compiler.schedule.groups import Group, Overlap, Stage, Tiling, Usage
from accelc.compiler.schedule.kernels import Kernel, reach
from accelc.compiler.schedule.network import Network, Node
from accelc.compiler.schedule.vector_kernels import Band
from accelc.golden.graph import Conv, Transpose, Warp
from accelc.golden.widths import BLOCK
from accelc.hw.registers import Unit

LONG_CONVOLUTION = 150
"""Cycles for each pixel above which waiting for a convolution's last results costs too little to hide."""


class Demand(NamedTuple):
    """What a consumer needs: rows for each stripe, blocks for each slice, columns for each strip."""

    unit: Unit
    lead: int
    first_rows: list[int]
    row_ends: list[int]
    blocks: list[range]
    columns: list[range]
    whole_planes: bool = False


class GroupBuilder:
    def __init__(self, network: Network, end: int, tiling: Tiling) -> None:
        self.network, self.start, self.end, self.tiling = network, end, end, tiling
        self.sliced = network.blocks(network.nodes[end - 1].name)
        self.slices = chunked(self.sliced, tiling.slice_blocks)
        self.sections = len(self.slices) * tiling.strips
        self.stages: list[Stage] = []
        self.usage = Usage()
        self.demands: dict[str, list[Demand]] = {}
        self.loads: dict[str, tuple[Stage, Usage]] = {}

    def extend(self) -> bool:
        """Adds the layer before the first, unless it cannot join or no longer group can fit."""
        network = self.network
        if self.start == 0:
            return False
        node = network.nodes[self.start - 1]
        stored = network.last_use.get(node.name, self.end) >= self.end
        if network.gathered_at.get(node.name, self.end) < self.end or (
            stored and not self._can_store(node.name)
        ):
            return False
        self.loads.pop(node.name, None)
        stage, usage = self._stage(node, self.demands.pop(node.name, []), stored)
        if node.kernel and sum(map(len, stage.blocks)) > len(node.kernel.blocks):
            return False
        self.start -= 1
        self.stages.append(stage)
        self.usage = self.usage.plus(usage)
        if node.kernel:
            for index, source in enumerate(node.sources):
                self.demands.setdefault(source.tensor, []).append(_demand(stage, node.kernel, index))
                self.loads.pop(source.tensor, None)
        return self.usage.words <= network.architecture.scratchpad_words

    def group(self) -> Group | None:
        """The layers so far, with a load for each tensor that they do not make, if that fits."""
        usage = self.usage
        for name, demands in self.demands.items():
            if name not in self.loads:
                self.loads[name] = self._stage(Node(name, None, ()), demands, stored=False)
            usage = usage.plus(self.loads[name][1])
        if usage.words > self.network.architecture.scratchpad_words:
            return None
        loads = sorted((stage for stage, _ in self.loads.values()), key=lambda stage: -stage.lead)
        return Group(self.start, self.end, self.tiling, (*loads, *reversed(self.stages)), usage)

    def _can_store(self, name: str) -> bool:
        strips_fit = self.tiling.strips == 1 or self.network.shapes[name].width >= 2 * self.tiling.strips
        return strips_fit and (len(self.slices) == 1 or self.network.blocks(name) == self.sliced)

    def _stage(self, node: Node, demands: list[Demand], stored: bool) -> tuple[Stage, Usage]:
        stage = self._extent(node, demands, stored)
        heights = Counter(end - start for start, end in pairwise([0, *stage.row_ends]) if end > start)
        blocks, columns = max(map(len, stage.blocks)), max(map(len, stage.columns))
        if node.kernel:
            shape = max(heights), columns, self.tiling.lent
            stage.divisions = [self.network.division(node.kernel, part, *shape) for part in stage.blocks]
            stage.parameter_words = max(division.parameter_words for division in stage.divisions)
        stage.lead = max((demand.lead + self._leads(stage, demand.unit) for demand in demands), default=0)
        self._size_ring(stage, demands, max(heights))
        # Words that are read in one cycle lie a block or a row apart, and must be in different banks.
        banks = self.network.architecture.scratchpad_banks
        stage.block_step = columns + (columns % banks == 0)
        stage.row_step = blocks * stage.block_step + (blocks * stage.block_step % banks == 0)
        return stage, self._usage(stage, heights)

    def _extent(self, node: Node, demands: list[Demand], stored: bool) -> Stage:
        (_, height, width), stripes = self.network.shapes[node.name], self.tiling.stripes
        # Each stripe makes at least its share, so that what is needed only at the end is not made at once.
        row_ends = [height * (stripe + 1) // stripes for stripe in range(stripes)]
        for demand in demands:
            row_ends = list(map(max, row_ends, demand.row_ends))
        blocks, columns = [demand.blocks for demand in demands], [demand.columns for demand in demands]
        stored_columns = divided(range(width), self.tiling.strips, 2) if stored else None
        if stored_columns:
            blocks.append(self.slices if len(self.slices) > 1 else [self.network.blocks(node.name)])
            columns.append(stored_columns)
        stage = Stage(node, row_ends, _hulls(blocks), _hulls(columns), stored_columns)
        if node.kernel and node.kernel.winograd:
            _align_to_tiles(stage, node.kernel)
        elif isinstance(node.move, Transpose):
            stage.columns = [
                range(span.start - span.start % BLOCK, span.stop + -span.stop % BLOCK)
                for span in stage.columns
            ]
        return stage

    def _leads(self, producer: Stage, consumer: Unit) -> bool:
        kernel, overlap = producer.node.kernel, self.tiling.overlap
        if kernel is None:
            return overlap >= Overlap.LOADS
        if consumer != Unit.ARRAY:
            return overlap >= Overlap.ALL and (producer.uses_array or consumer == Unit.STORE)
        _, height, width = kernel.op.shape
        is_long = kernel.unit == Unit.ARRAY and kernel.compute_bound > LONG_CONVOLUTION * height * width
        return overlap >= Overlap.ARRAY_INPUTS and not is_long

    def _size_ring(self, stage: Stage, demands: list[Demand], tallest_stripe: int) -> None:
        height = self.network.shapes[stage.node.name].height
        alike = self.sections > 1 and len({*stage.blocks}) == len({*stage.columns}) == 1
        stage.kept = alike and stage.node.kernel is None and stage.row_ends[0] == height
        readers = [(stage.lead - demand.lead, demand.first_rows) for demand in demands]
        if stage.stored_columns:
            readers.append((self._leads(stage, Unit.STORE), [0, *stage.row_ends[:-1]]))
        live = (self._live_rows(stage, height, *reader) for reader in readers)
        stage.ring_rows = height if stage.kept else max(tallest_stripe, *live)
        if any(demand.whole_planes for demand in demands):
            stage.banded = bool(self.tiling.band_rows)
            stage.ring_rows = self.tiling.band_rows or stage.ring_rows + -stage.ring_rows % height

    def _live_rows(self, stage: Stage, height: int, behind: int, first_rows: list[int]) -> int:
        """The most rows from the oldest needed to the newest made, counting on across sections."""
        stripes, oldest = self.tiling.stripes, first_rows
        for earlier in range(1, -(-behind // stripes) + 1):
            if earlier < self.sections:
                oldest = [row - earlier * height for row in first_rows] + oldest
            else:
                oldest = [(1 - self.sections) * height] * stripes + oldest
        needed = oldest[len(oldest) - stripes - behind :]
        return max(end - row for end, row in zip(stage.row_ends, needed, strict=False))

    def _bands(self, warp: Stage) -> list[Band]:
        assert warp.node.kernel
        stripes = [range(start, end) for start, end in pairwise([0, *warp.row_ends]) if end > start]
        return [band for rows in stripes for band in bands(warp.node.kernel, rows, self.tiling.band_rows)]

    def _usage(self, stage: Stage, heights: Counter[int]) -> Usage:
        kernel, (_, height, width) = stage.node.kernel, self.network.shapes[stage.node.name]
        blocks, widths = sum(map(len, stage.blocks)), Counter(map(len, stage.columns))
        array = vector = weight_words = instructions = 0
        for division, (rows, stripes), (columns, strips) in product(
            stage.divisions, heights.items(), widths.items()
        ):
            totals, count = division.totals(rows, columns), stripes * strips
            array += count * totals.array
            vector += count * totals.vector
            weight_words += count * totals.weight_words
            instructions += count * totals.instructions

        if kernel:
            loaded = stage.parameter_words * len(stage.blocks)
            if self.tiling.band_rows:
                vector = vector * len(self._bands(stage)) // heights.total()
        else:
            rows = sum(len(band.rows) for band in self._bands(self.stages[0])) if stage.banded else height
            once = self.sections if stage.kept and not stage.banded else 1
            loaded = rows * blocks * sum(map(len, stage.columns)) // once
            instructions = max(heights.total() * self.sections, loaded // TRANSFER_WORDS)
        transfers = (kernel is None) + bool(stage.stored_columns)
        stored = height * blocks * width if stage.stored_columns else 0
        runs = height * (blocks * self.tiling.strips if self.tiling.strips > 1 else len(stage.blocks))
        runs *= transfers
        if move := stage.node.move:
            tile = Box(range(max(heights)), stage.blocks[0], stage.columns[0])
            reads = [read.walk.runs for read in self.network.move_reads(move, tile)]
            runs += sum(reads) * heights.total() * self.sections
            instructions += len(reads) * heights.total() * self.sections
        return Usage(
            array,
            vector,
            loaded,
            stored,
            ddr=ddr_cost(weight_words + loaded + stored, runs) / self.network.ddr_bytes_per_cycle,
            instructions=instructions * (1 + bool(stored)),
            words=stage.ring_rows * stage.row_step + stage.parameter_slots * stage.parameter_words,
        )


def _demand(stage: Stage, kernel: Kernel, index: int) -> Demand:
    (down, across), (_, height, width) = kernel.windows[index], kernel.source_shapes[index]
    stride, pad, extent, outputs = down.stride, down.pad, down.extent, kernel.op.shape.height
    # As `reach`, for all stripes at once, and with nothing needed before the first row or after the last.
    first_rows = [
        min(max(row * stride - pad, 0), height - 1) if row < outputs else height
        for row in [0, *stage.row_ends[:-1]]
    ]
    row_ends = [row and min(max((row - 1) * stride - pad + extent, 1), height) for row in stage.row_ends]
    offset = stage.node.sources[index].offset
    return Demand(
        Unit.ARRAY if stage.uses_array else Unit.VECTOR,
        stage.lead,
        first_rows,
        row_ends,
        [shifted(kernel.source_blocks(index, blocks), offset) for blocks in stage.blocks],
        [reach(across, columns, width) for columns in stage.columns],
        whole_planes=isinstance(kernel.op, Warp) and index == 0,
    )


def _hulls(wishes: list[list[range]]) -> list[range]:
    return wishes[0] if len(wishes) == 1 else [hull(spans) for spans in zip(*wishes, strict=True)]


def _align_to_tiles(stage: Stage, kernel: Kernel) -> None:
    """Dense Winograd's tiles start at even positions. Depthwise ones start anywhere."""
    (_, height, width), dense = kernel.op.shape, isinstance(kernel.op, Conv)
    phase = 0 if dense else stage.row_ends[0] % 2
    stage.row_ends = [end and min(end + (end + phase) % 2, height) for end in stage.row_ends]
    if dense:
        stage.columns = [
            range(span.start & ~1, min(span.stop + span.stop % 2, width)) for span in stage.columns
        ]

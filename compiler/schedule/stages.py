"""Fuses consecutive layers into a group of stages, which pass their tensors through rings of rows.

A group runs in steps: for each slice of channels, for each strip of columns, for each stripe of rows. A stage
with a lead works that many steps ahead, so that the units that feed each other can run at the same time. A
group is built from its last layer backward, as what a stage makes depends only on the stages that read it.
"""

from collections import Counter
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

from accelc.compiler.schedule.buffers import chunked, divided, hull, shifted
from accelc.compiler.schedule.ddr import ddr_cost
from accelc.compiler.schedule.kernels import Kernel, reach
from accelc.compiler.schedule.network import Network, Node
from accelc.golden.graph import Warp
from accelc.hw.registers import Unit

LONG_CONVOLUTION = 150
"""Cycles for each pixel above which waiting for a convolution's last results costs too little to hide."""
TRANSFER_WORDS = 1024


class Overlap(IntEnum):
    """Which producers run a step ahead of their consumers. Each level adds to the one before, and takes memory."""

    NONE = 0
    LOADS = 1
    ARRAY_INPUTS = 2
    ALL = 3


class Tiling(NamedTuple):
    stripes: int
    slice_blocks: int
    strips: int
    overlap: Overlap
    band_rows: int = 0
    """For a lone warp whose source does not fit: each stripe is sampled from one band of it after another."""


class Demand(NamedTuple):
    """What one consumer needs of a tensor: rows for each stripe, blocks for each slice, columns for each strip."""

    unit: Unit
    lead: int
    first_rows: list[int]
    row_ends: list[int]
    blocks: list[range]
    columns: list[range]
    whole_planes: bool = False


class Usage(NamedTuple):
    """Cycles of each resource, instructions, and scratchpad words."""

    array: float = 0
    vector: float = 0
    load: float = 0
    store: float = 0
    ddr: float = 0
    instructions: int = 0
    words: int = 0

    def plus(self, other: "Usage") -> "Usage":
        return Usage._make(map(sum, zip(self, other, strict=True)))


@dataclass(eq=False, slots=True)
class Stage:
    """Computes a tensor, or, without a kernel, loads it."""

    node: Node
    lead: int
    row_ends: list[int]
    blocks: list[range]
    columns: list[range]
    stored_columns: list[range] | None
    """Strips overlap where a consumer needs a margin; each column is stored once."""
    kept: bool = False
    """Every slice and strip needs the same box, so it is loaded once."""
    banded: bool = False
    """A warp's source, loaded band by band as part of the warp's own step."""
    chunk: int = 0
    ring_rows: int = 0
    block_step: int = 0
    row_step: int = 0
    parameter_words: int = 0
    """For one slice."""

    @property
    def parameter_slots(self) -> int:
        return min(2, len(self.blocks))


class Group(NamedTuple):
    start: int
    end: int
    tiling: Tiling
    stages: tuple[Stage, ...]
    """Producers first."""
    usage: Usage

    @property
    def steps(self) -> int:
        last = self.stages[-1]
        return self.tiling.stripes * len(last.blocks) * len(last.columns)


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
        if network.gathered_at.get(node.name, self.end) < self.end:
            return False
        if stored and not self._can_store(node.name):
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
                self.demands.setdefault(source.tensor, []).append(self._demand(stage, node.kernel, index))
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

    def _lead_over(self, producer: Kernel | None, consumer: Unit) -> bool:
        if producer is None:
            return self.tiling.overlap >= Overlap.LOADS
        if consumer == Unit.ARRAY and producer.unit == Unit.ARRAY:
            long = (
                producer.compute_bound > LONG_CONVOLUTION * producer.op.shape.height * producer.op.shape.width
            )
            return self.tiling.overlap >= Overlap.ARRAY_INPUTS and not long
        if consumer == Unit.ARRAY:
            return self.tiling.overlap >= Overlap.ARRAY_INPUTS
        return self.tiling.overlap >= Overlap.ALL and consumer != producer.unit

    def _stage(self, node: Node, demands: list[Demand], stored: bool) -> tuple[Stage, Usage]:
        kernel, stripes = node.kernel, self.tiling.stripes
        _, height, width = self.network.shapes[node.name]
        lead = max((demand.lead + self._lead_over(kernel, demand.unit) for demand in demands), default=0)
        # Each stripe makes at least its share, so that a tensor needed only at the end is not made all at once.
        row_ends = [height * (stripe + 1) // stripes for stripe in range(stripes)]
        for demand in demands:
            row_ends = list(map(max, row_ends, demand.row_ends))
        blocks, columns = [demand.blocks for demand in demands], [demand.columns for demand in demands]
        stored_columns = divided(range(width), self.tiling.strips, 2) if stored else None
        if stored_columns:
            blocks.append(self.slices if len(self.slices) > 1 else [self.network.blocks(node.name)])
            columns.append(stored_columns)
        stage = Stage(node, lead, row_ends, _hulls(blocks), _hulls(columns), stored_columns)
        if kernel and kernel.winograd:
            _align_to_tiles(stage, kernel)

        if stored:
            store_lead = lead - self._lead_over(kernel, Unit.STORE)
            demands = [*demands, Demand(Unit.STORE, store_lead, [0, *stage.row_ends[:-1]], [], [], [])]
        alike = self.sections > 1 and len({*stage.blocks}) == len({*stage.columns}) == 1
        stage.kept = alike and kernel is None and stage.row_ends[0] == height
        heights = Counter(end - start for start, end in pairwise([0, *stage.row_ends]) if end > start)
        stage.ring_rows = height if stage.kept else max(self._live_rows(stage, demands, height), *heights)
        if any(demand.whole_planes for demand in demands):
            stage.ring_rows += -stage.ring_rows % height
            if self.tiling.band_rows:
                stage.banded, stage.ring_rows = True, self.tiling.band_rows
        self._lay_out(stage, max(heights))
        return stage, self._usage(stage, heights)

    def _live_rows(self, stage: Stage, demands: list[Demand], height: int) -> int:
        """The most rows between the newest made and the oldest needed, counting on from section to section."""
        most, stripes = 0, self.tiling.stripes
        for demand in demands:
            behind = stage.lead - demand.lead
            oldest = demand.first_rows
            for earlier in range(1, -(-behind // stripes) + 1):
                exists = earlier < self.sections
                before = [row - earlier * height for row in demand.first_rows] if exists else []
                oldest = (before or [(1 - self.sections) * height] * stripes) + oldest
            start = len(oldest) - stripes - behind
            most = max(most, *(end - row for end, row in zip(stage.row_ends, oldest[start:], strict=False)))
        return most

    def _lay_out(self, stage: Stage, rows: int) -> None:
        kernel, banks = stage.node.kernel, self.network.architecture.scratchpad_banks
        blocks, columns = max(map(len, stage.blocks)), max(map(len, stage.columns))
        # Words that are read in one cycle lie a block or a row apart, and must be in different banks.
        stage.block_step = columns + (columns % banks == 0)
        stage.row_step = blocks * stage.block_step + (blocks * stage.block_step % banks == 0)
        if kernel is None:
            granule = 2 * self.network.architecture.array_blocks
            stage.chunk = granule * -(-TRANSFER_WORDS // (granule * rows * columns))
            return
        stage.chunk = kernel.chunk(rows, columns)
        whole, rest = divmod(blocks, stage.chunk)
        stage.parameter_words = whole * kernel.parameter_words(stage.chunk) + (
            rest and kernel.parameter_words(rest)
        )

    def _usage(self, stage: Stage, heights: Counter[int]) -> Usage:
        kernel, (_, height, width) = stage.node.kernel, self.network.shapes[stage.node.name]
        blocks, columns = sum(map(len, stage.blocks)), sum(map(len, stage.columns))
        cycles = weight_words = instructions = 0
        if kernel:
            for (rows, stripes), (strip_width, strips) in _pairs(heights, Counter(map(len, stage.columns))):
                for part in stage.blocks:
                    totals = kernel.totals(rows, part, strip_width, stage.chunk)
                    cycles += stripes * strips * totals.cycles
                    weight_words += stripes * strips * totals.weight_words
                    instructions += stripes * strips * totals.instructions
        else:
            instructions = heights.total() * -(-blocks // stage.chunk) * len(stage.columns)

        once = self.sections if stage.kept else 1
        loaded = stage.parameter_words * len(stage.blocks) if kernel else height * blocks * columns // once
        loaded *= self.tiling.stripes * once if stage.banded else 1
        if kernel and self.tiling.band_rows:
            cycles *= len(bands(kernel.source_shapes[0].height, self.tiling.band_rows))
        stored = height * blocks * width if stage.stored_columns else 0
        runs = height * (blocks * len(stage.columns) if len(stage.columns) > 1 else -(-blocks // stage.chunk))
        cost = ddr_cost(weight_words + loaded + stored, runs * ((kernel is None) + bool(stored)))
        on_array = kernel is not None and kernel.unit == Unit.ARRAY
        return Usage(
            array=cycles * on_array,
            vector=cycles * (not on_array),
            load=loaded,
            store=stored,
            ddr=cost / self.network.ddr_bytes_per_cycle,
            instructions=instructions * (1 + bool(stored)),
            words=stage.ring_rows * stage.row_step + stage.parameter_slots * stage.parameter_words,
        )

    def _demand(self, stage: Stage, kernel: Kernel, index: int) -> Demand:
        (down, across), (_, height, width) = kernel.windows[index], kernel.source_shapes[index]
        starts, stride, pad, extent = [0, *stage.row_ends[:-1]], down.stride, down.pad, down.extent
        # As `reach`, for all stripes at once, and with nothing needed before the first row or after the last.
        first_rows = [
            min(max(row * stride - pad, 0), height - 1) if row < kernel.op.shape.height else height
            for row in starts
        ]
        row_ends = [row and min(max((row - 1) * stride - pad + extent, 1), height) for row in stage.row_ends]
        offset = stage.node.sources[index].offset
        return Demand(
            kernel.unit,
            stage.lead,
            first_rows,
            row_ends,
            [shifted(kernel.source_blocks(index, blocks), offset) for blocks in stage.blocks],
            [reach(across, columns, width) for columns in stage.columns],
            whole_planes=isinstance(kernel.op, Warp) and index == 0,
        )


def bands(height: int, rows: int) -> list[range]:
    """Each band starts at the last row of the one before, so that any two neighbouring rows share a band."""
    return [range(start, min(start + rows, height)) for start in range(0, max(height - 1, 1), rows - 1)]


def _hulls(wishes: list[list[range]]) -> list[range]:
    return wishes[0] if len(wishes) == 1 else [hull(spans) for spans in zip(*wishes, strict=True)]


def _pairs(first: Counter[int], second: Counter[int]) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    return [(one, other) for one in first.items() for other in second.items()]


def _align_to_tiles(stage: Stage, kernel: Kernel) -> None:
    """Dense Winograd's tiles start at even positions. Depthwise ones start anywhere, but come in whole pairs."""
    _, height, width = kernel.op.shape
    phase = 0 if kernel.unit == Unit.ARRAY else stage.row_ends[0] % 2
    stage.row_ends = [end and min(end + (end + phase) % 2, height) for end in stage.row_ends]
    if kernel.unit == Unit.ARRAY:
        stage.columns = [
            range(columns.start & ~1, min(columns.stop + columns.stop % 2, width))
            for columns in stage.columns
        ]

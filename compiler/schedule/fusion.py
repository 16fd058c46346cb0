"""Builds a group from its last layer backward: what a stage makes depends only on the stages that read it."""

from operator import add
from typing import NamedTuple

from accelc.compiler.schedule.buffers import chunked
from accelc.compiler.schedule.extents import Demand, Extent, Extents, Steps, Usage
from accelc.compiler.schedule.groups import Group, Overlap, Stage, Tiling
from accelc.compiler.schedule.network import Network, Node
from accelc.hw.registers import Unit

LONG_CONVOLUTION = 150
"""Cycles for each pixel above which waiting for a convolution's last results costs too little to hide."""


class Reader(NamedTuple):
    demand: Demand
    uses_array: bool
    lead: int


class GroupBuilder:
    def __init__(self, network: Network, end: int, tiling: Tiling, extents: Extents | None = None) -> None:
        self.network, self.extents, self.tiling = network, extents or Extents(), tiling
        self.start = self.end = end
        self.sliced = network.blocks(network.nodes[end - 1].name)
        self.slices = tuple(chunked(self.sliced, tiling.slice_blocks))
        self.steps = Steps(tiling.stripes, len(self.slices), tiling.strips, tiling.lent, tiling.band_rows)
        self.stages: list[Stage] = []
        self.usage = Usage()
        """Of the layers so far, without their rings and loads."""
        self.free_words = network.architecture.scratchpad_words
        self.readers: dict[str, list[Reader]] = {}
        self.loads: dict[str, Stage] = {}

    def extend(self) -> bool:
        """Adds the layer before the first, unless it cannot join or no longer group can fit."""
        network = self.network
        if self.start == 0:
            return False
        node = network.nodes[self.start - 1]
        if network.gathered_at.get(node.name, self.end) < self.end:
            return False
        stored: tuple[range, ...] = ()
        if network.last_use.get(node.name, self.end) >= self.end:
            if not self._can_store(node.name):
                return False
            stored = self.slices if len(self.slices) > 1 else (network.blocks(node.name),)
        self.loads.pop(node.name, None)
        stage = extent, lead, rows = self._stage(node, self.readers.pop(node.name, []), stored)
        if extent.repeats_blocks:
            return False
        self.start -= 1
        self.stages.append(stage)
        self.usage = Usage._make(map(add, self.usage, extent.usage))
        self.free_words -= rows * extent.row_step + extent.usage.words
        for (tensor, _), demand in zip(node.sources, extent.demands, strict=True):
            self.readers.setdefault(tensor, []).append(Reader(demand, extent.uses_array, lead))
            self.loads.pop(tensor, None)
        return self.free_words >= 0

    def group(self) -> Group | None:
        """The layers so far, with a load for each tensor that they do not make, if that fits."""
        (array, vector, load, store, weights, ddr, instructions, _), free = self.usage, self.free_words
        for name, readers in self.readers.items():
            if name not in self.loads:
                self.loads[name] = self._stage(Node(name, None, ()), readers, ())
            extent, _, rows = self.loads[name]
            usage, free = extent.usage, free - rows * extent.row_step
            load, ddr, instructions = load + usage.load, ddr + usage.ddr, instructions + usage.instructions
        if free < 0:
            return None
        words = self.network.architecture.scratchpad_words - free
        loads = sorted(self.loads.values(), key=lambda stage: -stage.lead)
        usage = Usage(array, vector, load, store, weights, ddr, instructions, words)
        return Group(self.start, self.end, self.tiling, (*loads, *reversed(self.stages)), usage)

    def _can_store(self, name: str) -> bool:
        strips_fit = self.tiling.strips == 1 or self.network.shapes[name].width >= 2 * self.tiling.strips
        return strips_fit and (len(self.slices) == 1 or self.network.blocks(name) == self.sliced)

    def _stage(self, node: Node, readers: list[Reader], stored: tuple[range, ...]) -> Stage:
        extent = self.extents.extent(
            self.network, node, self.steps, [each.demand for each in readers], stored
        )
        height, lead = self.network.shapes[node.name].height, 0
        for reader in readers:
            lead = max(lead, reader.lead + self._leads(extent, reader.uses_array))
        rows = extent.tallest_stripe
        for reader in readers:
            rows = max(rows, extent.live_rows(reader.demand, lead - reader.lead, height))
        if stored:
            ahead = self.tiling.overlap >= (Overlap.ALL if node.kernel else Overlap.LOADS)
            rows = max(rows, extent.live_rows(None, ahead, height))
        if extent.kept:
            rows = height
        if extent.whole_planes:
            rows = self.tiling.band_rows or rows + -rows % height
        return Stage(extent, lead, rows)

    def _leads(self, producer: Extent, to_array: bool) -> bool:
        kernel, overlap = producer.node.kernel, self.tiling.overlap
        if kernel is None:
            return overlap >= Overlap.LOADS
        if not to_array:
            return overlap >= Overlap.ALL and producer.uses_array
        _, height, width = kernel.op.shape
        is_long = kernel.unit == Unit.ARRAY and kernel.compute_bound > LONG_CONVOLUTION * height * width
        return overlap >= Overlap.ARRAY_INPUTS and not is_long

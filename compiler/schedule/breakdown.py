"""Where a plan's cycles go, by the cost model."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from accelc.compiler.schedule.groups import Group
from accelc.compiler.schedule.network import Network, Node
from accelc.compiler.schedule.plan import Plan
from accelc.compiler.schedule.playback import play
from accelc.compiler.schedule.search import unroll
from accelc.compiler.schedule.timeline import Entry
from accelc.golden.graph import Conv, Depthwise, MatMul
from accelc.hw.architecture import AXI_PORTS, WORD_BYTES
from accelc.hw.memory_ports import BEATS_PER_WORD
from accelc.hw.registers import Unit

BUSY_ENOUGH = 0.6
"""A group in which no resource works for this share of the time is limited by waiting."""


@dataclass(frozen=True)
class LayerCost:
    name: str
    engine: str
    group: int
    cycles: int
    """Its share of the frame. Fused layers divide their group's time by their use of its limit."""
    macs: int
    ddr_bytes: int
    limit: str
    """Its group's busiest resource: array, drain, vector, DDR or AXI ports; or latency."""


class Span(NamedTuple):
    unit: Unit
    layer: str
    start: float
    end: float


@dataclass(frozen=True)
class Breakdown:
    layers: tuple[LayerCost, ...]
    spans: tuple[Span, ...]
    scratchpad_words: tuple[int, ...]
    """For each group."""
    entries: list[Entry]

    @property
    def cycles(self) -> int:
        return sum(layer.cycles for layer in self.layers)

    @property
    def ddr_bytes(self) -> int:
        return sum(layer.ddr_bytes for layer in self.layers)


def _macs(node: Node) -> int:
    if node.kernel is None:
        return 0
    op = node.kernel.op
    if isinstance(op, Conv) or (isinstance(op, Depthwise) and op.weights[0].size > 1):
        return op.weights.size * op.shape.height * op.shape.width
    return math.prod(op.shape) * node.kernel.source_shapes[0].channels if isinstance(op, MatMul) else 0


def _use(network: Network, entries: list[Entry]) -> dict[str, float]:
    """Cycles of each resource."""
    use = {
        unit.name.lower(): float(sum(entry.cycles for entry in entries if entry.unit == unit))
        for unit in (Unit.ARRAY, Unit.DRAIN, Unit.VECTOR)
    }
    transfers = [(entry.unit, entry.walk.traffic()) for entry in entries if entry.walk]
    use["DDR"] = sum(traffic.cost for _, traffic in transfers) / network.ddr_bytes_per_cycle
    if network.architecture.axi_ports < AXI_PORTS:
        readers = (Unit.WEIGHTS, Unit.LOAD) if network.architecture.axi_ports == 1 else (Unit.WEIGHTS,)
        use["AXI ports"] = sum(
            BEATS_PER_WORD * traffic.words for unit, traffic in transfers if unit in readers
        )
    return use


def _group_costs(
    network: Network, number: int, group: Group, cycles: int, by_layer: dict[str, list[Entry]]
) -> list[LayerCost]:
    extents = [stage.extent for stage in group.own_stages]
    uses = [_use(network, by_layer[extent.node.name]) for extent in extents]
    totals = {resource: sum(use[resource] for use in uses) for resource in uses[0]}
    busiest = max(totals, key=totals.__getitem__)
    limit = busiest if totals[busiest] >= BUSY_ENOUGH * cycles else "latency"
    ends = [round(cycles * used / totals[busiest]) for used in accumulate(use[busiest] for use in uses)]
    return [
        LayerCost(
            extent.node.name,
            extent.engine,
            number,
            end - start,
            _macs(extent.node),
            sum(entry.ddr_words for entry in by_layer[extent.node.name]) * WORD_BYTES,
            limit,
        )
        for extent, (start, end) in zip(extents, pairwise([0, *ends]), strict=True)
    ]


def breakdown(plan: Plan) -> Breakdown:
    entries = unroll(plan.network, plan.groups, plan.tables.get)
    playback, by_layer = play(plan.network, entries), defaultdict(list)
    spans, ends = [], dict.fromkeys(plan.network.shapes, 0)
    for entry, (start, end) in zip(entries, playback.spans, strict=True):
        by_layer[entry.task.layer].append(entry)
        spans.append(Span(entry.unit, entry.task.layer, start, end))
        ends[entry.task.layer] = max(round(end), ends[entry.task.layer])
    layers, before = [], 0
    for number, group in enumerate(plan.groups):
        last = max(before, *(ends[stage.extent.node.name] for stage in group.own_stages))
        last = playback.cycles if group is plan.groups[-1] else last
        layers += _group_costs(plan.network, number, group, last - before, by_layer)
        before = last
    return Breakdown(tuple(layers), tuple(spans), tuple(group.usage.words for group in plan.groups), entries)

"""Where a plan's cycles go, by the cost model."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from accelc.compiler.schedule.groups import Group
from accelc.compiler.schedule.network import Network, Node
from accelc.compiler.schedule.plan import Plan
from accelc.compiler.schedule.search import replay
from accelc.compiler.schedule.timeline import Entry
from accelc.golden.graph import Conv, Depthwise, MatMul
from accelc.hw.architecture import WORD_BYTES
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
    """Its group's busiest resource: array, drain, vector or DDR; or latency."""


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
    return use | {"DDR": sum(entry.ddr_words for entry in entries) * network.cycles_per_word}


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
    entries, by_layer = replay(plan.network, plan.groups, plan.tables.get).entries or [], defaultdict(list)
    for entry in entries:
        by_layer[entry.task.layer].append(entry)
    layers, start = [], 0
    for number, group in enumerate(plan.groups):
        last = max(entry.end for stage in group.own_stages for entry in by_layer[stage.extent.node.name])
        end = plan.estimated_cycles if group is plan.groups[-1] else max(start, round(last))
        layers += _group_costs(plan.network, number, group, end - start, by_layer)
        start = end
    return Breakdown(
        tuple(layers),
        tuple(Span(entry.unit, entry.task.layer, entry.start, entry.end) for entry in entries),
        tuple(group.usage.words for group in plan.groups),
    )

"""Engines, groups and tilings for a float graph. They tell the quantizer which layers are Winograd."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from accelc.boards.board import Board
from accelc.collector import without_collection
from accelc.compiler.schedule.candidates import GroupStore
from accelc.compiler.schedule.groups import Group
from accelc.compiler.schedule.network import Engines, Kernels, Network
from accelc.compiler.schedule.playback import play
from accelc.compiler.schedule.search import search, unroll
from accelc.golden.graph import Graph, Layer
from accelc.hw.architecture import Architecture
from accelc.hw.isa.array import shortest_pass
from accelc.hw.registers import Unit

WITHOUT_TABLE = ("identity", "clip")


@dataclass(frozen=True, eq=False)
class Plan:
    network: Network
    groups: tuple[Group, ...]
    estimated_cycles: int
    tables: Mapping[str, Hashable] = field(default_factory=dict)
    """Before quantizing, layers with the same function are expected to share a table."""

    @property
    def winograd_convs(self) -> frozenset[str]:
        kernels = (node.kernel for node in self.network.nodes if node.kernel)
        return frozenset(
            kernel.op.name for kernel in kernels if kernel.winograd and kernel.unit == Unit.ARRAY
        )

    def describe(self) -> str:
        lines = [f"{self.estimated_cycles} cycles (estimated)"]
        for index, group in enumerate(self.groups):
            tiling, usage = group.tiling, group.usage
            ddr = usage.ddr / self.network.ddr_bytes_per_cycle
            lines.append(
                f"group {index}: {tiling.stripes} stripes, {tiling.strips} strips, slices of"
                f" {tiling.slice_blocks} blocks, overlap {tiling.overlap.name.lower()}; {usage.words} words;"
                f" cycles: array {usage.array:.0f}, vector {usage.vector:.0f}, DDR {ddr:.0f}"
            )
            for extent, lead, ring_rows in group.stages:
                name = extent.node.name
                engine = extent.engine if extent.node.kernel or extent.node.move else "load"
                lines.append(
                    f"  {engine} {name!r} {'x'.join(map(str, self.network.shapes[name]))}: lead {lead},"
                    f" ring of {ring_rows} rows{', stored' if extent.stored_columns else ''}"
                )
        return "\n".join(lines) + "\n"


def engine_shape(architecture: Architecture) -> tuple[int, ...]:
    """Architectures that agree in this time each kernel alike, and are planned quicker together."""
    return (
        architecture.array_inputs,
        architecture.array_outputs,
        architecture.accumulator_depth,
        architecture.scratchpad_banks,
        architecture.depthwise_lanes,
        architecture.vector_lanes,
        shortest_pass(architecture),
    )


@without_collection()
def plan_schedules(
    graph: Graph, architectures: Sequence[Architecture], board: Board, engines: Engines = "auto"
) -> list[Plan]:
    """Each is the plan that `plan_schedule` gives."""
    layers = (op for op in graph.ops if isinstance(op, Layer))
    tables = {op.name: op.activation for op in layers if op.activation.name not in WITHOUT_TABLE}
    shared: dict[tuple[int, ...], tuple[Kernels, GroupStore]] = defaultdict(lambda: ({}, GroupStore()))
    found: dict[tuple[object, ...], tuple[tuple[Group, ...], int]] = {}
    plans = {}
    for architecture in sorted(architectures, key=lambda each: -each.scratchpad_kib):
        kernels, store = shared[engine_shape(architecture)]
        network = Network(graph, architecture, board.with_architecture(architecture), engines, kernels)
        memory = architecture.scratchpad_kib, architecture.axi_ports, network.ddr_bytes_per_cycle
        problem = (*engine_shape(architecture), *memory, *network.nodes)
        if problem not in found:
            groups = search(network, store, tables.get)
            found[problem] = groups, play(network, unroll(network, groups, tables.get)).cycles
        plans[architecture] = Plan(network, *found[problem], tables)
    return [plans[architecture] for architecture in architectures]


def plan_schedule(graph: Graph, architecture: Architecture, board: Board, engines: Engines = "auto") -> Plan:
    return plan_schedules(graph, [architecture], board, engines)[0]

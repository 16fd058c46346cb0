"""Engines, groups and tilings for a float graph. They tell the quantizer which layers are Winograd."""

from dataclasses import dataclass

from accelc.boards.board import Board
from accelc.compiler.schedule.groups import Group
from accelc.compiler.schedule.network import Engines, Network
from accelc.compiler.schedule.search import search
from accelc.golden.graph import Graph, Layer
from accelc.hw.architecture import Architecture
from accelc.hw.registers import Unit

WITHOUT_TABLE = ("identity", "clip")


@dataclass(frozen=True, eq=False)
class Plan:
    network: Network
    groups: tuple[Group, ...]
    estimated_cycles: int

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
            lines.append(
                f"group {index}: {tiling.stripes} stripes, {tiling.strips} strips, slices of"
                f" {tiling.slice_blocks} blocks, overlap {tiling.overlap.name.lower()}; {usage.words} words;"
                f" cycles: array {usage.array:.0f}, vector {usage.vector:.0f}, DDR {usage.ddr:.0f}"
            )
            for stage in group.stages:
                node, shape = stage.node, "x".join(map(str, self.network.shapes[stage.node.name]))
                lines.append(
                    f"  {' + '.join(stage.engines) or 'load'} {node.name!r} {shape}: lead {stage.lead},"
                    f" ring of {stage.ring_rows} rows{', stored' if stage.stored_columns else ''}"
                )
        return "\n".join(lines) + "\n"


def plan_schedule(graph: Graph, architecture: Architecture, board: Board, engines: Engines = "auto") -> Plan:
    network = Network(graph, architecture, board, engines)
    layers = (op for op in graph.ops if isinstance(op, Layer))
    tables = {op.name: op.activation for op in layers if op.activation.name not in WITHOUT_TABLE}
    schedule = search(network, tables.get)
    return Plan(network, schedule.groups, round(schedule.timeline.end))

"""What a model would take on a board, from the scheduler's cost model and the resource model."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from accelc.boards.board import Board
from accelc.boards.resource_model import estimate_resources
from accelc.boards.resources import Resources
from accelc.compiler.explore.workload import Workload
from accelc.compiler.listings import by_program, printable, table
from accelc.compiler.schedule.breakdown import Breakdown, LayerCost, breakdown
from accelc.compiler.schedule.network import Engines
from accelc.compiler.schedule.plan import Plan, plan_schedule


@dataclass(frozen=True, eq=False)
class ProgramEstimate:
    plan: Plan
    breakdown: Breakdown


@dataclass(frozen=True, eq=False)
class Estimate:
    workload: Workload
    board: Board
    """With the architecture that was estimated."""
    programs: tuple[ProgramEstimate, ...]
    resources: Resources

    @property
    def cycles(self) -> int:
        return sum(program.breakdown.cycles for program in self.programs)

    @property
    def layers(self) -> list[LayerCost]:
        return [layer for program in self.programs for layer in program.breakdown.layers]

    @property
    def latency_ms(self) -> float:
        return self.board.milliseconds(self.cycles)

    @property
    def ddr_bytes(self) -> int:
        return sum(program.breakdown.ddr_bytes for program in self.programs)

    @property
    def cycles_by_limit(self) -> dict[str, int]:
        """The frame divided among the resources that limit its layers, from the largest share."""
        cycles: Counter[str] = Counter()
        for layer in self.layers:
            cycles[layer.limit] += layer.cycles
        return dict(cycles.most_common())

    @property
    def failures(self) -> tuple[str, ...]:
        misfit = self.board.misfit
        return () if misfit is None else (misfit,)

    @property
    def fits(self) -> bool:
        return not self.failures

    def as_json(self) -> dict[str, Any]:
        return {
            "cycles": self.cycles,
            "latency_ms": self.latency_ms,
            **asdict(self.resources),
            "fits": self.fits,
            "budget": asdict(self.board.budget),
            "model": self.workload.name,
            "board": self.board.name,
            "architecture": asdict(self.board.architecture),
            "gop": self.workload.gop,
            "programs": len(self.programs),
            "host_ops": list(self.workload.host_ops),
            "ddr_bytes": self.ddr_bytes,
            "cycles_by_limit": self.cycles_by_limit,
            "layers": [
                asdict(layer) | {"program": number}
                for number, program in enumerate(self.programs, 1)
                for layer in program.breakdown.layers
            ],
        }

    def _layer_table(self, program: ProgramEstimate) -> str:
        rows: list[list[str | float]] = [
            [
                layer.name,
                layer.engine,
                layer.group,
                layer.cycles,
                100 * layer.cycles / self.cycles,
                layer.macs,
                layer.ddr_bytes,
                layer.limit,
            ]
            for layer in program.breakdown.layers
        ]
        return table(["layer", "engine", "group", "cycles", "%", "MACs", "DDR bytes", "limit"], rows)

    def describe(self) -> str:
        board, workload, count = self.board, self.workload, len(self.programs)
        latency = f"{self.latency_ms:.2f} ms ({self.cycles:,} cycles at {board.clock_mhz} MHz)"
        latency += f", for {count} programs together" * (count > 1)
        if workload.host_ops:
            latency += f", without the CPU's time for {', '.join(workload.host_ops)}"
        shares = (f"{limit} {cycles / self.cycles:.0%}" for limit, cycles in self.cycles_by_limit.items())
        busy = self.ddr_bytes / (self.cycles * board.ddr_bytes_per_cycle)
        rows = {
            "latency": latency,
            "limited by": ", ".join(shares),
            "DDR traffic": f"{self.ddr_bytes / 1e6:.3g} MB, {busy:.0%} of what the DDR could carry meanwhile",
            "fits": "yes" if self.fits else "no",
        }
        return "\n".join(
            [
                by_program(map(self._layer_table, self.programs)).rstrip(),
                "",
                *self.resources.beside(board.budget, "estimated"),
                "",
                printable(f"Estimated for {workload.name} ({workload.gop:.3g} GOP) on {board.name}"),
                *(f"  {label:13}{text}" for label, text in rows.items()),
            ]
        )


def estimate_plans(workload: Workload, board: Board, plans: Iterable[Plan]) -> Estimate:
    programs = tuple(ProgramEstimate(plan, breakdown(plan)) for plan in plans)
    return Estimate(workload, board, programs, estimate_resources(board.architecture))


def estimate_workload(workload: Workload, board: Board, engines: Engines = "auto") -> Estimate:
    plans = (plan_schedule(graph, board.architecture, board, engines) for graph in workload.graphs)
    return estimate_plans(workload, board, plans)

"""A case is a number. It decides the architecture, the network, the plan, the memory and any upset."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from accelc.boards.board import Board, load_board
from accelc.compiler.checker import check_program, writable_bytes
from accelc.compiler.program import Program
from accelc.compiler.schedule.generate import generate_program
from accelc.compiler.schedule.plan import Plan
from accelc.core_cache import core_verilog
from accelc.errors import CheckFailed, InputError
from accelc.frames import memory_image
from accelc.golden.graph import Array, QuantizedGraph
from accelc.golden.model import evaluate
from accelc.hw.layout import unpack_tensor
from accelc.regress.networks import random_graph, random_inputs, with_stages
from accelc.regress.plans import computes_once, numbered_architecture, random_plan
from accelc.regress.upsets import UPSETS, Frame, Trial
from accelc.regress.values import pick
from accelc.sim.frame import FrameResult, Stress, simulate

BOARD = "ax7z020"
CASES_OF_AN_ARCHITECTURE = 200
"""Building a simulator takes as long as running this many."""
QUICK = (*range(104), *range(200, 252))
"""What CI runs: each upset four times on the default architecture, and twice on the smallest."""
UNDER_COCOTB = range(380, 400)
CYCLES, FEW_CYCLES = range(2500, 60_000), range(1000, 3000)
"""What the cost model may say of a case, and of one for a slow simulator."""
SLOWDOWN = 200
"""No hostile memory makes a frame this many times slower than the estimate."""


class Outcome(NamedTuple):
    values: int
    saturations: int
    cycles: int
    upset: str | None
    """Its kind, and how that frame ended."""


@dataclass(frozen=True, eq=False)
class Case:
    board: Board
    plan: Plan
    graph: QuantizedGraph
    inputs: dict[str, Array]
    program: Program
    backend: str = "rtl"
    stress: Stress = Stress()
    upset: tuple[str, Trial] | None = None

    @property
    def cycle_limit(self) -> int:
        return SLOWDOWN * self.program.estimated_cycles

    def describe(self) -> str:
        stress = replace(self.stress, upset=None)
        upset = [f"after an upset: {self.upset[0]}"] if self.upset else []
        layers = (
            f"{op.name}{tuple(op.shape)} of {', '.join(op.sources) or 'nothing'}" for op in self.graph.ops
        )
        conditions = [str(self.board.architecture), f"{self.backend}, {stress}", *upset]
        return "\n".join([*conditions, str(self.graph.inputs), *layers, self.plan.describe()])

    def run(self, *, verilog: str | None = None, **options: Any) -> Outcome:
        """Raises CheckFailed unless the program is safe and equals golden. `simulate` gets `options`."""
        check_program(self.program, self.graph, self.board.architecture)
        with tempfile.TemporaryDirectory(prefix="accelc-") as scratch:
            core = Path(scratch) / "core.v"
            core.write_text(verilog or core_verilog(self.board.architecture), encoding="utf-8")
            frame = simulate(
                core,
                memory_image(self.program, self.inputs),
                self.board,
                backend=self.backend,
                cycle_limit=self.cycle_limit,
                stress=self.stress,
                writable=writable_bytes(self.program, self.graph),
                **options,
            )
        ending = (
            f"{self.upset[0]}: {self.upset[1].judge(frame.upset)}" if self.upset and frame.upset else None
        )
        return Outcome(self._compare(frame), frame.saturations, frame.cycles, ending)

    def _compare(self, frame: FrameResult) -> int:
        golden, offsets, values = evaluate(self.graph, self.inputs), self.program.tensor_offsets, 0
        if missing := set(self.graph.outputs) - set(offsets):
            raise CheckFailed(f"the program does not store {', '.join(sorted(missing))}")
        for op in self.graph.ops:
            if op.sources and op.name in offsets:
                found, expected = (
                    unpack_tensor(frame.memory, offsets[op.name], op.shape),
                    golden.tensors[op.name],
                )
                if wrong := np.argwhere(found != expected).tolist():
                    first = tuple(wrong[0])
                    raise CheckFailed(
                        f"{op.name} has {len(wrong):,} mismatches in {found.size:,} values, first at {first}:"
                        f" {found[first]} instead of {expected[first]}"
                    )
                values += found.size
        if computes_once(self.plan) and frame.saturations != golden.saturations:
            raise CheckFailed(
                f"the core counts {frame.saturations:,} saturations, and golden {golden.saturations:,}"
            )
        return values


def case_board(number: int) -> Board:
    board = load_board(BOARD)
    return board.with_architecture(
        numbered_architecture(number // CASES_OF_AN_ARCHITECTURE, board.architecture)
    )


def random_case(rng: Generator, board: Board, cycles: range) -> Case:
    """With the fixed memory. Draws again while a network is too quick or too slow, or no tile of it fits."""
    while True:
        graph = random_graph(rng)
        try:
            plan = random_plan(rng, graph, board)
        except InputError:
            continue
        inputs = random_inputs(rng, graph)
        quantized = with_stages(rng, graph, inputs, plan.winograd_convs)
        program = generate_program(quantized, plan)
        if program.estimated_cycles in cycles:
            return Case(board, plan, quantized, inputs, program)


def numbered_case(number: int) -> Case:
    rng, cocotb = np.random.default_rng(number), number in UNDER_COCOTB
    case = random_case(rng, case_board(number), FEW_CYCLES if cocotb else CYCLES)
    stress = Stress(number)
    if rng.random() < 0.85:
        stress = Stress(number, pick(rng, (0, 0.1, 0.5)), pick(rng, (0, 20, 300)), erratic=rng.random() < 0.8)
    if cocotb:
        return replace(case, backend="cocotb", stress=replace(stress, extra_latency=0))
    stress = replace(stress, meddling=rng.random() < 0.3)
    if number % 2 == 0:
        return replace(case, stress=stress)
    name, make = list(UPSETS.items())[number // 2 % len(UPSETS)]
    memory = memory_image(case.program, random_inputs(rng, case.graph))
    trial = make(rng, Frame(case.program, memory, writable_bytes(case.program, case.graph), case.cycle_limit))
    return replace(case, stress=replace(stress, upset=trial.upset), upset=(name, trial))

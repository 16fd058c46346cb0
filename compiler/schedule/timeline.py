"""Queues each task on its unit, behind what it must wait for, and estimates quickly when it ends."""

import copy
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from accelc.compiler.schedule import vector_kernels
from accelc.compiler.schedule.array_timing import Work
from accelc.compiler.schedule.ddr import DdrLedger, MemoryWalk, box_walk, ddr_cost
from accelc.compiler.schedule.hazards import Hazards, Waits
from accelc.compiler.schedule.kernels import Kernel, ProductKernel
from accelc.compiler.schedule.network import Network
from accelc.compiler.schedule.tasks import Compute, Load, LoadParameters, Store, Task
from accelc.hw.isa.common import TABLE_ENTRIES
from accelc.hw.registers import Unit

# Cycles from the end of an instruction's work until a wait for it is released.
TRANSFER_LATENCY = 55
DRAIN_LATENCY = 42
ARRAY_START = 65
"""The first weights and operands, where the array has waited."""
SHORTEST_INSTRUCTION = 16

LOAD, WEIGHTS, ARRAY, DRAIN, VECTOR, STORE = Unit


class LoadTable(NamedTuple):
    layer: str
    unit: Unit


class Entry(NamedTuple):
    """One instruction. A task of the array has one in each of WEIGHTS, ARRAY and DRAIN.

    A product's WEIGHTS entry stands for several, which is safe since nothing waits for that unit.
    """

    unit: Unit
    task: Task | LoadTable
    waits: Waits
    cycles: int
    """What it would take alone."""
    walk: MemoryWalk | None = None
    work: Work | None = None
    pause: int = 0
    """Cycles that it loses to a change of mode."""

    @property
    def ddr_words(self) -> int:
        return self.walk.words if self.walk else 0


def vector_latency(kernel: Kernel) -> int:
    return vector_kernels.latency(kernel.architecture, kernel.op, kernel.winograd)


def array_and_drain_ends(
    work: Work, start: float, end: float, drain_ready: float
) -> tuple[float, float, float]:
    """The array's end, which a late drain delays from `end`, and the drain's start and end."""
    drain_start = max(drain_ready, start + work.drain_after)
    drain_end = max(drain_start + work.drain_cycles, end + work.drain_tail)
    end = max(end, drain_end - work.drain_slack, drain_ready + work.after_drain)
    return end, drain_start, max(drain_end, end)


class Table(NamedTuple):
    """What an engine's table holds, the LOAD that filled it, and the engine's last instruction to use it."""

    contents: Hashable = None
    load: int = 0
    last_use: int = 0


class Timeline:
    def __init__(
        self, network: Network, table_of: Callable[[str], Hashable | None], entries: list[Entry] | None = None
    ) -> None:
        """`table_of` tells which layers share an activation table, and which need none."""
        self.network, self.table_of, self.entries = network, table_of, entries
        self.hazards = Hazards.untouched(network.architecture.scratchpad_words)
        self.ledger = DdrLedger(network.ddr_bytes_per_cycle)
        self.tables = {DRAIN: Table(), VECTOR: Table()}
        self.vector_winograd = False
        self.worked = 0
        """Cycles of both engines so far."""
        self.free = [0.0] * len(Unit)
        self.retired: list[list[float]] = [[0.0] for _ in Unit]

    def branch(self) -> "Timeline":
        """A copy to try further tasks on."""
        other = copy.copy(self)
        other.hazards, other.ledger = self.hazards.copy(), self.ledger.after(self.free[LOAD])
        other.tables, other.free = dict(self.tables), list(self.free)
        other.retired = [list(times) for times in self.retired]
        return other

    @property
    def end(self) -> float:
        return max([times[-1] for times in self.retired])

    def run(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            if isinstance(task, Compute):
                self._compute(task)
            elif isinstance(task, Load):
                self._load(task)
            elif isinstance(task, Store):
                self._store(task)
            else:
                self._load_parameters(task)

    def _start(self, unit: Unit, waits: Waits, delay: int = 0) -> float:
        start, retired = self.free[unit] - delay, self.retired
        for other, count in waits.items():
            if retired[other][count] > start:
                start = retired[other][count]
        return start + delay

    def _finish(self, unit: Unit, end: float, latency: int) -> None:
        self.free[unit] = end
        self.retired[unit].append(end + latency)

    def _transfer(self, unit: Unit, task: Task | LoadTable, waits: Waits, walk: MemoryWalk) -> None:
        words, start = walk.words, self._start(unit, waits)
        cycles = max(words * self.network.port_cycles[unit], SHORTEST_INSTRUCTION)
        self._finish(unit, self._book(unit, start, words, walk.runs, cycles), TRANSFER_LATENCY)
        if self.entries is not None:
            self.entries.append(Entry(unit, task, waits, words, walk))

    def _book(self, unit: Unit, start: float, words: int, runs: int, cycles: float) -> float:
        cost = ddr_cost(words, runs)
        if self.network.architecture.axi_ports == 1 and unit is not STORE:
            # Both readers share the port, which the ledger sees as a dearer DDR.
            cost = max(cost, words * self.network.port_cycles[unit] * self.network.ddr_bytes_per_cycle)
        return self.ledger.book(start, cost, cycles)

    def _load(self, task: Load) -> None:
        waits: Waits = {}
        self.hazards.load(task.tensor, self.network.shapes[task.tensor], task.walk, waits)
        self.hazards.write(LOAD, len(self.retired[LOAD]), task.buffer, task.target, waits)
        self._transfer(LOAD, task, waits, task.walk)

    def _load_parameters(self, task: LoadParameters) -> None:
        waits: Waits = {}
        self.hazards.write(LOAD, len(self.retired[LOAD]), *task.place, waits)
        self._transfer(LOAD, task, waits, MemoryWalk(0, task.place[0].words - 1))

    def _store(self, task: Store) -> None:
        waits: Waits = {}
        number, shape = len(self.retired[STORE]), self.network.shapes[task.layer]
        self.hazards.read(STORE, number, task.buffer, task.tile, waits)
        self.hazards.store(number, task.layer, shape, task.tile)
        self._transfer(STORE, task, waits, box_walk(shape, task.tile))

    def _table_waits(self, layer: str, unit: Unit) -> Waits:
        wanted, (contents, load, last_use) = self.table_of(layer), self.tables[unit]
        if wanted is None:
            return {}
        if contents != wanted:
            load = len(self.retired[LOAD])
            self._transfer(LOAD, LoadTable(layer, unit), {unit: last_use}, MemoryWalk(0, TABLE_ENTRIES - 1))
        self.tables[unit] = Table(wanted, load, len(self.retired[unit]))
        return {LOAD: load}

    def _compute(self, task: Compute) -> None:
        layer, kernel, tile, sources, destination, parameters, _, band, bands = task
        unit, hazards = kernel.unit, self.hazards
        writer = DRAIN if unit is ARRAY else VECTOR
        write_waits = self._table_waits(layer, writer)
        waits, number = {} if unit is ARRAY else write_waits, len(self.retired[unit])
        for index, source in enumerate(sources):
            needed = kernel.needs(index, tile)
            if band and index == 0:
                needed = needed._replace(rows=range(len(band.rows)))
            hazards.read(unit, number, source, needed, waits)
        if unit is VECTOR:
            hazards.read(unit, number, *parameters, waits)
        hazards.write(writer, number, destination, tile, write_waits)
        work = kernel.work(len(tile.rows), tile.blocks, len(tile.columns), *[bands] * (bands > 1))
        self.worked += work.occupancy
        if unit is ARRAY:
            self._run_array(task, work, waits, write_waits)
        else:
            self._run_vector(task, work, waits)

    def _run_vector(self, task: Compute, work: Work, waits: Waits) -> None:
        pause = vector_kernels.MODE_CHANGE_CYCLES * (task.kernel.winograd != self.vector_winograd)
        self.vector_winograd = task.kernel.winograd
        self.free[VECTOR] += pause
        self._finish(VECTOR, self._start(VECTOR, waits) + work.cycles, vector_latency(task.kernel))
        if self.entries is not None:
            self.entries.append(Entry(VECTOR, task, waits, work.cycles, pause=pause))

    def _run_array(self, task: Compute, work: Work, waits: Waits, drain_waits: Waits) -> None:
        weight_waits: Waits = {}
        if isinstance(kernel := task.kernel, ProductKernel):
            shape = kernel.source_shapes[1]
            walk = box_walk(shape, kernel.weights_box(task.tile))
            self.hazards.load(kernel.op.sources[1], shape, walk, weight_waits)
        start, words = self._start(ARRAY, waits | weight_waits, ARRAY_START), work.weight_words
        cycles = max(work.cycles, words * self.network.port_cycles[WEIGHTS])
        end = self._book(WEIGHTS, start, words, work.weight_runs, cycles)
        end, _, drain_end = array_and_drain_ends(work, start, end, self._start(DRAIN, drain_waits))
        self._finish(ARRAY, end, 0)
        self._finish(DRAIN, drain_end, DRAIN_LATENCY)
        if self.entries is not None:
            self.entries += [
                Entry(WEIGHTS, task, weight_waits, words, _weights_walk(task, work)),
                Entry(ARRAY, task, waits, work.cycles, work=work),
                Entry(DRAIN, task, drain_waits, work.drain_cycles),
            ]


def _weights_walk(task: Compute, work: Work) -> MemoryWalk:
    """As dear as the real one. A product reads a short run of each block of its second source."""
    step = task.kernel.source_shapes[-1].width * (work.weight_runs > 1)
    return MemoryWalk(0, work.weight_words // work.weight_runs - 1, work.weight_runs - 1, step)

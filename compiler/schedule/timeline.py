"""The cost model: queues each task on its unit, behind what it must wait for, and estimates when it ends."""

import copy
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from accelc.compiler.schedule import vector_kernels
from accelc.compiler.schedule.array_kernels import Work
from accelc.compiler.schedule.ddr import DdrLedger, box_walk, ddr_cost
from accelc.compiler.schedule.hazards import Hazards, Waits
from accelc.compiler.schedule.kernels import ProductKernel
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
    start: float
    end: float
    cycles: int
    """What it would take alone."""
    ddr_words: int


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

    def _transfer(self, unit: Unit, task: Task | LoadTable, waits: Waits, words: int, runs: int) -> None:
        start = self._start(unit, waits)
        end = self.ledger.book(start, ddr_cost(words, runs), max(words, SHORTEST_INSTRUCTION))
        self._finish(unit, end, TRANSFER_LATENCY)
        if self.entries is not None:
            self.entries.append(Entry(unit, task, waits, start, end, words, words))

    def _load(self, task: Load) -> None:
        waits: Waits = {}
        self.hazards.load(task.tensor, self.network.shapes[task.tensor], task.walk, waits)
        self.hazards.write(LOAD, len(self.retired[LOAD]), task.buffer, task.target, waits)
        self._transfer(LOAD, task, waits, task.walk.words, task.walk.runs)

    def _load_parameters(self, task: LoadParameters) -> None:
        waits: Waits = {}
        self.hazards.write(LOAD, len(self.retired[LOAD]), *task.place, waits)
        self._transfer(LOAD, task, waits, task.place[0].words, 1)

    def _store(self, task: Store) -> None:
        waits: Waits = {}
        number, shape = len(self.retired[STORE]), self.network.shapes[task.layer]
        self.hazards.read(STORE, number, task.buffer, task.tile, waits)
        self.hazards.store(number, task.layer, shape, task.tile)
        walk = box_walk(shape, task.tile)
        self._transfer(STORE, task, waits, walk.words, walk.runs)

    def _table_waits(self, layer: str, unit: Unit) -> Waits:
        wanted, (contents, load, last_use) = self.table_of(layer), self.tables[unit]
        if wanted is None:
            return {}
        if contents != wanted:
            load = len(self.retired[LOAD])
            self._transfer(LOAD, LoadTable(layer, unit), {unit: last_use}, TABLE_ENTRIES, 1)
        self.tables[unit] = Table(wanted, load, len(self.retired[unit]))
        return {LOAD: load}

    def _compute(self, task: Compute) -> None:
        layer, kernel, tile, sources, destination, parameters, _, band = task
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
        work = kernel.work(len(tile.rows), tile.blocks, len(tile.columns))
        if unit is ARRAY:
            self._run_array(task, work, waits, write_waits)
        else:
            self._run_vector(task, work, waits)

    def _run_vector(self, task: Compute, work: Work, waits: Waits) -> None:
        kernel = task.kernel
        if kernel.winograd != self.vector_winograd:
            self.free[VECTOR] += vector_kernels.MODE_CHANGE_CYCLES
            self.vector_winograd = kernel.winograd
        start = self._start(VECTOR, waits)
        end = start + work.cycles
        self._finish(VECTOR, end, vector_kernels.latency(kernel.architecture, kernel.op, kernel.winograd))
        if self.entries is not None:
            self.entries.append(Entry(VECTOR, task, waits, start, end, work.cycles, 0))

    def _run_array(self, task: Compute, work: Work, waits: Waits, drain_waits: Waits) -> None:
        weight_waits: Waits = {}
        if isinstance(kernel := task.kernel, ProductKernel):
            shape = kernel.source_shapes[1]
            walk = box_walk(shape, kernel.weights_box(task.tile))
            self.hazards.load(kernel.op.sources[1], shape, walk, weight_waits)
        start = self._start(ARRAY, waits | weight_waits, ARRAY_START)
        end = self.ledger.book(start, ddr_cost(work.weight_words, work.weight_runs), work.cycles)
        drain_start = max(self._start(DRAIN, drain_waits), start + work.drain_after)
        drain_end = max(drain_start + work.drain_cycles, end + work.drain_tail)
        end = max(
            end, drain_end - work.drain_slack, drain_start + work.cycles - work.drain_after - work.drain_slack
        )
        self._finish(ARRAY, end, 0)
        self._finish(DRAIN, max(drain_end, end), DRAIN_LATENCY)
        if self.entries is not None:
            self.entries += [
                Entry(WEIGHTS, task, weight_waits, start, end, work.weight_words, work.weight_words),
                Entry(ARRAY, task, waits, start, end, work.cycles, 0),
                Entry(DRAIN, task, drain_waits, drain_start, self.free[DRAIN], work.drain_cycles, 0),
            ]

"""The cost model: queues each task on its unit, behind what it must wait for, and estimates when it ends."""

import copy
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from accelc.compiler.schedule import vector_kernels
from accelc.compiler.schedule.buffers import Box, Buffer
from accelc.compiler.schedule.ddr import DdrLedger, box_walk, ddr_cost
from accelc.compiler.schedule.hazards import Hazards, Waits, flat
from accelc.compiler.schedule.kernels import ProductKernel
from accelc.compiler.schedule.network import Network
from accelc.compiler.schedule.tasks import Compute, Load, LoadParameters, Store, Task
from accelc.hw.isa.common import TABLE_ENTRIES
from accelc.hw.registers import Unit

# Cycles from the end of an instruction's work until a wait for it is released.
TRANSFER_LATENCY = 55
DRAIN_LATENCY = 40
ARRAY_START = 65
"""The first weights and operands, where the array has waited."""
SHORTEST_INSTRUCTION = 16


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
    ddr_words: int


class Timeline:
    def __init__(self, network: Network, table_of: Callable[[str], Hashable | None]) -> None:
        """`table_of` tells which layers share an activation table, and which need none."""
        self.network, self.table_of = network, table_of
        words = network.architecture.scratchpad_words
        # Each table counts as one more word of the scratchpad.
        self.table_words = {Unit.DRAIN: flat(words, 1), Unit.VECTOR: flat(words + 1, 1)}
        self.hazards = Hazards(words + len(self.table_words))
        self.ledger = DdrLedger(network.ddr_bytes_per_cycle)
        self.tables: dict[Unit, Hashable] = {}
        self.vector_winograd = False
        self.free = [0.0] * len(Unit)
        self.retired: list[list[float]] = [[0.0] for _ in Unit]
        self.entries: list[Entry] = []

    def branch(self) -> "Timeline":
        """A copy to try further tasks on. It keeps only their entries."""
        other = copy.copy(self)
        other.hazards, other.ledger = self.hazards.copy(), self.ledger.after(self.free[Unit.LOAD])
        other.tables, other.free, other.entries = dict(self.tables), list(self.free), []
        other.retired = [list(times) for times in self.retired]
        return other

    @property
    def end(self) -> float:
        return max(times[-1] for times in self.retired)

    def run(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            if isinstance(task, Compute):
                self._compute(task)
            elif isinstance(task, Load):
                self._load(task)
            elif isinstance(task, Store):
                self._store(task)
            else:
                self._load_constants(task, task.words, *flat(task.address, task.words))

    def _number(self, unit: Unit) -> int:
        return len(self.retired[unit])

    def _start(self, unit: Unit, waits: Waits, delay: int = 0) -> float:
        ready = max((self.retired[other][count] for other, count in waits.items()), default=0.0)
        return max(self.free[unit], ready + delay)

    def _finish(self, entry: Entry, end: float, latency: int) -> None:
        self.free[entry.unit] = end
        self.retired[entry.unit].append(end + latency)
        self.entries.append(entry)

    def _transfer(self, unit: Unit, task: Task | LoadTable, waits: Waits, words: int, runs: int) -> None:
        end = self.ledger.book(
            self._start(unit, waits), ddr_cost(words, runs), max(words, SHORTEST_INSTRUCTION)
        )
        self._finish(Entry(unit, task, waits, words, words), end, TRANSFER_LATENCY)

    def _load(self, task: Load) -> None:
        waits: Waits = {}
        self.hazards.load(task.tensor, self.network.shapes[task.tensor], task.walk, waits)
        self.hazards.write(Unit.LOAD, self._number(Unit.LOAD), task.buffer, task.target, waits)
        self._transfer(Unit.LOAD, task, waits, task.walk.words, task.walk.runs)

    def _load_constants(self, task: LoadParameters | LoadTable, words: int, buffer: Buffer, box: Box) -> None:
        waits: Waits = {}
        self.hazards.write(Unit.LOAD, self._number(Unit.LOAD), buffer, box, waits)
        self._transfer(Unit.LOAD, task, waits, words, 1)

    def _store(self, task: Store) -> None:
        waits: Waits = {}
        number = self._number(Unit.STORE)
        self.hazards.read(Unit.STORE, number, task.buffer, task.tile, waits)
        self.hazards.store(number, task.layer, self.network.shapes[task.layer], task.tile)
        walk = box_walk(self.network.shapes[task.layer], task.tile)
        self._transfer(Unit.STORE, task, waits, walk.words, walk.runs)

    def _use_table(self, task: Compute, unit: Unit, waits: Waits) -> None:
        table = self.table_of(task.layer)
        if table is None:
            return
        if self.tables.get(unit) != table:
            self.tables[unit] = table
            self._load_constants(LoadTable(task.layer, unit), TABLE_ENTRIES, *self.table_words[unit])
        # Marked as a write, since the drain is no reader. Either way the next load of a table waits for it.
        self.hazards.write(unit, self._number(unit), *self.table_words[unit], waits)

    def _compute(self, task: Compute) -> None:
        kernel, tile = task.kernel, task.tile
        writer = Unit.DRAIN if kernel.unit == Unit.ARRAY else Unit.VECTOR
        waits: Waits = {}
        write_waits = {} if writer == Unit.DRAIN else waits
        self._use_table(task, writer, write_waits)
        number = self._number(kernel.unit)
        for index, source in enumerate(task.sources):
            needed = kernel.needs(index, tile)
            if task.band and index == 0:
                needed = needed._replace(rows=range(len(task.band.rows)))
            self.hazards.read(kernel.unit, number, source, needed, waits)
        if words := kernel.parameter_words(len(tile.blocks)):
            self.hazards.read(kernel.unit, number, *flat(task.parameters, words), waits)
        self.hazards.write(writer, number, task.destination, tile, write_waits)

        work = kernel.work(len(tile.rows), tile.blocks, len(tile.columns))
        if writer == Unit.VECTOR:
            self.free[writer] += vector_kernels.MODE_CHANGE_CYCLES * (kernel.winograd != self.vector_winograd)
            self.vector_winograd = kernel.winograd
            end = self._start(writer, waits) + work.cycles
            latency = vector_kernels.latency(kernel.architecture, kernel.op, kernel.winograd)
            self._finish(Entry(writer, task, waits, work.cycles, 0), end, latency)
            return
        weight_waits: Waits = {}
        if isinstance(kernel, ProductKernel):
            shape = kernel.source_shapes[1]
            self.hazards.load(
                kernel.op.sources[1], shape, box_walk(shape, kernel.weights_box(tile)), weight_waits
            )
        start = self._start(Unit.ARRAY, waits | weight_waits, ARRAY_START)
        end = self.ledger.book(start, ddr_cost(work.weight_words, work.weight_runs), work.cycles)
        drain_start = max(self._start(Unit.DRAIN, write_waits), start + work.drain_after)
        drain_end = max(drain_start + work.drain_cycles, end + work.drain_tail)
        end = max(
            end, drain_end - work.drain_slack, drain_start + work.cycles - work.drain_after - work.drain_slack
        )
        self._finish(Entry(Unit.WEIGHTS, task, weight_waits, work.weight_words, work.weight_words), end, 0)
        self._finish(Entry(Unit.ARRAY, task, waits, work.cycles, 0), end, 0)
        self._finish(
            Entry(Unit.DRAIN, task, write_waits, work.drain_cycles, 0), max(drain_end, end), DRAIN_LATENCY
        )

"""All of the core but its engines: control, queues, transfers and the scratchpad. It only connects."""

from typing import Any

from amaranth.hdl import Cat, Module, ResetInserter, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out, connect, flipped

from accelc.hw.architecture import AXI_PORTS, Architecture
from accelc.hw.isa.common import TABLE_ADDRESSES
from accelc.hw.isa.queues import LAYOUTS
from accelc.hw.memory_ports import User, port_users, ports_of
from accelc.hw.registers import ACTIVITY, Unit
from accelc.hw.rtl.axi import AXI, AXI_LITE
from accelc.hw.rtl.channels import ReadChannel, WriteChannel
from accelc.hw.rtl.control import Controller
from accelc.hw.rtl.fetch import Fetch
from accelc.hw.rtl.ports import READ_PORT, TABLE_PORT, WORD_STREAM, WRITE_PORT, unit_port
from accelc.hw.rtl.register_file import RegisterFile
from accelc.hw.rtl.scratchpad import Scratchpad
from accelc.hw.rtl.sequencer import Sequencer
from accelc.hw.rtl.shared_port import SharedPort
from accelc.hw.rtl.transfers import LoadUnit, StoreUnit, WeightsUnit

CORE_PORTS = {
    "irq": Out(1),
    "s_axi": In(AXI_LITE),
    **{f"m{port}_axi": Out(AXI) for port in range(AXI_PORTS)},
    "trace_issue": Out(len(Unit)),
    "trace_retire": Out(len(Unit)),
    "trace_activity": Out(ACTIVITY),
}

ENGINE_PORTS = {
    "idle": Out(1, init=1),  # Holds the engines in reset.
    "array": Out(unit_port(LAYOUTS[Unit.ARRAY])),
    "drain": Out(unit_port(LAYOUTS[Unit.DRAIN])),
    "vector": Out(unit_port(LAYOUTS[Unit.VECTOR])),
    "weights": Out(WORD_STREAM),
    "array_reads": In(READ_PORT).array(2),
    "vector_reads": In(READ_PORT).array(2),
    "drain_write": In(WRITE_PORT),
    "vector_write": In(WRITE_PORT),
    "drain_table": Out(TABLE_PORT),
    "vector_table": Out(TABLE_PORT),
    "saturations": In(5),
    "array_lacks": In(3),  # In the order of ACTIVITY.
}


def forward(m: Module, inner: Any, outer: Any) -> None:
    """Joins each port of `inner` to the port of `outer` that has its name, on the way out of a module."""
    for name, member in inner.signature.members.items():
        source, target = (inner, outer) if member.flow == Out else (outer, inner)
        m.d.comb += getattr(target, name).eq(getattr(source, name))


class Chassis(wiring.Component):
    def __init__(self, architecture: Architecture) -> None:
        self.architecture = architecture
        super().__init__(CORE_PORTS | ENGINE_PORTS)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.registers = registers = RegisterFile(self.architecture.identifier)
        m.submodules.controller = controller = Controller()
        connect(m, flipped(self.s_axi), registers.axi)
        connect(m, registers.frame, controller.frame)
        m.d.comb += [
            self.irq.eq(registers.irq),
            self.idle.eq(controller.idle),
            controller.saturations.eq(self.saturations),
        ]

        fetch = Fetch()
        load = LoadUnit(len(ports_of(self.architecture, "load")))
        weights = WeightsUnit(len(ports_of(self.architecture, "weights")))
        store = StoreUnit(len(ports_of(self.architecture, "store")))
        for name, part in {"fetch": fetch, "load": load, "weights": weights, "store": store}.items():
            m.submodules[name] = ResetInserter(self.idle)(part)
        movers = {Unit.LOAD: load, Unit.WEIGHTS: weights, Unit.STORE: store}
        m.d.comb += [controller.unit_faults[unit].eq(mover.fault) for unit, mover in movers.items()]
        connect(m, weights.weights, flipped(self.weights))
        tables = {Unit.DRAIN: self.drain_table, Unit.VECTOR: self.vector_table}
        for unit, table in zip(TABLE_ADDRESSES, load.tables, strict=True):
            connect(m, table, flipped(tables[unit]))

        engines = {Unit.ARRAY: self.array, Unit.DRAIN: self.drain, Unit.VECTOR: self.vector}
        units = {unit: movers[unit].unit if unit in movers else flipped(engines[unit]) for unit in Unit}
        self._connect_queues(m, controller, fetch, units)
        self._connect_scratchpad(m, load, store)
        memories: dict[User, Any] = {
            "fetch": [fetch.memory],
            "load": load.memory,
            "weights": weights.memory,
            "store": store.memory,
        }
        self._connect_memory(m, controller.gate, memories)
        return m

    def _connect_queues(
        self, m: Module, controller: Controller, fetch: Fetch, units: dict[Unit, Any]
    ) -> None:
        sequencers = [Sequencer(LAYOUTS[unit]) for unit in Unit]
        for unit, sequencer in zip(Unit, sequencers, strict=True):
            m.submodules[f"{unit.name.lower()}_sequencer"] = ResetInserter(self.idle)(sequencer)
            connect(m, fetch.queues[unit], sequencer.words)
            connect(m, sequencer.unit, units[unit])
            m.d.comb += [
                *(other.all_retired[unit].eq(sequencer.retired) for other in sequencers),
                controller.progress[unit].eq(sequencer.progress),
                controller.fetch_faults[unit].eq(fetch.faults[unit]),
            ]
        # The sequencers report a cycle late, so this does too.
        lacks = Signal.like(self.array_lacks)
        m.d.sync += lacks.eq(self.array_lacks)
        m.d.comb += [
            self.trace_issue.eq(Cat(sequencer.progress.issue for sequencer in sequencers)),
            self.trace_retire.eq(Cat(sequencer.progress.retire for sequencer in sequencers)),
            self.trace_activity.eq(Cat(*(sequencer.progress.busy for sequencer in sequencers), lacks)),
        ]

    def _connect_scratchpad(self, m: Module, load: LoadUnit, store: StoreUnit) -> None:
        """In order of priority. The drain cannot wait, so it comes first."""
        reads = [*map(flipped, (*self.vector_reads, *self.array_reads)), store.read]
        writes = [flipped(self.drain_write), flipped(self.vector_write), load.write]
        m.submodules.scratchpad = scratchpad = Scratchpad(self.architecture, len(reads), len(writes))
        for user, port in zip(reads + writes, [*scratchpad.reads, *scratchpad.writes], strict=True):
            connect(m, user, port)

    def _connect_memory(self, m: Module, gate: Any, memories: dict[User, Any]) -> None:
        channels: list[wiring.Component] = []
        unconnected = {user: iter(ports) for user, ports in memories.items()}
        for port, users in port_users(self.architecture).items():
            axi = getattr(self, f"m{port}_axi")
            units = [next(unconnected[user]) for user in users if user != "store"]
            if len(units) > 2:
                shared = SharedPort()
                m.submodules[f"shared_{port}"] = ResetInserter(self.idle)(shared)
                for unit, served in zip(units[1:], shared.units, strict=True):
                    connect(m, unit, served)
                units[1:] = [shared.memory]
            m.submodules[f"read_{port}"] = reading = ReadChannel(len(units))
            for unit, served in zip(units, reading.units, strict=True):
                connect(m, unit, served)
            forward(m, reading.axi, axi)
            channels.append(reading)
            if "store" in users:
                m.submodules[f"write_{port}"] = writing = WriteChannel()
                connect(m, next(unconnected["store"]), writing.unit)
                forward(m, writing.axi, axi)
                channels.append(writing)
        for channel in channels:
            m.d.comb += [channel.gate.open.eq(gate.open), channel.gate.base_page.eq(gate.base_page)]
            m.d.comb += channel.gate.words.eq(gate.words)
        m.d.comb += gate.quiet.eq(Cat(channel.gate.quiet for channel in channels).all())

"""The whole accelerator: the chassis and its two engines."""

from amaranth.hdl import Cat, Module, ResetInserter, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import connect

from accelc.hw.architecture import Architecture
from accelc.hw.rtl.array.engine import ArrayEngine
from accelc.hw.rtl.chassis import CORE_PORTS, Chassis, forward
from accelc.hw.rtl.vector.engine import VectorEngine


class Core(wiring.Component):
    def __init__(self, architecture: Architecture) -> None:
        self.architecture = architecture
        super().__init__(CORE_PORTS)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.chassis = chassis = Chassis(self.architecture)
        array, vector = ArrayEngine(self.architecture), VectorEngine(self.architecture)
        m.submodules.array = ResetInserter(chassis.idle)(array)
        m.submodules.vector = ResetInserter(chassis.idle)(vector)

        for name, member in CORE_PORTS.items():
            inner, outer = getattr(chassis, name), getattr(self, name)
            if member.is_signature:
                forward(m, inner, outer)
            else:
                m.d.comb += Value.cast(outer).eq(inner)

        for ports in (
            (chassis.array, array.array),
            (chassis.drain, array.drain),
            (chassis.weights, array.weights),
            *zip(chassis.array_reads, array.reads, strict=True),
            (chassis.drain_write, array.write),
            (chassis.drain_table, array.table),
            (chassis.vector, vector.unit),
            *zip(chassis.vector_reads, vector.reads, strict=True),
            (chassis.vector_write, vector.write),
            (chassis.vector_table, vector.table),
        ):
            connect(m, *ports)
        m.d.comb += [
            chassis.saturations.eq(array.saturations + vector.saturations),
            chassis.array_lacks.eq(Cat(array.lacks_weights, array.lacks_operands, array.lacks_drain)),
        ]
        return m

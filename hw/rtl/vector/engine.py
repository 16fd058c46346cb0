"""The vector unit's top level, which only connects its parts.

parameters --+
             +-> reader -> datapath -> output stage -> writer
walker ------+      |                                    ^
 | ^-- sampler <----+                                    |
 +-------------------- targets --------------------------+
"""

from amaranth.hdl import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from accelc.hw.architecture import Architecture
from accelc.hw.isa.vector import VECTOR, Geometry
from accelc.hw.rtl.logic import lut_ram
from accelc.hw.rtl.output_stage import OutputStage
from accelc.hw.rtl.pipeline import staged
from accelc.hw.rtl.ports import READ_PORT, TABLE_PORT, WRITE_PORT, unit_port
from accelc.hw.rtl.vector.datapath import Datapath
from accelc.hw.rtl.vector.layouts import BEAT, PORTS
from accelc.hw.rtl.vector.parameters import ParameterReader
from accelc.hw.rtl.vector.reader import Reader
from accelc.hw.rtl.vector.sampler import Sampler
from accelc.hw.rtl.vector.walker import Walker
from accelc.hw.rtl.vector.writer import Writer


class VectorEngine(wiring.Component):
    """Instructions overlap: one that reads what an earlier one writes must wait for it to retire."""

    unit: In(unit_port(VECTOR))
    reads: Out(READ_PORT).array(PORTS)
    write: Out(WRITE_PORT)
    table: In(TABLE_PORT)
    saturations: Out(4)

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.geometry = Geometry.of(architecture)

    def elaborate(self, platform: object) -> Module:
        m, geometry = Module(), self.geometry
        m.submodules.parameters = parameters = ParameterReader(geometry)
        m.submodules.walker = walker = Walker(geometry)
        m.submodules.sampler = sampler = Sampler()
        m.submodules.reader = reader = Reader(geometry)
        m.submodules.datapath = datapath = Datapath(geometry)
        m.submodules.stage = stage = OutputStage(geometry.lanes, BEAT)
        m.submodules.writer = writer = Writer(geometry)

        self._share_instructions(m, parameters, walker)
        wiring.connect(m, sampler.samples, walker.samples)
        wiring.connect(m, parameters.steps, reader.parameters)
        wiring.connect(m, walker.steps, reader.pixels)
        wiring.connect(m, walker.targets, writer.targets)
        wiring.connect(m, reader.arrival, datapath.arrival, sampler.arrival)
        wiring.connect(m, wiring.flipped(self.table), stage.table)
        wiring.connect(m, writer.write, wiring.flipped(self.write))
        for inner, outer in zip(reader.reads, self.reads, strict=True):
            wiring.connect(m, inner, wiring.flipped(outer))

        activation = lut_ram(
            m,
            "activations",
            write=parameters.steps.valid,
            write_address=parameters.slot,
            value=self.unit.instruction.activation,
            address=datapath.next_beat.slot,
        )
        for lane in range(geometry.lanes):
            m.d.comb += stage.accumulators[lane].eq(datapath.accumulators[lane])
            m.d.comb += stage.channels[lane].eq(datapath.channels[lane])
        winograd = parameters.winograd & geometry.winograd
        m.d.comb += [
            sampler.instruction.eq(walker.instruction),
            reader.parameter_slot.eq(parameters.slot),
            reader.winograd.eq(winograd),
            reader.written.eq(writer.written),
            datapath.winograd.eq(winograd),
            parameters.released.eq(datapath.valid & datapath.beat.last & datapath.beat.ends_job),
            stage.valid.eq(datapath.valid),
            stage.tag.eq(datapath.beat),
            stage.activation.eq(staged(m, activation, "activation")),
            writer.valid.eq(stage.done),
            writer.beat.eq(stage.done_tag),
            writer.lanes.eq(stage.words),
            self.unit.retire.eq(writer.retire),
        ]
        m.d.sync += [self.unit.busy.eq(parameters.busy | reader.busy), self.saturations.eq(stage.saturations)]
        return m

    def _share_instructions(self, m: Module, parameters: ParameterReader, walker: Walker) -> None:
        """Each of the two takes an instruction in its own time. It leaves the port once both have."""
        taken = Signal(2)
        for index, instructions in enumerate((parameters.instructions, walker.instructions)):
            m.d.comb += [
                instructions.valid.eq(self.unit.valid & ~taken[index]),
                instructions.payload.eq(self.unit.instruction),
            ]
            with m.If(instructions.valid & instructions.ready):
                m.d.sync += taken[index].eq(1)
        m.d.comb += self.unit.ready.eq(taken.all())
        with m.If(self.unit.ready):
            m.d.sync += taken.eq(0)

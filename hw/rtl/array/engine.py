"""Connects the array's parts: two units, ARRAY and DRAIN, joined by the result ring."""

from amaranth.hdl import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from accelc.hw.architecture import Architecture
from accelc.hw.isa.array import ARRAY, DRAIN
from accelc.hw.rtl.array.drain import Drain
from accelc.hw.rtl.array.feeder import Feeder
from accelc.hw.rtl.array.grid import Grid
from accelc.hw.rtl.array.passes import PixelIssuer, WeightLoader
from accelc.hw.rtl.array.taps import TapGenerator
from accelc.hw.rtl.pipeline import delayed
from accelc.hw.rtl.ports import READ_PORT, TABLE_PORT, WORD_STREAM, WRITE_PORT, unit_port


class ArrayEngine(wiring.Component):
    array: In(unit_port(ARRAY))
    drain: In(unit_port(DRAIN))
    weights: In(WORD_STREAM)
    reads: Out(READ_PORT).array(2)
    """An array of 8 inputs leaves the second idle."""
    write: Out(WRITE_PORT)
    """Never refused."""
    table: In(TABLE_PORT)
    saturations: Out(4)
    lacks_weights: Out(1)
    lacks_operands: Out(1)
    lacks_drain: Out(1)

    def __init__(self, architecture: Architecture) -> None:
        self.architecture = architecture
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.taps = taps = TapGenerator(self.architecture)
        m.submodules.loader = loader = WeightLoader(self.architecture)
        m.submodules.issuer = issuer = PixelIssuer(self.architecture)
        m.submodules.grid = grid = Grid(self.architecture)
        m.submodules.drain = drain = Drain(self.architecture)
        wiring.connect(m, taps.passes, loader.passes)
        wiring.connect(m, wiring.flipped(self.weights), loader.weights)
        wiring.connect(m, loader.loaded, issuer.loaded)
        wiring.connect(m, wiring.flipped(self.table), drain.table)
        wiring.connect(m, drain.write, wiring.flipped(self.write))

        feeders = [Feeder(self.architecture) for _ in taps.taps]
        for half, feeder in enumerate(feeders):
            m.submodules[f"feeder{half}"] = feeder
            wiring.connect(m, taps.taps[half], feeder.taps)
            wiring.connect(m, feeder.port, wiring.flipped(self.reads[half]))
            m.d.comb += [
                feeder.pointer.eq(issuer.operand_pointer),
                feeder.freed.eq(issuer.operands_freed),
                grid.operands[half].eq(feeder.operands),
            ]
        for unit, instructions in ((self.array, taps.instructions), (self.drain, drain.instructions)):
            m.d.comb += [
                instructions.valid.eq(unit.valid),
                instructions.payload.eq(unit.instruction),
                unit.ready.eq(instructions.ready),
            ]

        m.d.comb += [
            issuer.operands_written[0].eq(feeders[0].written),
            issuer.operands_written[1].eq(feeders[-1].written),
            grid.issues.eq(issuer.issues),
            grid.step.eq(issuer.step),
            grid.load.eq(loader.is_weight),
            grid.place.eq(loader.place),
            grid.ignored.eq(loader.ignored),
            grid.weights.eq(self.weights.payload),
            grid.swap.eq(loader.loaded.valid & loader.loaded.ready),
            grid.result_pointer.eq(drain.result_pointer),
            drain.result.eq(grid.result),
            drain.results_written.eq(grid.results_written),
            issuer.results_freed.eq(drain.results_freed),
            drain.parameter_push.eq(delayed(m, loader.is_parameter, reset=True)),
            drain.parameter_word.eq(delayed(m, self.weights.payload)),
            loader.parameter_room.eq(drain.parameter_room),
            self.array.retire.eq(issuer.retire),
            self.array.busy.eq(delayed(m, issuer.issues, reset=True)),
            self.drain.retire.eq(drain.retire),
            self.drain.busy.eq(drain.busy),
            self.saturations.eq(drain.saturations),
            self.lacks_weights.eq(delayed(m, ~issuer.active & taps.passes.valid, reset=True)),
            self.lacks_operands.eq(issuer.lacks_operands),
            self.lacks_drain.eq(issuer.lacks_drain),
        ]
        return m

"""Lets two units read under one AXI ID, where a port has more readers than IDs."""

from amaranth.hdl import Module, Mux
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from accelc.hw.rtl.axi import MEMORY_READ
from accelc.hw.rtl.channels import MOST_OUTSTANDING
from accelc.hw.rtl.pipeline import Queue


class SharedPort(wiring.Component):
    """The first unit has priority. One ID's bursts are answered in order, so a queue knows their owners."""

    units: In(MEMORY_READ).array(2)
    memory: Out(MEMORY_READ)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.owners = owners = Queue(1, MOST_OUTSTANDING + 1)
        first, second = (unit.request for unit in self.units)
        request, beat = self.memory.request, self.memory.beat
        m.d.comb += [
            request.valid.eq(first.valid | second.valid),
            request.burst.eq(Mux(first.valid, first.burst, second.burst)),
            first.ready.eq(request.ready),
            second.ready.eq(request.ready & ~first.valid),
            owners.push.eq(request.valid & request.ready),
            owners.payload.eq(~first.valid),
            owners.head.ready.eq(beat.valid & beat.last),
        ]
        for number, unit in enumerate(self.units):
            owns = owners.head.payload == number
            m.d.comb += [
                unit.beat.valid.eq(beat.valid & owns),
                unit.beat.data.eq(beat.data),
                unit.beat.last.eq(beat.last),
                # A refusal comes without a beat, once the bursts before it are answered.
                unit.beat.response.eq(Mux(owns, beat.response.as_value(), 0)),
            ]
        return m

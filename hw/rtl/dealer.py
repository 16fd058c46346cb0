"""Spreads bursts over one AXI port or two. It takes two to carry a word a cycle."""

from amaranth.hdl import Module, Mux, Signal, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from accelc.hw.rtl.axi import BURST, BURST_WORDS, REQUEST
from accelc.hw.rtl.channels import MOST_OUTSTANDING
from accelc.hw.rtl.logic import select


class Dealer(wiring.Component):
    """Gives each burst to the port with fewer words to move. Taking turns would not do: when the bursts of
    short runs are long and short in turn, one port would get all the long ones.

    `moved` has a pulse for each word of each port. `port` takes the burst in a cycle with `dealt`.
    """

    def __init__(self, ports: int) -> None:
        super().__init__(
            {
                "bursts": In(stream.Signature(BURST)),
                "allowed": In(1),
                "requests": Out(REQUEST).array(ports),
                "moved": In(ports),
                "dealt": Out(1),
                "port": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        for port, request in enumerate(self.requests):
            m.d.comb += [
                request.valid.eq(self.bursts.valid & self.allowed & (self.port == port)),
                request.burst.eq(self.bursts.payload),
            ]
        m.d.comb += [
            self.bursts.ready.eq(self.allowed & select(self.port, [port.ready for port in self.requests])),
            self.dealt.eq(self.bursts.valid & self.bursts.ready),
        ]
        if len(self.requests) > 1:
            excess_of_first = Signal(signed((MOST_OUTSTANDING * BURST_WORDS).bit_length() + 1))
            m.d.comb += self.port.eq(~excess_of_first[-1])
            last_word = self.bursts.payload.last_word
            kept = excess_of_first + (self.moved[1] - self.moved[0])
            added = Mux(self.port, -1 - last_word, last_word + 1)
            m.d.sync += excess_of_first.eq(Mux(self.dealt, kept + added, kept))
        return m

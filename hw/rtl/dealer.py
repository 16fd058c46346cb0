"""Spreads bursts over two AXI ports, which together carry a word a cycle."""

from amaranth.hdl import Module, Mux, Signal, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from accelc.hw.rtl.axi import BURST, BURST_WORDS, REQUEST
from accelc.hw.rtl.channels import MOST_OUTSTANDING


class Dealer(wiring.Component):
    """Gives each burst to the port with fewer words to move. Taking turns would not do: when the bursts of
    short runs are long and short in turn, one port would get all the long ones.
    """

    bursts: In(stream.Signature(BURST))
    allowed: In(1)
    requests: Out(REQUEST).array(2)
    moved: In(2)
    """For each port, a pulse for each word."""
    dealt: Out(1)
    port: Out(1)
    """The port that takes the burst in a cycle with `dealt`."""

    def elaborate(self, platform: object) -> Module:
        m = Module()
        excess_of_first = Signal(signed((MOST_OUTSTANDING * BURST_WORDS).bit_length() + 1))
        for port, request in enumerate(self.requests):
            m.d.comb += [
                request.valid.eq(self.bursts.valid & self.allowed & (self.port == port)),
                request.burst.eq(self.bursts.payload),
            ]
        m.d.comb += [
            self.port.eq(~excess_of_first[-1]),
            self.bursts.ready.eq(
                self.allowed & Mux(self.port, self.requests[1].ready, self.requests[0].ready)
            ),
            self.dealt.eq(self.bursts.valid & self.bursts.ready),
        ]
        last_word = self.bursts.payload.last_word
        kept = excess_of_first + (self.moved[1] - self.moved[0])
        added = Mux(self.port, -1 - last_word, last_word + 1)
        m.d.sync += excess_of_first.eq(Mux(self.dealt, kept + added, kept))
        return m

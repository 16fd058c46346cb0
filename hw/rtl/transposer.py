"""Transposes tiles of 8 x 8 values on their way from DDR to the scratchpad."""

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from accelc.golden.widths import BLOCK
from accelc.hw.rtl.logic import select
from accelc.hw.rtl.pipeline import register
from accelc.hw.rtl.ports import WORD
from accelc.hw.rtl.walkers import PLACE

PLACED_WORD = data.StructLayout({"place": PLACE, "word": WORD})


class Transposer(wiring.Component):
    """One tile gathers while the last one leaves, a word a cycle. Places keep their order.

    A word whose place is not marked `transpose` passes in the same cycle, once the tiles before it have left.
    """

    arriving: In(stream.Signature(PLACED_WORD))
    leaving: Out(stream.Signature(PLACED_WORD))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        arriving, leaving = self.arriving, self.leaving
        gathered = [register(PLACED_WORD, f"gathered_{row}") for row in range(BLOCK)]
        filling, full, sending = Signal(range(BLOCK)), Signal(), Signal(range(BLOCK))
        transposes, occupied = arriving.payload.place.transpose, full | (sending != 0)
        hands_over = full & (sending == 0) & leaving.ready
        has_room = ~full | hands_over

        with m.If(hands_over):
            m.d.sync += full.eq(0)
        with m.If(arriving.valid & transposes & has_room):
            m.d.sync += [filling.eq(filling + 1), full.eq(filling.all())]
        with m.If(occupied & leaving.ready):
            m.d.sync += sending.eq(sending + 1)
        # `ready` comes late in the cycle, so only the first word's register depends on it.
        for row, slot in enumerate(gathered):
            with m.If((filling == row) & (has_room | (row > 0))):
                m.d.sync += slot.eq(arriving.payload)

        # The first word leaves straight from the gathered tile, while the others are set aside.
        columns = [Cat(gathered[lane].place, *(row.word[lane] for row in gathered)) for lane in range(BLOCK)]
        aside = [register(PLACED_WORD.size, f"aside_{lane}") for lane in range(1, BLOCK)]
        with m.If(sending == 0):
            m.d.sync += [held.eq(column) for held, column in zip(aside, columns[1:], strict=True)]
        m.d.comb += [
            arriving.ready.eq(Mux(transposes, has_room, ~occupied & leaving.ready)),
            leaving.valid.eq(occupied | arriving.valid & ~transposes),
            leaving.payload.eq(Mux(occupied, select(sending, [columns[0], *aside]), arriving.payload)),
        ]
        return m

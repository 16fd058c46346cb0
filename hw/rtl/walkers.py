"""Address generators for the two sides of a transfer. They use adders only."""

from collections.abc import Sequence

from amaranth.hdl import Array, Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from accelc.hw.isa.common import ADDRESS_BITS
from accelc.hw.isa.transfer import MEMORY_WALK, SCRATCHPAD_WALK, TRANSFER
from accelc.hw.rtl.axi import BURST, BURST_WORD_BITS
from accelc.hw.rtl.pipeline import Queue, register, wrapped

PLACE = data.StructLayout({"address": ADDRESS_BITS, "final": 1, "transpose": 1})
"""A word of the scratchpad. `final` marks the last of an instruction."""
PLACING = data.StructLayout({**SCRATCHPAD_WALK.members, "transpose": 1})

OVERLAPPED_TRANSFERS = 16


class LoopNest(wiring.Component):
    """Visits an address a cycle, with no gap between walks.

    `loops` go from the innermost out: each names the fields last_NAME and NAME_step of `walk`. The field
    `origin` is the first address, and the fields `carried` come out with every visit.
    """

    def __init__(self, walk: data.Layout, origin: str, loops: Sequence[str], carried: Sequence[str]) -> None:
        self.origin, self.loops, self.carried = origin, loops, carried
        fields = data.StructLayout({name: walk[name].shape for name in carried})
        visit = data.StructLayout({"address": walk[origin].shape, "final": 1, "carried": fields})
        super().__init__({"walks": In(stream.Signature(walk)), "visits": Out(stream.Signature(visit))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        walk, visits, outside = self.walks.payload, self.visits, len(self.loops)
        advance = ~visits.valid | visits.ready

        # `level` is the loop whose step leads to this visit, or `outside` for the first of a walk.
        level = Signal(range(outside + 1), init=outside)
        counts = [Signal(walk[f"last_{loop}"].shape(), name=loop) for loop in self.loops]
        ending = Signal(outside)
        m.d.comb += [
            ending.eq(
                Cat(count == walk[f"last_{loop}"] for loop, count in zip(self.loops, counts, strict=True))
            ),
            self.walks.ready.eq(advance & ending.all()),
        ]
        with m.If(advance & self.walks.valid):
            m.d.sync += level.eq(outside)
            for depth, count in enumerate(counts):
                with m.If(ending[: depth + 1].all()):
                    m.d.sync += count.eq(0)
                with m.Elif(ending[:depth].all()):
                    m.d.sync += [count.eq(count + 1), level.eq(depth)]

        # The step travels in the place of the address, which it becomes.
        step = register(visits.payload.shape())
        step_level = register(len(level))
        stepping = Signal()
        steps = [*(walk[f"{loop}_step"] for loop in self.loops), walk[self.origin]]
        starts = [register(len(step.address), f"{loop}_start") for loop in self.loops]
        address = Signal.like(step.address)
        m.d.comb += address.eq(Array([*starts, 0])[step_level] + step.address)
        final = register(1)
        carried = register(step.carried.shape())
        with m.If(advance):
            m.d.sync += [
                stepping.eq(self.walks.valid),
                step_level.eq(level),
                step.address.eq(Array(steps)[level]),
                step.final.eq(ending.all()),
                step.carried.eq(Cat(walk[name] for name in self.carried)),
                visits.valid.eq(stepping),
                final.eq(step.final),
                carried.eq(step.carried),
            ]
            for depth, start in enumerate(starts):
                with m.If(stepping & (step_level >= depth)):
                    m.d.sync += start.eq(address)
        m.d.comb += visits.payload.eq(Cat(starts[0], final, carried))
        return m


class MemoryWalker(wiring.Component):
    """Cuts runs into bursts, one in two cycles: DDR serves not even the shortest faster."""

    walks: In(stream.Signature(MEMORY_WALK))
    bursts: Out(stream.Signature(BURST))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.loops = loops = LoopNest(MEMORY_WALK, "offset", ("run", "row"), ["last_word"])
        wiring.connect(m, wiring.flipped(self.walks), loops.walks)

        cutting = Signal()
        rest = register(loops.visits.payload.shape())
        burst = register(BURST)
        offset, last_word = rest.address, rest.carried.last_word
        skipped = offset[:BURST_WORD_BITS]
        fits = (last_word[BURST_WORD_BITS:] == 0) & (last_word[:BURST_WORD_BITS] <= ~skipped)
        m.d.comb += [loops.visits.ready.eq(~cutting), self.bursts.payload.eq(burst)]
        with m.If(self.bursts.ready):
            m.d.sync += self.bursts.valid.eq(0)
        with m.If(~cutting):
            m.d.sync += [cutting.eq(loops.visits.valid), rest.eq(loops.visits.payload)]
        with m.Elif(~self.bursts.valid):
            m.d.sync += [
                self.bursts.valid.eq(1),
                burst.offset.eq(offset),
                burst.last_word.eq(Mux(fits, last_word, ~skipped)),
                burst.final.eq(fits & rest.final),
                cutting.eq(~fits),
                offset.eq(Cat(Const(0, BURST_WORD_BITS), offset[BURST_WORD_BITS:] + 1)),
                last_word.eq(last_word + Cat(skipped, 1).as_signed()),
            ]
        return m


class ScratchpadWalker(wiring.Component):
    walks: In(stream.Signature(PLACING))
    places: Out(stream.Signature(PLACE))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        loops = LoopNest(PLACING, "address", ("column", "block", "row"), ["ring", "transpose"])
        m.submodules.loops = loops
        wiring.connect(m, wiring.flipped(self.walks), loops.walks)
        visit = loops.visits.payload
        place = register(PLACE)
        m.d.comb += [
            loops.visits.ready.eq(~self.places.valid | self.places.ready),
            self.places.payload.eq(place),
        ]
        with m.If(loops.visits.ready):
            m.d.sync += [
                self.places.valid.eq(loops.visits.valid),
                place.address.eq(wrapped(visit.address, visit.carried.ring)),
                place.transpose.eq(visit.carried.transpose),
                place.final.eq(visit.final),
            ]
        return m


class TransferWalker(wiring.Component):
    """Both walks of LOAD or STORE. The one in memory may run several instructions ahead."""

    transfers: In(stream.Signature(TRANSFER))
    bursts: Out(stream.Signature(BURST))
    places: Out(stream.Signature(PLACE))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.memory = memory = MemoryWalker()
        m.submodules.waiting = waiting = Queue(PLACING, OVERLAPPED_TRANSFERS)
        m.submodules.scratchpad = scratchpad = ScratchpadWalker()
        wiring.connect(m, waiting.head, scratchpad.walks)
        wiring.connect(m, memory.bursts, wiring.flipped(self.bursts))
        wiring.connect(m, scratchpad.places, wiring.flipped(self.places))

        queued = Signal()
        admitted = queued | waiting.room
        m.d.comb += [
            waiting.push.eq(self.transfers.valid & ~queued & waiting.room),
            waiting.payload.eq(Cat(self.transfers.payload.scratchpad, self.transfers.payload.transpose)),
            memory.walks.valid.eq(self.transfers.valid & admitted),
            memory.walks.payload.eq(self.transfers.payload.memory),
            self.transfers.ready.eq(memory.walks.ready & admitted),
        ]
        m.d.sync += queued.eq(memory.walks.valid & ~memory.walks.ready)
        return m

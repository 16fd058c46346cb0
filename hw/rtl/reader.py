"""Reads bursts on one AXI port or two, and puts their words back in order."""

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import memory, stream, wiring
from amaranth.lib.wiring import In, Out

from accelc.hw.registers import Fault
from accelc.hw.rtl.axi import BEAT, BEAT_BITS, BURST, BURST_WORDS, MEMORY_READ, response_fault
from accelc.hw.rtl.dealer import Dealer
from accelc.hw.rtl.logic import select
from accelc.hw.rtl.pipeline import Queue, delayed, register
from accelc.hw.rtl.ports import WORD, WORD_STREAM

BURSTS_OF_A_PORT = 16
CURSOR_LATENCY = 2
"""Cycles by which a lane's `cursor` may lag the reader's `requested`."""


class Lane(wiring.Component):
    """Joins one port's beats into words, and knows where in the ring each belongs."""

    def __init__(self, position: range) -> None:
        self.position = position
        super().__init__(
            {
                "expect": In(1),  # A burst was requested, whose first word belongs at `start`.
                "start": In(position),
                "room": Out(1),
                "beat": In(BEAT),
                "word": Out(stream.Signature(WORD.size)),  # Must be taken within two cycles.
                "expecting": Out(1),
                "cursor": Out(position),  # While `expecting`, the first position that is not yet filled.
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.starts = starts = Queue(self.position, BURSTS_OF_A_PORT)
        upper = Signal()
        lower_half = register(BEAT_BITS)
        word = register(WORD.size)
        last = register(1)
        taken = self.word.valid & self.word.ready
        m.d.comb += [
            starts.push.eq(self.expect),
            starts.payload.eq(self.start),
            starts.head.ready.eq(~self.expecting | taken & last),
            self.room.eq(starts.room),
            self.word.payload.eq(word),
        ]
        with m.If(taken):
            m.d.sync += [self.word.valid.eq(0), self.cursor.eq(self.cursor + 1)]
        with m.If(starts.head.ready):
            m.d.sync += [self.expecting.eq(starts.head.valid), self.cursor.eq(starts.head.payload)]
        with m.If(self.beat.valid):
            m.d.sync += [upper.eq(~upper), lower_half.eq(self.beat.data)]
            with m.If(upper):
                m.d.sync += [
                    self.word.valid.eq(1),
                    word.eq(Cat(lower_half, self.beat.data)),
                    last.eq(self.beat.last),
                ]
        return m


class Reader(wiring.Component):
    """Each burst gets its place in a ring of `depth` words before it is requested.

    `words` comes straight from the ring's memory. `requested` and `arrived` count words, modulo twice the
    depth; a word has arrived when it and all before it are in the ring.
    """

    def __init__(self, depth: int, ram_style: str, ports: int) -> None:
        self.depth, self.ram_style, self.position = depth, ram_style, range(2 * depth)
        super().__init__(
            {
                "bursts": In(stream.Signature(BURST)),
                "memory": Out(MEMORY_READ).array(ports),
                "words": Out(WORD_STREAM),
                "requested": Out(self.position),
                "arrived": Out(self.position),
                "arriving": Out(1),
                "fault": Out(Fault),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.dealer = dealer = Dealer(len(self.memory))
        m.submodules.ring = ring = memory.Memory(
            shape=WORD.size, depth=self.depth, init=[], attrs={"ram_style": self.ram_style}
        )
        wiring.connect(m, wiring.flipped(self.bursts), dealer.bursts)
        lanes = [Lane(self.position) for _ in self.memory]
        for number, (lane, port) in enumerate(zip(lanes, self.memory, strict=True)):
            m.submodules[f"lane_{number}"] = lane
            wiring.connect(m, dealer.requests[number], wiring.flipped(port.request))
            wiring.connect(m, wiring.flipped(port.beat), lane.beat)
            m.d.comb += [
                lane.expect.eq(dealer.dealt & (dealer.port == number)),
                lane.start.eq(self.requested),
                dealer.moved[number].eq(lane.word.valid & lane.word.ready),
            ]
            fault = response_fault(port.beat.valid, port.beat.response, Fault.READ_SLVERR, Fault.READ_DECERR)
            with m.If(fault.any()):
                m.d.comb += self.fault.eq(fault)

        consumed = Signal(self.position)
        has_room = (self.requested - consumed)[: len(consumed)] <= self.depth - BURST_WORDS
        m.d.sync += dealer.allowed.eq(has_room & Cat(lane.room for lane in lanes).all() & ~dealer.dealt)
        with m.If(dealer.dealt):
            m.d.sync += self.requested.eq(self.requested + self.bursts.payload.last_word + 1)

        # A lane has a word in every other cycle at most, so the second never waits longer than one.
        write, read = ring.write_port(), ring.read_port()
        yields = ~lanes[0].word.valid
        m.d.comb += [
            lanes[0].word.ready.eq(1),
            *(lane.word.ready.eq(yields) for lane in lanes[1:]),
            write.en.eq(Cat(lane.word.valid for lane in lanes).any()),
            write.addr.eq(select(yields, [lane.cursor for lane in lanes])),
            write.data.eq(select(yields, [lane.word.payload for lane in lanes])),
        ]

        # Each lane fills its places in order, so the first gap in the ring is at one of their cursors.
        gaps = [lane.expecting & (lane.cursor == self.arrived) for lane in lanes]
        gaps.append(delayed(m, self.requested, CURSOR_LATENCY, reset=True) == self.arrived)
        m.d.comb += self.arriving.eq(~Cat(gaps).any())
        with m.If(self.arriving):
            m.d.sync += self.arrived.eq(self.arrived + 1)

        m.d.comb += [
            read.en.eq(~self.words.valid | self.words.ready),
            read.addr.eq(consumed),
            self.words.payload.eq(read.data),
        ]
        with m.If(read.en):
            m.d.sync += self.words.valid.eq(consumed != self.arrived)
            with m.If(consumed != self.arrived):
                m.d.sync += consumed.eq(consumed + 1)
        return m

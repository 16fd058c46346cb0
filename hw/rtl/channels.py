"""The halves of an AXI master port. They are not reset with the units, and finish whatever they began."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from accelc.hw.architecture import WORD_BYTES
from accelc.hw.rtl.axi import AXI_READ, AXI_WRITE, BEAT_BITS, BURST, MEMORY_READ, MEMORY_WRITE, PAGE_BITS
from accelc.hw.rtl.pipeline import Queue, delayed, register
from accelc.hw.rtl.ports import READ_LATENCY

INCREMENTING = 0b01
MODIFIABLE_AND_BUFFERABLE = 0b0011
MOST_OUTSTANDING = 63
"""More bursts than the queues of any unit can track."""
WRITE_QUEUE_WORDS = 32
WRITE_SLACK = READ_LATENCY + 2
"""Words that may be on their way from the scratchpad when `room` falls."""

GATE = wiring.Signature({"open": Out(1), "base_page": Out(32 - PAGE_BITS), "quiet": In(1)})
"""No request is taken unless the gate is `open`. `quiet` says that every one taken has been answered."""


def _send_requests(
    m: Module, axi: Any, prefix: str, gate: Any, requests: Sequence[Any], answered: Value
) -> None:
    """Drives an address channel. The first of `requests` has priority, and each one's place is its ID."""

    def pin(name: str) -> Signal:
        return getattr(axi, prefix + name)

    free = gate.open & ~pin("valid")
    offered = Signal(BURST)
    source = Signal.like(pin("id"))
    for rank, request in reversed(list(enumerate(requests))):
        m.d.comb += request.ready.eq(free & ~Cat(other.valid for other in requests[:rank]).any())
        with m.If(request.valid | (rank == len(requests) - 1)):
            m.d.comb += [offered.eq(request.burst), source.eq(rank)]

    taken = free & Cat(request.valid for request in requests).any()
    outstanding = Signal(range(MOST_OUTSTANDING + 1))
    m.d.sync += [
        pin("valid").eq(taken | pin("valid") & ~pin("ready")),
        outstanding.eq(outstanding + taken - answered),
    ]

    address = register(32)
    last_word = register(len(offered.last_word))
    sender = register(len(source))
    offset = Cat(Const(0, exact_log2(WORD_BYTES)), offered.offset)
    with m.If(~pin("valid")):
        m.d.sync += [
            address.eq(Cat(offset[:PAGE_BITS], offset[PAGE_BITS:] + gate.base_page)),
            last_word.eq(offered.last_word),
            sender.eq(source),
        ]
    m.d.comb += [
        pin("id").eq(sender),
        pin("addr").eq(address),
        pin("len").eq(Cat(1, last_word)),
        pin("size").eq(exact_log2(BEAT_BITS // 8)),
        pin("burst").eq(INCREMENTING),
        pin("cache").eq(MODIFIABLE_AND_BUFFERABLE),
        gate.quiet.eq(outstanding == 0),
    ]


class ReadChannel(wiring.Component):
    """Serves one or two units. It never lowers RREADY, so neither can block the other."""

    def __init__(self, units: int) -> None:
        super().__init__({"gate": In(GATE), "units": In(MEMORY_READ).array(units), "axi": Out(AXI_READ)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        axi = self.axi
        data, last, response = (delayed(m, pin) for pin in (axi.rdata, axi.rlast, axi.rresp))
        m.d.comb += axi.rready.eq(1)
        for rank, unit in enumerate(self.units):
            m.d.sync += unit.beat.valid.eq(axi.rvalid & (axi.rid == rank))
            m.d.comb += [unit.beat.data.eq(data), unit.beat.last.eq(last), unit.beat.response.eq(response)]
        answered = last & Cat(unit.beat.valid for unit in self.units).any()
        _send_requests(m, axi, "ar", self.gate, [unit.request for unit in self.units], answered)
        return m


class WriteChannel(wiring.Component):
    gate: In(GATE)
    unit: In(MEMORY_WRITE)
    axi: Out(AXI_WRITE)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        axi, unit = self.axi, self.unit
        m.submodules.words = words = Queue(unit.word.shape(), WRITE_QUEUE_WORDS, WRITE_SLACK)
        word = words.head.payload.data.as_value()
        upper = Signal()
        with m.If(axi.wvalid & axi.wready):
            m.d.sync += upper.eq(~upper)
        m.d.comb += [
            words.push.eq(unit.push),
            words.payload.eq(unit.word),
            words.head.ready.eq(axi.wready & upper),
            unit.room.eq(words.room),
            axi.wvalid.eq(words.head.valid),
            axi.wdata.eq(Mux(upper, word[BEAT_BITS:], word[:BEAT_BITS])),
            axi.wstrb.eq(-1),
            axi.wlast.eq(upper & words.head.payload.last),
            axi.bready.eq(1),
        ]
        m.d.sync += [
            unit.sent.eq(words.head.valid & words.head.ready),
            unit.answered.eq(axi.bvalid),
            unit.response.eq(axi.bresp),
        ]
        _send_requests(m, axi, "aw", self.gate, [unit.request], unit.answered)
        return m

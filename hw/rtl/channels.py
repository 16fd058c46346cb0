"""The halves of an AXI master port. They are not reset with the units, and finish whatever they began."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from amaranth.hdl import Cat, Const, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from accelc.hw.architecture import WORD_BYTES
from accelc.hw.rtl.axi import (
    AXI_READ,
    AXI_WRITE,
    BEAT_BITS,
    BURST,
    BURST_WORD_BITS,
    MEMORY_READ,
    MEMORY_WRITE,
    OFFSET_BITS,
    PAGE_BITS,
)
from accelc.hw.rtl.pipeline import Queue, delayed, register
from accelc.hw.rtl.ports import READ_LATENCY

INCREMENTING = 0b01
MODIFIABLE_AND_BUFFERABLE = 0b0011
MOST_OUTSTANDING = 63
"""More bursts than the queues of any unit can track."""
WRITE_QUEUE_WORDS = 32
WRITE_SLACK = READ_LATENCY + 2
"""Words that may be on their way from the scratchpad when `room` falls."""
UNSENT_BURSTS = 16

GATE = wiring.Signature(
    {"open": Out(1), "base_page": Out(32 - PAGE_BITS), "words": Out(OFFSET_BITS), "quiet": In(1)}
)
"""No request is taken unless the gate is `open`, and none is sent that reaches past the image's `words`.
`quiet` says that every one sent has been answered."""


class _Sent(NamedTuple):
    starting: Value
    """The first cycle of a burst on the address channel."""
    last_word: Value
    refused: list[Value]
    """For each requester. It holds until the gate closes, and the channel takes nothing more."""


def _send_requests(
    m: Module, axi: Any, prefix: str, gate: Any, requests: Sequence[Any], answered: Value, room: Any = 1
) -> _Sent:
    """Drives an address channel. The first of `requests` has priority, and each one's place is its ID."""

    def pin(name: str) -> Signal:
        return getattr(axi, prefix + name)

    holding = Signal()
    free = gate.open & room & ~holding
    offered = Signal(BURST)
    source = Signal.like(pin("id"))
    for rank, request in reversed(list(enumerate(requests))):
        m.d.comb += request.ready.eq(free & ~Cat(other.valid for other in requests[:rank]).any())
        with m.If(request.valid | (rank == len(requests) - 1)):
            m.d.comb += [offered.eq(request.burst), source.eq(rank)]

    taken = free & Cat(request.valid for request in requests).any()
    outstanding = Signal(range(MOST_OUTSTANDING + 1))
    outside = register(1)
    starting = delayed(m, taken, reset=True) & ~outside
    m.d.sync += [
        holding.eq(taken | holding & Mux(outside, gate.open, ~pin("ready"))),
        outstanding.eq(outstanding + starting - answered),
    ]

    address = register(32)
    last_word = register(len(offered.last_word))
    sender = register(len(source))
    offset = Cat(Const(0, exact_log2(WORD_BYTES)), offered.offset)
    # A burst ends in the aligned block where it starts, so only the low bits add.
    end = Cat((offered.offset + offered.last_word)[:BURST_WORD_BITS], offered.offset[BURST_WORD_BITS:])
    with m.If(~holding):
        m.d.sync += [
            outside.eq(end >= gate.words),
            address.eq(Cat(offset[:PAGE_BITS], offset[PAGE_BITS:] + gate.base_page)),
            last_word.eq(offered.last_word),
            sender.eq(source),
        ]
    m.d.comb += [
        pin("valid").eq(holding & ~outside),
        pin("id").eq(sender),
        pin("addr").eq(address),
        pin("len").eq(Cat(1, last_word)),
        pin("size").eq(exact_log2(BEAT_BITS // 8)),
        pin("burst").eq(INCREMENTING),
        pin("cache").eq(MODIFIABLE_AND_BUFFERABLE),
        gate.quiet.eq(~holding & (outstanding == 0)),
    ]
    refusing = holding & outside & (outstanding == 0)
    refused = [delayed(m, refusing & (sender == rank), reset=True) for rank in range(len(requests))]
    return _Sent(starting, last_word, refused)


class ReadChannel(wiring.Component):
    """Serves one or two units. It never lowers RREADY, so neither can block the other."""

    def __init__(self, units: int) -> None:
        super().__init__({"gate": In(GATE), "units": In(MEMORY_READ).array(units), "axi": Out(AXI_READ)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        axi = self.axi
        data, last, response = (delayed(m, pin) for pin in (axi.rdata, axi.rlast, axi.rresp))
        m.d.comb += axi.rready.eq(1)
        answered = last & Cat(unit.beat.valid for unit in self.units).any()
        sent = _send_requests(m, axi, "ar", self.gate, [unit.request for unit in self.units], answered)
        for rank, unit in enumerate(self.units):
            m.d.sync += unit.beat.valid.eq(axi.rvalid & (axi.rid == rank))
            m.d.comb += [
                unit.beat.data.eq(data),
                unit.beat.last.eq(last),
                unit.beat.response.eq(Cat(response, sent.refused[rank])),
            ]
        return m


class WriteChannel(wiring.Component):
    """A corrupt instruction may ask for a burst and never give its words. So the channel counts the beats
    itself, and once the gate has closed it sends the rest blank, with no strobes.
    """

    gate: In(GATE)
    unit: In(MEMORY_WRITE)
    axi: Out(AXI_WRITE)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        axi, unit = self.axi, self.unit
        blank = Signal(init=1)
        words = Queue(unit.word.shape(), WRITE_QUEUE_WORDS, WRITE_SLACK)
        m.submodules.words = ResetInserter(blank)(words)
        m.submodules.lengths = lengths = Queue(BURST_WORD_BITS, UNSENT_BURSTS, slack=1)
        sent = _send_requests(m, axi, "aw", self.gate, [unit.request], unit.answered, lengths.room)

        word = words.head.payload.as_value()
        beat = Signal(BURST_WORD_BITS + 1)
        upper, moving = beat[0], axi.wvalid & axi.wready
        with m.If(moving):
            m.d.sync += beat.eq(Mux(axi.wlast, 0, beat + 1))
        with m.If(~axi.wvalid | axi.wready):
            m.d.sync += blank.eq(~self.gate.open)
        m.d.comb += [
            lengths.push.eq(sent.starting),
            lengths.payload.eq(sent.last_word),
            lengths.head.ready.eq(moving & axi.wlast),
            words.push.eq(unit.push),
            words.payload.eq(unit.word),
            words.head.ready.eq(moving & upper),
            unit.room.eq(words.room),
            unit.response.eq(Cat(delayed(m, axi.bresp), sent.refused[0])),
            axi.wvalid.eq(lengths.head.valid & (words.head.valid | blank)),
            axi.wdata.eq(Mux(blank, 0, Mux(upper, word[BEAT_BITS:], word[:BEAT_BITS]))),
            axi.wstrb.eq(Mux(blank, 0, -1)),
            axi.wlast.eq(beat == Cat(1, lengths.head.payload)),
            axi.bready.eq(1),
        ]
        m.d.sync += [unit.sent.eq(words.head.ready), unit.answered.eq(axi.bvalid)]
        return m

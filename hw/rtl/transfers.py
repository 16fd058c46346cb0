"""The units that move words between DDR and the chip. Each is `busy` in a cycle in which it moves one."""

from typing import Any

from amaranth.hdl import Cat, Module, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from accelc.golden.widths import TABLE_INDEX_BITS
from accelc.hw.architecture import WEIGHT_RING_WORDS
from accelc.hw.isa.common import TABLE_ADDRESSES
from accelc.hw.isa.transfer import TRANSFER, WEIGHTS
from accelc.hw.registers import Fault
from accelc.hw.rtl.axi import BURST_WORD_BITS, MEMORY_READ, MEMORY_WRITE, response_fault
from accelc.hw.rtl.channels import MOST_OUTSTANDING
from accelc.hw.rtl.dealer import Dealer
from accelc.hw.rtl.logic import select
from accelc.hw.rtl.pipeline import Queue, delayed, register
from accelc.hw.rtl.ports import READ_LATENCY, READ_PORT, TABLE_PORT, WORD, WORD_STREAM, WRITE_PORT, unit_port
from accelc.hw.rtl.reader import Reader
from accelc.hw.rtl.transposer import Transposer
from accelc.hw.rtl.walkers import OVERLAPPED_TRANSFERS, PLACE, MemoryWalker, TransferWalker

LOAD_RING_WORDS = 64
"""Covers the round trip to DDR at a word a cycle."""
UNANSWERED_BURSTS = 32


def _feed(m: Module, unit: Any, walks: Any) -> None:
    m.d.comb += [walks.valid.eq(unit.valid), walks.payload.eq(unit.instruction), unit.ready.eq(walks.ready)]


def _connect_reader(m: Module, reader: Reader, memory: Any, fault: Any) -> None:
    for inner, outer in zip(reader.memory, memory, strict=True):
        wiring.connect(m, inner, wiring.flipped(outer))
    m.d.comb += fault.eq(reader.fault)


class LoadUnit(wiring.Component):
    """`tables` are in the order of TABLE_ADDRESSES."""

    def __init__(self, ports: int) -> None:
        super().__init__(
            {
                "unit": In(unit_port(TRANSFER)),
                "memory": Out(MEMORY_READ).array(ports),
                "write": Out(WRITE_PORT),
                "tables": Out(TABLE_PORT).array(len(TABLE_ADDRESSES)),
                "fault": Out(Fault),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.walker = walker = TransferWalker()
        m.submodules.reader = reader = Reader(LOAD_RING_WORDS, "distributed", len(self.memory))
        m.submodules.transposer = transposer = Transposer()
        _feed(m, self.unit, walker.transfers)
        wiring.connect(m, walker.bursts, reader.bursts)
        _connect_reader(m, reader, self.memory, self.fault)

        places, words, pairs = walker.places, reader.words, transposer.arriving
        m.d.comb += [
            pairs.valid.eq(places.valid & words.valid),
            pairs.payload.eq(Cat(places.payload, words.payload)),
            places.ready.eq(pairs.ready & words.valid),
            words.ready.eq(pairs.ready & places.valid),
        ]

        placed = transposer.leaving
        place = register(PLACE)
        word = register(WORD)
        holding = Signal()
        advance = ~self.write.valid | self.write.ready
        page = placed.payload.place.address[TABLE_INDEX_BITS:]
        for_table = [page == address >> TABLE_INDEX_BITS for address in TABLE_ADDRESSES.values()]
        with m.If(advance):
            m.d.sync += [
                holding.eq(placed.valid),
                place.eq(placed.payload.place),
                word.eq(placed.payload.word),
                self.write.valid.eq(placed.valid & ~Cat(for_table).any()),
            ]
        for table, chosen in zip(self.tables, for_table, strict=True):
            m.d.sync += table.valid.eq(advance & placed.valid & chosen)
            m.d.comb += [table.index.eq(place.address), table.entry.eq(word.as_value())]
        m.d.comb += [
            placed.ready.eq(advance),
            self.write.address.eq(place.address),
            self.write.data.eq(word),
            self.unit.busy.eq(holding & advance),
        ]
        m.d.sync += self.unit.retire.eq(self.unit.busy & place.final)
        return m


class WeightsUnit(wiring.Component):
    """An instruction retires when its last word is on the chip, whether or not the array has taken it."""

    def __init__(self, ports: int) -> None:
        super().__init__(
            {
                "unit": In(unit_port(WEIGHTS)),
                "memory": Out(MEMORY_READ).array(ports),
                "weights": Out(WORD_STREAM),
                "fault": Out(Fault),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.walker = walker = MemoryWalker()
        m.submodules.reader = reader = Reader(WEIGHT_RING_WORDS, "block", len(self.memory))
        m.submodules.ends = ends = Queue(reader.position, OVERLAPPED_TRANSFERS, slack=1)
        _feed(m, self.unit, walker.walks)
        _connect_reader(m, reader, self.memory, self.fault)

        bursts = walker.bursts
        word = register(WORD)
        m.d.comb += [
            reader.bursts.valid.eq(bursts.valid & ends.room),
            reader.bursts.payload.eq(bursts.payload),
            bursts.ready.eq(reader.bursts.ready & ends.room),
            ends.payload.eq(reader.requested),
            ends.head.ready.eq(ends.head.payload == reader.arrived),
            reader.words.ready.eq(~self.weights.valid | self.weights.ready),
            self.weights.payload.eq(word),
            self.unit.busy.eq(reader.arriving),
        ]
        m.d.sync += [
            ends.push.eq(bursts.valid & bursts.ready & bursts.payload.final),
            self.unit.retire.eq(ends.head.valid & ends.head.ready),
        ]
        with m.If(reader.words.ready):
            m.d.sync += [self.weights.valid.eq(reader.words.valid), word.eq(reader.words.payload)]
        return m


class StoreUnit(wiring.Component):
    """An instruction retires when DDR has answered all its bursts."""

    def __init__(self, ports: int) -> None:
        super().__init__(
            {
                "unit": In(unit_port(TRANSFER)),
                "read": Out(READ_PORT),
                "memory": Out(MEMORY_WRITE).array(ports),
                "fault": Out(Fault),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.walker = walker = TransferWalker()
        m.submodules.dealer = dealer = Dealer(len(self.memory))
        _feed(m, self.unit, walker.transfers)
        wiring.connect(m, walker.bursts, dealer.bursts)
        for number, port in enumerate(self.memory):
            wiring.connect(m, dealer.requests[number], wiring.flipped(port.request))
            m.d.comb += dealer.moved[number].eq(port.sent)
        m.d.comb += dealer.allowed.eq(self._read_words(m, dealer, walker.places) & self._retire(m, dealer))
        return m

    def _read_words(self, m: Module, dealer: Dealer, places: Any) -> Value:
        """Sends the words of each burst that is dealt to its port. Returns whether it can take another."""
        reading = Signal()
        port = register(1)
        last_word = register(BURST_WORD_BITS)
        address = register(len(self.read.address))
        read_port = register(1)
        advance = ~self.read.valid | self.read.ready
        wanted = reading & select(port, [memory.room for memory in self.memory])
        stepping = places.valid & places.ready
        m.d.comb += [
            places.ready.eq(advance & wanted),
            self.read.address.eq(address),
            self.read.yields.eq(1),
            self.unit.busy.eq(self.read.valid & self.read.ready),
        ]
        with m.If(advance):
            m.d.sync += [
                self.read.valid.eq(places.valid & wanted),
                address.eq(places.payload.address),
                read_port.eq(port),
            ]

        # One more burst waits here, so that the scratchpad's grant does not reach back to the AXI ports.
        waiting = Signal()
        next_port = register(1)
        next_last_word = register(BURST_WORD_BITS)
        with m.If(~reading | stepping & (last_word == 0)):
            m.d.sync += [reading.eq(waiting), port.eq(next_port), last_word.eq(next_last_word), waiting.eq(0)]
        with m.Elif(stepping):
            m.d.sync += last_word.eq(last_word - 1)
        with m.If(~waiting):
            m.d.sync += [
                waiting.eq(dealer.dealt),
                next_port.eq(dealer.port),
                next_last_word.eq(dealer.bursts.payload.last_word),
            ]

        arriving, arriving_port = (
            delayed(m, self.unit.busy, READ_LATENCY, reset=True),
            delayed(m, read_port, READ_LATENCY),
        )
        for number, memory in enumerate(self.memory):
            m.d.comb += [memory.push.eq(arriving & (arriving_port == number)), memory.word.eq(self.read.data)]
        return ~waiting

    def _retire(self, m: Module, dealer: Dealer) -> Value:
        """Matches the ports' answers to the bursts in order. Returns whether it can track another."""
        m.submodules.unanswered = unanswered = Queue(
            data.StructLayout({"port": 1, "final": 1}), UNANSWERED_BURSTS
        )
        oldest = unanswered.head
        matched = oldest.valid & oldest.ready
        m.d.comb += [
            unanswered.push.eq(dealer.dealt),
            unanswered.payload.port.eq(dealer.port),
            unanswered.payload.final.eq(dealer.bursts.payload.final),
        ]
        for number, port in enumerate(self.memory):
            answers = Signal(range(MOST_OUTSTANDING + 1), name=f"answers_{number}")
            m.d.sync += answers.eq(answers + port.answered - (matched & (oldest.payload.port == number)))
            with m.If(oldest.payload.port == number):
                m.d.comb += oldest.ready.eq(answers != 0)
            fault = response_fault(port.answered, port.response, Fault.WRITE_SLVERR, Fault.WRITE_DECERR)
            with m.If(fault.any()):
                m.d.comb += self.fault.eq(fault)
        m.d.sync += self.unit.retire.eq(matched & oldest.payload.final)
        return unanswered.room

"""Keeps every unit's queue filled from the start of the memory image."""

from amaranth.hdl import Array, Cat, Const, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import Out
from amaranth.utils import exact_log2

from accelc.hw.architecture import WORD_BYTES
from accelc.hw.isa.common import CHUNK_BYTES, QUEUE_SLOTS, QUEUE_WORD_BITS
from accelc.hw.registers import Fault, Unit
from accelc.hw.rtl.axi import MEMORY_READ, OFFSET_BITS, response_fault
from accelc.hw.rtl.pipeline import Queue, register

BUFFERED_CHUNKS = 2
CHUNK_QUEUE_WORDS = CHUNK_BYTES * 8 // QUEUE_WORD_BITS
CHUNK_MEMORY_WORDS = CHUNK_BYTES // WORD_BYTES
CHUNK_NUMBER_BITS = OFFSET_BITS - exact_log2(CHUNK_MEMORY_WORDS * QUEUE_SLOTS)

QUEUE_WORDS = stream.Signature(QUEUE_WORD_BITS)


class Fetch(wiring.Component):
    """Requests a chunk as soon as a queue's buffer has room for it. END is never taken, which stops that."""

    memory: Out(MEMORY_READ)
    queues: Out(QUEUE_WORDS).array(len(Unit))
    faults: Out(Fault).array(len(Unit))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        request, beat = self.memory.request, self.memory.beat
        slot_bits = exact_log2(QUEUE_SLOTS)
        m.submodules.owners = owners = Queue(slot_bits, BUFFERED_CHUNKS * QUEUE_SLOTS)
        fault = response_fault(beat.valid, beat.response, Fault.FETCH_ERROR, Fault.FETCH_ERROR)

        turn = Signal(range(len(Unit)))
        slot = register(slot_bits)
        chunk = register(CHUNK_NUMBER_BITS)
        requested = [Signal(CHUNK_NUMBER_BITS, name=f"{unit.name.lower()}_requested") for unit in Unit]
        hungry = Signal(len(Unit))
        for unit, chunks, words in zip(Unit, requested, self.queues, strict=True):
            buffer = Queue(QUEUE_WORD_BITS, BUFFERED_CHUNKS * CHUNK_QUEUE_WORDS)
            m.submodules[f"{unit.name.lower()}_buffer"] = buffer
            wiring.connect(m, buffer.head, wiring.flipped(words))
            consumed = Signal(range(2 * buffer.depth), name=f"{unit.name.lower()}_consumed")
            consumed_chunks = consumed[exact_log2(CHUNK_QUEUE_WORDS) :]
            m.d.comb += [
                hungry[unit].eq((chunks - consumed_chunks)[: len(consumed_chunks)] != BUFFERED_CHUNKS),
                buffer.payload.eq(beat.data),
            ]
            with m.If(owners.head.payload == unit):
                m.d.comb += [buffer.push.eq(beat.valid), self.faults[unit].eq(fault)]
            with m.If(words.valid & words.ready):
                m.d.sync += consumed.eq(consumed + 1)
            with m.If(owners.push & (turn == unit)):
                m.d.sync += chunks.eq(chunks + 1)

        with m.If(~request.valid):
            m.d.comb += owners.push.eq(hungry.bit_select(turn, 1))
            m.d.sync += [request.valid.eq(owners.push), slot.eq(turn), chunk.eq(Array(requested)[turn])]
            m.d.sync += turn.eq(turn + 1)
            with m.If(turn == len(Unit) - 1):
                m.d.sync += turn.eq(0)
        with m.Elif(request.ready):
            m.d.sync += request.valid.eq(0)
        m.d.comb += [
            request.burst.offset.eq(Cat(Const(0, exact_log2(CHUNK_MEMORY_WORDS)), slot, chunk)),
            request.burst.last_word.eq(CHUNK_MEMORY_WORDS - 1),
            owners.payload.eq(turn),
            owners.head.ready.eq(beat.valid & beat.last),
        ]
        return m

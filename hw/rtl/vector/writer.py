"""Gathers the output stage's lanes into words, and writes them."""

from functools import reduce
from operator import or_

from amaranth.hdl import Cat, Module, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from accelc.golden.widths import BLOCK, WORD_BITS
from accelc.hw.isa.vector import TILE_WORDS, Geometry
from accelc.hw.rtl.logic import select
from accelc.hw.rtl.pipeline import Queue, delayed, register, staged
from accelc.hw.rtl.ports import WORD, WRITE_PORT
from accelc.hw.rtl.vector.layouts import BEAT, TARGET

QUEUE_WORDS = 64
"""More than the cycles from a read to its write, so that a word can leave in each."""
PLACE = data.StructLayout({"position": range(TILE_WORDS), "kept": 1, "last": 1})
RESULT = data.StructLayout({"word": WORD, "place": PLACE})


class Writer(wiring.Component):
    valid: In(1)
    beat: In(BEAT)
    lanes: In(WORD)
    """Only the output stage's lanes count."""
    targets: In(stream.Signature(TARGET))
    write: Out(WRITE_PORT)
    written: Out(1)
    """A word has left the queue. The reader sees to it that no more than QUEUE_WORDS are on their way."""
    retire: Out(1)

    def __init__(self, geometry: Geometry) -> None:
        super().__init__()
        self.geometry = geometry

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.queue = queue = Queue(RESULT, QUEUE_WORDS)
        self._gather(m, queue)

        result, target = queue.head.payload, self.targets.payload
        free, retires = ~self.write.valid | self.write.ready, Signal()
        address = select(result.place.position[0], list(target.addresses)) + result.place.position[1]
        leaves = queue.head.valid & free
        m.d.comb += [
            queue.head.ready.eq(free),
            self.targets.ready.eq(leaves & result.place.last),
            self.write.address.eq(staged(m, address, "address", enable=free)),
            self.write.data.eq(staged(m, result.word, "data", enable=free)),
        ]
        m.d.sync += [self.written.eq(leaves), self.retire.eq(retires & free)]
        with m.If(free):
            m.d.sync += [
                self.write.valid.eq(queue.head.valid & result.place.kept),
                retires.eq(queue.head.valid & result.place.last & target.retires),
            ]
        return m

    def _gather(self, m: Module, queue: Queue) -> None:
        """A word is one or two beats of all lanes, or in Winograd mode the last eight of one lane."""
        beat = self.beat
        candidates: list[tuple[Value, Value, Value]] = []

        def offer(due: Value, word: Value, position: Value | int, kept: Value, last: Value | int) -> None:
            place = Signal(PLACE)
            m.d.comb += [place.position.eq(position), place.kept.eq(kept), place.last.eq(last)]
            candidates.append((due, word, place.as_value()))

        due, word = self.valid & ~beat.winograd, Cat(list(self.lanes)[: self.geometry.lanes])
        if self.geometry.word_beats == 1:
            offer(due, word, beat.index[0], beat.kept[0], beat.last)
        else:
            offer(due & beat.index[0], Cat(delayed(m, word), word), beat.index[1], beat.kept[0], beat.last)

        completes = self.valid & beat.winograd & beat.last
        for lane, value in enumerate(list(self.lanes)[: TILE_WORDS * self.geometry.winograd]):
            # Each lane waits a cycle longer than the one before, so that the four words come in turn.
            history = register(WORD_BITS * (BLOCK + lane), "history")
            m.d.sync += history.eq(Cat(history[WORD_BITS:], value))
            completes = delayed(m, completes, reset=True)
            kept = delayed(m, beat.kept[lane], lane + 1)
            offer(completes, history[: WORD.size], lane, kept, lane == TILE_WORDS - 1)

        # Clearing all but one costs no LUT, and leaves one LUT a bit to join them.
        words = [staged(m, word, "word", clear=~due) for due, word, _ in candidates]
        places = [staged(m, place, "place", clear=~due) for due, _, place in candidates]
        m.d.comb += [
            queue.push.eq(delayed(m, Cat(due for due, _, _ in candidates).any(), reset=True)),
            queue.payload.eq(Cat(reduce(or_, words), reduce(or_, places))),
        ]

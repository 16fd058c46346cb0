"""Runs the queues' waits, to learn what is sure to have retired before each instruction starts."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from accelc.errors import CheckFailed
from accelc.hw.isa.common import CHUNK_BYTES, PREFETCH_CHUNKS, QUEUE_SLOTS, Opcode
from accelc.hw.isa.encoding import Fields
from accelc.hw.isa.queues import read_queue
from accelc.hw.registers import Unit

Clock = tuple[int, ...]
"""For each Unit, how many of its instructions have surely retired."""


class Step(NamedTuple):
    """One instruction. `number` counts from 1, as waits and listings do."""

    unit: Unit
    number: int
    fields: Fields
    after: Clock


def _latest(*clocks: Clock) -> Clock:
    return tuple(map(max, *clocks))


class _Queue:
    def __init__(self, image: bytes, unit: Unit, memory_bytes: int) -> None:
        self.unit, self.entries = unit, list(read_queue(image, unit))
        if not self.entries or self.entries[-1].opcode != Opcode.END:
            raise CheckFailed(f"the queue of {unit.name} has an illegal instruction, or no end")
        last_chunk = self.entries[-1].position // CHUNK_BYTES + PREFETCH_CHUNKS
        if (last_chunk * QUEUE_SLOTS + unit + 1) * CHUNK_BYTES > memory_bytes:
            raise CheckFailed(f"the queue of {unit.name} is fetched from past the end of the image")
        self.place = self.started = 0
        self.after: Clock = (0,) * len(Unit)
        self.retirements = [self.after]
        """For each count, what has retired once that many of this unit's instructions have."""

    def reaches(self, opcode: Opcode, queues: Sequence["_Queue"]) -> bool:
        """Passes the waits that are met, and says whether `opcode` comes next."""
        while (entry := self.entries[self.place]).opcode == Opcode.WAIT:
            retirements = queues[entry.fields["unit"]].retirements
            if entry.fields["retired"] >= len(retirements):
                break
            self.after = _latest(self.after, retirements[entry.fields["retired"]])
            self.place += 1
        return entry.opcode == opcode

    def start(self) -> Step:
        self.place += 1
        self.started += 1
        return Step(self.unit, self.started, self.entries[self.place - 1].fields, self.after)

    def retire(self, after: Clock) -> Clock:
        clock = list(_latest(after, self.retirements[-1]))
        clock[self.unit] = len(self.retirements)
        self.retirements.append(tuple(clock))
        return self.retirements[-1]

    def describe(self) -> str:
        entry = self.entries[self.place]
        if entry.opcode == Opcode.WAIT:
            return f"{self.unit.name} waits for {Unit(entry.fields['unit']).name} {entry.fields['retired']}"
        return f"{self.unit.name} {'has ended' if entry.opcode == Opcode.END else 'lacks a partner'}"


class Order:
    """Counts on no buffer between WEIGHTS, ARRAY and DRAIN, so the hardware can only be less stuck."""

    def __init__(self, image: bytes, memory_bytes: int, weight_words: Callable[[Unit, Fields], int]) -> None:
        """`weight_words` says what a WEIGHTS instruction gives, or an ARRAY instruction takes."""
        self.queues = [_Queue(image, unit, memory_bytes) for unit in Unit]
        self.weight_words = weight_words
        self.streaming: list[tuple[int, Clock]] = []
        """WEIGHTS instructions under way, each with the end of its words in the stream."""
        self.given = self.taken = 0

    def steps(self) -> Iterator[tuple[Step, ...]]:
        """In an order that the core could take. An ARRAY instruction comes with its DRAIN."""
        moving = True
        while moving:
            moving = False
            for steps in self._round():
                moving = True
                yield steps
        if not all(queue.reaches(Opcode.END, self.queues) for queue in self.queues):
            raise CheckFailed(
                f"the program deadlocks: {', '.join(queue.describe() for queue in self.queues)}"
            )
        if self.given != self.taken:
            raise CheckFailed(f"WEIGHTS streams {self.given:,} words, and ARRAY takes {self.taken:,}")

    def _round(self) -> Iterator[tuple[Step, ...]]:
        for unit in (Unit.LOAD, Unit.VECTOR, Unit.STORE):
            queue = self.queues[unit]
            while queue.reaches(Opcode.RUN, self.queues):
                step = queue.start()
                queue.retire(step.after)
                yield (step,)
        weights, array, drain = (self.queues[unit] for unit in (Unit.WEIGHTS, Unit.ARRAY, Unit.DRAIN))
        while array.reaches(Opcode.RUN, self.queues) and drain.reaches(Opcode.RUN, self.queues):
            needed = self.taken + self.weight_words(Unit.ARRAY, array.entries[array.place].fields)
            while self.given < needed:
                if not weights.reaches(Opcode.RUN, self.queues):
                    return
                step = weights.start()
                self.given += self.weight_words(Unit.WEIGHTS, step.fields)
                self.streaming.append((self.given, step.after))
                yield (step,)
            self.taken = needed
            while self.streaming and self.streaming[0][0] <= needed:
                weights.retire(self.streaming.pop(0)[1])
            computing, draining = array.start(), drain.start()
            computed = array.retire(_latest(computing.after, weights.after))
            drain.retire(_latest(draining.after, computed))
            yield computing, draining._replace(after=_latest(draining.after, computing.after))

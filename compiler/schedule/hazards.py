"""Finds what an instruction must wait for, from the last instruction of each unit to touch each word."""

import numpy as np

from accelc.compiler.schedule.buffers import Box, Buffer
from accelc.compiler.schedule.ddr import MemoryWalk
from accelc.golden.graph import Array, Shape
from accelc.hw.layout import blocks_of
from accelc.hw.registers import Unit

WRITERS = (Unit.LOAD, Unit.DRAIN, Unit.VECTOR)
READERS = (Unit.ARRAY, Unit.VECTOR, Unit.STORE)
READ_MARKS = {unit: len(WRITERS) + index for index, unit in enumerate(READERS)}

Waits = dict[Unit, int]
"""How many instructions of each unit must have retired."""

_latest = np.maximum.reduce


class Hazards:
    def __init__(self, marks: Array, stores: dict[str, Array]) -> None:
        self.marks, self.stores = marks, stores
        self._rings: dict[Buffer, Array] = {}
        self._already_read: dict[tuple[Unit, Buffer, Box], list[Array]] = {}

    @classmethod
    def untouched(cls, words: int) -> "Hazards":
        return cls(np.zeros((len(WRITERS) + len(READERS), words), np.int32), {})

    def copy(self) -> "Hazards":
        """Only the group that makes a tensor stores it, so copies can share what is known of earlier ones."""
        return Hazards(self.marks.copy(), dict(self.stores))

    def read(self, unit: Unit, number: int, buffer: Buffer, box: Box, waits: Waits) -> None:
        """A box of one Buffer object is written once, so reading it again needs no further wait."""
        parts = self._already_read.get(key := (unit, buffer, box))
        if parts is None:
            parts = self._already_read[key] = self._marks(buffer, box)
            for marks in parts:
                for writer, last in zip(
                    WRITERS, _latest(marks[: len(WRITERS)], (1, 2)).tolist(), strict=True
                ):
                    if last and last > waits.get(writer, 0):
                        waits[writer] = last
        for marks in parts:
            marks[READ_MARKS[unit]] = number

    def write(self, unit: Unit, number: int, buffer: Buffer, box: Box, waits: Waits) -> None:
        """A unit's own earlier reads and writes come first without a wait."""
        for marks in self._marks(buffer, box):
            for other, last in zip(WRITERS + READERS, _latest(marks, (1, 2)).tolist(), strict=True):
                if last and other != unit and last > waits.get(other, 0):
                    waits[other] = last
            marks[WRITERS.index(unit)] = number

    def store(self, number: int, tensor: str, shape: Shape, box: Box) -> None:
        if tensor not in self.stores:
            self.stores[tensor] = np.zeros((shape.height, blocks_of(shape.channels)), np.int32)
        self.stores[tensor][box.rows.start : box.rows.stop, box.blocks.start : box.blocks.stop] = number

    def load(self, tensor: str, shape: Shape, walk: MemoryWalk, waits: Waits) -> None:
        if tensor not in self.stores:
            return
        stored = self.stores[tensor]
        blocks, (first, last) = (
            stored.shape[1],
            (end // shape.width for end in (walk.offset, walk.last_offset)),
        )
        stored = stored[first // blocks : last // blocks + 1]
        # A walk that takes the same blocks from each row need not wait for the others.
        row_words = blocks * shape.width
        in_row = walk.offset % row_words + walk.last_word + walk.last_run * walk.run_step
        if in_row < row_words and walk.row_step % row_words == 0:
            stored = stored[:, first % blocks : in_row // shape.width + 1]
        waits[Unit.STORE] = max(waits.get(Unit.STORE, 0), int(stored.max()))

    def _marks(self, buffer: Buffer, box: Box) -> list[Array]:
        """Whole rows of the box's blocks, in one part or, where the ring wraps, two."""
        if (ring := self._rings.get(buffer)) is None:
            words = self.marks[:, buffer.base : buffer.base + buffer.words]
            ring = self._rings[buffer] = words.reshape(-1, buffer.rows, buffer.row_step)
        start = (box.blocks.start - buffer.blocks.start) * buffer.block_step
        blocks = slice(start, start + len(box.blocks) * buffer.block_step)
        first = (buffer.first_row + box.rows.start) % buffer.rows
        end = first + box.rows[-1] + 1 - box.rows.start
        assert end - first <= buffer.rows
        if end <= buffer.rows:
            return [ring[:, first:end, blocks]]
        return [ring[:, first:, blocks], ring[:, : end - buffer.rows, blocks]]

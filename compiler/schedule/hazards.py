"""Finds what an instruction must wait for, from the last instruction of each unit to touch each word."""

import numpy as np

from accelc.compiler.schedule.buffers import Box, Buffer
from accelc.compiler.schedule.ddr import MemoryWalk
from accelc.golden.graph import Array, Shape
from accelc.hw.layout import blocks_of
from accelc.hw.registers import Unit

WRITERS = (Unit.LOAD, Unit.DRAIN, Unit.VECTOR)
READERS = (Unit.ARRAY, Unit.VECTOR, Unit.STORE)

Waits = dict[Unit, int]
"""How many instructions of each unit must have retired."""


def flat(address: int, words: int) -> tuple[Buffer, Box]:
    return Buffer(address, 1, range(1), range(words), words, words), Box(range(1), range(1), range(words))


class Hazards:
    def __init__(self, words: int) -> None:
        self.marks = np.zeros((len(WRITERS) + len(READERS), words), np.int32)
        self.stores: dict[str, Array] = {}

    def copy(self) -> "Hazards":
        """Only the group that makes a tensor stores it, so copies can share what is known of earlier ones."""
        other = Hazards(0)
        other.marks, other.stores = self.marks.copy(), dict(self.stores)
        return other

    def read(self, unit: Unit, number: int, buffer: Buffer, box: Box, waits: Waits) -> None:
        for marks in self._marks(buffer, box):
            for writer, last in zip(WRITERS, marks[: len(WRITERS)].max((1, 2)).tolist(), strict=True):
                if last > waits.get(writer, 0):
                    waits[writer] = last
            marks[len(WRITERS) + READERS.index(unit)] = number

    def write(self, unit: Unit, number: int, buffer: Buffer, box: Box, waits: Waits) -> None:
        """A unit's own earlier reads and writes come first without a wait."""
        for marks in self._marks(buffer, box):
            for other, last in zip(WRITERS + READERS, marks.max((1, 2)).tolist(), strict=True):
                if other != unit and last > waits.get(other, 0):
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
        ring = self.marks[:, buffer.base : buffer.base + buffer.words].reshape(
            -1, buffer.rows, buffer.row_step
        )
        start = (box.blocks.start - buffer.blocks.start) * buffer.block_step
        ring = ring[:, :, start : start + len(box.blocks) * buffer.block_step]
        first = (buffer.first_row + box.rows.start) % buffer.rows
        end = first + box.rows[-1] + 1 - box.rows.start
        assert end - first <= buffer.rows
        return [ring[:, first:end]] if end <= buffer.rows else [ring[:, first:], ring[:, : end - buffer.rows]]

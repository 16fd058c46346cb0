"""Divides a layer's blocks into the chunks that its instructions take."""

from typing import NamedTuple

from accelc.compiler.schedule.buffers import chunked
from accelc.compiler.schedule.kernels import Kernel
from accelc.hw.registers import Unit


class Chunk(NamedTuple):
    kernel: Kernel
    blocks: range
    parameter_offset: int


class Totals(NamedTuple):
    array: int
    vector: int
    weight_words: int
    instructions: int


class Division:
    """Some blocks of a layer, for stripes of about `rows` by `columns`.

    The kernel's helper takes the last blocks: as many as keep it busy for `lent` times the kernel's own time.
    """

    def __init__(self, kernel: Kernel, blocks: range, rows: int, columns: int, lent: float = 0) -> None:
        parts = [(kernel, blocks)]
        if lent and kernel.helper:
            group = kernel.architecture.array_blocks
            own, helped = (
                sum(work.occupancy for work in each.works(rows, blocks[:size], columns)) / len(blocks[:size])
                for each, size in ((kernel, 2 * group), (kernel.helper, group))
            )
            kept = max(
                len(blocks) - group * round(len(blocks) * lent * own / (helped + lent * own) / group), 1
            )
            parts = [(kernel, blocks[:kept]), (kernel.helper, blocks[kept:])]
        self.chunks: list[Chunk] = []
        self.parameter_words = 0
        for each, part in parts:
            for chunk in chunked(part, each.chunk(rows, columns)):
                self.chunks.append(Chunk(each, chunk, self.parameter_words))
                self.parameter_words += each.parameter_words(len(chunk))
        self.uses_array = self.chunks[-1].kernel.unit == Unit.ARRAY
        self._totals: dict[tuple[int, int], Totals] = {}

    def totals(self, rows: int, columns: int) -> Totals:
        if (rows, columns) not in self._totals:
            array = drain = vector = weight_words = instructions = 0
            for kernel, blocks, _ in self.chunks:
                for work in kernel.works(rows, blocks, columns):
                    if kernel.unit == Unit.ARRAY:
                        array, drain = array + work.period, drain + work.drain_cycles
                    else:
                        vector += work.cycles
                    weight_words, instructions = weight_words + work.weight_words, instructions + 1
            self._totals[rows, columns] = Totals(max(array, drain), vector, weight_words, instructions)
        return self._totals[rows, columns]

"""Walks through DDR, what they cost in its time, and a ledger of the time that is already taken."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from accelc.compiler.schedule.buffers import Box
from accelc.golden.graph import Shape
from accelc.hw.architecture import WORD_BYTES
from accelc.hw.layout import blocks_of

BURST_WORDS = 8
BURST_OVERHEAD = 16
BLOCK_BYTES = 32
BLOCK_WORDS = BLOCK_BYTES // WORD_BYTES
PAGE_BYTES = 4096
PAGE_MISS = 64
LEDGER_CYCLES = 512
TRANSFER_WORDS = 1024
"""Loads are about this long, so that work can start on the first while the next is under way."""


class Traffic(NamedTuple):
    words: int
    bursts: float
    cost: float
    """In bytes of the DDR's budget."""


def _pieces(words: int, size: int, alignment: int) -> float:
    """How many aligned pieces of `size` words a run touches, on average, from a multiple of `alignment`."""
    alignment = min(alignment, size)
    return 1 + (words - 1) // alignment * alignment / size


class MemoryWalk(NamedTuple):
    """The fields of the instruction set's walk, with the offset counted from the start of a tensor."""

    offset: int
    last_word: int
    last_run: int = 0
    run_step: int = 0
    last_row: int = 0
    row_step: int = 0

    @property
    def runs(self) -> int:
        return (self.last_run + 1) * (self.last_row + 1)

    @property
    def words(self) -> int:
        return (self.last_word + 1) * self.runs

    @property
    def last_offset(self) -> int:
        return self.offset + self.last_word + self.last_run * self.run_step + self.last_row * self.row_step

    def traffic(self) -> Traffic:
        words, page = self.last_word + 1, PAGE_BYTES // WORD_BYTES
        alignment = math.gcd(BURST_WORDS, self.offset, self.run_step, self.row_step)
        bursts, blocks = (self.runs * _pieces(words, size, alignment) for size in (BURST_WORDS, BLOCK_WORDS))
        pages = _pieces(words, page, 1)
        for last, step in (self.last_run, self.run_step), (self.last_row, self.row_step):
            pages += last * min(pages, step / page)
        return Traffic(self.words, bursts, blocks * BLOCK_BYTES + bursts * BURST_OVERHEAD + pages * PAGE_MISS)


def memory_walk(offset: int, counts: Sequence[int], steps: Sequence[int]) -> MemoryWalk:
    """Loops, from the outermost in. Those that read on without a gap join into one run."""
    words = 1
    outer: list[int] = []
    for count, step in zip(reversed(counts), reversed(steps), strict=True):
        if count > 1 and (outer or step != words):
            outer += [count - 1, step]
        else:
            words *= count
    if len(outer) == 2:
        # The outermost fields are the widest.
        outer = [0, 0, *outer]
    return MemoryWalk(offset, words - 1, *outer)


def box_walk(shape: Shape, box: Box) -> MemoryWalk:
    (rows, blocks, columns), width = box, shape.width
    row_step = blocks_of(shape.channels) * width
    offset = rows.start * row_step + blocks.start * width + columns.start
    return memory_walk(offset, (len(rows), len(blocks), len(columns)), (row_step, width, 1))


def ddr_cost(words: int, runs: int = 1) -> float:
    """In bytes of the DDR's budget, for contiguous runs that start anywhere."""
    each_word = WORD_BYTES * (1 + PAGE_MISS / PAGE_BYTES) + BURST_OVERHEAD / BURST_WORDS
    return words * each_word + runs * (BURST_OVERHEAD + BLOCK_BYTES / 2 + PAGE_MISS / 2)


class DdrLedger:
    """First come, first served: close to the real sharing, and needs no events in time order."""

    def __init__(self, bytes_per_cycle: float) -> None:
        self.capacity = bytes_per_cycle * LEDGER_CYCLES
        self.taken: dict[int, float] = {}

    def after(self, time: float) -> "DdrLedger":
        """A copy that has forgotten everything before `time`."""
        ledger = DdrLedger(self.capacity / LEDGER_CYCLES)
        first = int(time) // LEDGER_CYCLES
        ledger.taken = {period: cost for period, cost in self.taken.items() if period >= first}
        return ledger

    def book(self, start: float, cost: float, cycles: float) -> float:
        """The end of a transfer that would take `cycles` if it had the DDR to itself."""
        rate, period = cost / cycles, int(start) // LEDGER_CYCLES
        while True:
            taken, span = self.taken.get(period, 0.0), (period + 1) * LEDGER_CYCLES - start
            possible = min(rate * span, self.capacity - taken)
            if cost <= possible:
                self.taken[period] = taken + cost
                return start + span * cost / possible
            self.taken[period] = taken + possible
            cost, start, period = cost - possible, start + span, period + 1

"""What transfers cost in DDR time, and a ledger of the time that is already taken."""

from accelc.hw.architecture import WORD_BYTES

BURST_WORDS = 8
BURST_OVERHEAD = 16
BLOCK_BYTES = 32
PAGE_BYTES = 4096
PAGE_MISS = 64
LEDGER_CYCLES = 512
TRANSFER_WORDS = 1024
"""Loads are about this long, so that work can start on the first while the next is under way."""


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

"""The self-test's first program: it copies words from DDR to the scratchpad and back."""

from accelc.boards.image_format import PAGE_BYTES
from accelc.hw.architecture import WORD_BYTES
from accelc.hw.isa.queues import assemble, run, wait
from accelc.hw.registers import Unit

COPIED_BYTES = 2 * PAGE_BYTES
"""Enough bursts to use every port, and few enough for the smallest scratchpad."""
SOURCE = 2 * PAGE_BYTES
DESTINATION = SOURCE + COPIED_BYTES
REGION_BYTES = DESTINATION + COPIED_BYTES
CYCLE_LIMIT = 1_000_000


def round_trip_program() -> bytes:
    words = COPIED_BYTES // WORD_BYTES

    def transfer(unit: Unit, offset: int) -> bytes:
        memory = {"offset": offset // WORD_BYTES, "last_word": words - 1}
        return run(unit, {"memory": memory, "scratchpad": {"last_column": words - 1, "column_step": 1}})

    store = [wait(Unit.LOAD, 1), transfer(Unit.STORE, DESTINATION)]
    return assemble({Unit.LOAD: [transfer(Unit.LOAD, SOURCE)], Unit.STORE: store})

"""Instructions that move words between DDR and the chip."""

from amaranth.lib import data

from accelc.hw.isa.common import ADDRESS_BITS, BLOCK_COUNT_BITS, RING, SIZE_BITS, STEP_BITS

MEMORY_WALK = data.StructLayout(
    {
        "offset": 28,
        "last_word": 22,
        "last_run": BLOCK_COUNT_BITS,
        "run_step": 20,
        "last_row": SIZE_BITS,
        "row_step": 23,
    }
)
"""Visits the words offset + row * row_step + run * run_step + word, counted from the BASE register."""

SCRATCHPAD_WALK = data.StructLayout(
    {
        "address": ADDRESS_BITS,
        "ring": RING,
        "last_column": 16,
        "column_step": STEP_BITS,
        "last_block": BLOCK_COUNT_BITS,
        "block_step": ADDRESS_BITS,
        "last_row": SIZE_BITS,
        "row_step": ADDRESS_BITS,
    }
)
"""Visits address + row * row_step + block * block_step + column * column_step, wrapped by `ring`."""

TRANSFER = data.StructLayout({"memory": MEMORY_WALK, "transpose": 1, "scratchpad": SCRATCHPAD_WALK})
"""LOAD and STORE. The two walks visit the same number of words, and need not have the same shape.

Only LOAD reads `transpose`. The words then come in eights, and word i of each eight that the scratchpad gets
holds lane i of the eight from memory.
"""

WEIGHTS = data.StructLayout({"memory": MEMORY_WALK})
"""Appends words to the array's weight stream."""

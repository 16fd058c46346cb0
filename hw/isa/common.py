"""Fields and formats that several units share.

A field named last_* holds a count less one. Scratchpad addresses are in words, and add modulo
2**ADDRESS_BITS, so that a walk may start in the padding before a buffer.
"""

from amaranth.hdl import signed
from amaranth.lib import data, enum

from accelc.golden import widths
from accelc.hw.registers import Unit

ADDRESS_BITS = 17
SIZE_BITS = 13
"""Rows or columns of a map."""
COORDINATE = signed(SIZE_BITS + 1)
BLOCK_COUNT_BITS = 12
STEP_BITS = 7
"""A stride or a dilation."""
KERNEL_BITS = SIZE_BITS

RING = data.StructLayout({"limit": ADDRESS_BITS, "size": ADDRESS_BITS})
"""A buffer of rows that wraps: `size` is subtracted, once, from an address at or past `limit`."""

ACTIVATION = data.StructLayout(
    {"low": signed(widths.WIDE_BITS), "high": signed(widths.WIDE_BITS), "table": 1, "companded": 1}
)

CHANNEL = data.StructLayout(
    {
        "bias": signed(widths.ACCUMULATOR_BITS),
        "pre_shift": widths.PRE_SHIFT_BITS,
        "post_shift": widths.POST_SHIFT_BITS,
    }
)
"""The output stage's parameters for one channel. In memory each takes CHANNEL_BITS."""
CHANNEL_BITS = 64
CHANNELS_PER_WORD = widths.BLOCK * widths.WORD_BITS // CHANNEL_BITS

TABLE_ENTRY = data.StructLayout(
    {"base": signed(widths.TABLE_BASE_BITS), "delta": signed(widths.TABLE_DELTA_BITS)}
)
"""In memory each takes a word."""
TABLE_ENTRIES = 1 << widths.TABLE_INDEX_BITS
TABLE_SPACE = 1 << (ADDRESS_BITS - 1)
TABLE_ADDRESSES = {Unit.DRAIN: TABLE_SPACE, Unit.VECTOR: TABLE_SPACE + TABLE_ENTRIES}
"""A load to these addresses fills a unit's activation table."""


class Opcode(enum.IntEnum, shape=4):
    """The low bits of an instruction's first word. Any other value is an illegal instruction."""

    RUN = 1
    """The unit's own layout follows the opcode, over as many words as it needs."""
    WAIT = 2
    END = 3


OPCODE_BITS = 4
QUEUE_WORD_BITS = 64

WAIT = data.StructLayout({"unit": Unit, "retired": 24})
"""Hold the queue until `unit` has retired this many RUN instructions."""

CHUNK_BYTES = 128
QUEUE_SLOTS = 8
"""Queues are interleaved from the start of the image: chunk n of unit u is chunk n * QUEUE_SLOTS + u."""
PREFETCH_CHUNKS = 2
"""The most chunks that are fetched after the one that holds END."""


def queue_words(layout: data.Layout) -> int:
    return -(-(OPCODE_BITS + layout.size) // QUEUE_WORD_BITS)

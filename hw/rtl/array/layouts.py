"""What passes between the parts of the array."""

from amaranth.hdl import Value, signed
from amaranth.lib import data

from accelc.golden.widths import ACCUMULATOR_BITS, BLOCK, WORD_BITS
from accelc.hw.architecture import Architecture
from accelc.hw.isa.array import PIXEL_BITS, SWEEP
from accelc.hw.isa.common import ADDRESS_BITS, COORDINATE

SUM = signed(ACCUMULATOR_BITS)
GROUP_BLOCK_BITS = 3
WEIGHT_INDEX = range(2 * BLOCK << GROUP_BLOCK_BITS)
"""Counts the words of a pass, or of a group's parameters."""

POINTER_BITS = PIXEL_BITS + 2
"""Pointers into the operand and result rings count on past the ring's depth, so that they can be compared."""

TAP = data.StructLayout(
    {
        "sweep": SWEEP,
        "address": ADDRESS_BITS,
        "y": COORDINATE,
        "x": COORDINATE,
        "blank": 1,
        # Winograd combines each word with the one that lies one or two rows below it.
        "partner_step": ADDRESS_BITS,
        "partner_rows": 2,
        "subtract": 1,
    }
)

PASS = data.StructLayout(
    {
        "last_pixel": PIXEL_BITS,
        "last_block": GROUP_BLOCK_BITS,
        "last_weight": WEIGHT_INDEX,
        "product": 1,
        "pad_inputs": range(BLOCK),
        "winograd": 1,
        "opens_group": 1,
        "fresh": 1,
        "final": 1,
        "reads_upper": 1,
        "writes_upper": 1,
        "retires": 1,
    }
)
"""A pass adds to one half of the accumulators, unless `fresh`, and writes a half, or the results if `final`.

In Winograd mode it stands for four passes, one for each column of the transformed tile.
"""

LOADED_PASS = data.StructLayout({"job": PASS, "column": 2})

STEP = data.StructLayout({"fresh": 1, "final": 1, "read_address": PIXEL_BITS, "write_address": PIXEL_BITS})
"""One pixel of one pass."""


def operands_layout(architecture: Architecture) -> data.ArrayLayout:
    """Winograd's input transform adds a bit."""
    return data.ArrayLayout(signed(WORD_BITS + architecture.dense_winograd), BLOCK)


def distance(ahead: Value, behind: Value) -> Value:
    return (ahead - behind)[:POINTER_BITS]


def is_past(ahead: Value, behind: Value) -> Value:
    return distance(behind, ahead)[-1]

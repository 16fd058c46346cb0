"""The connections between units. Each signature is seen from the side that starts a transfer."""

from amaranth.hdl import signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from accelc.golden.widths import BLOCK, TABLE_INDEX_BITS, WORD_BITS
from accelc.hw.isa.common import ADDRESS_BITS, TABLE_ENTRY

WORD = data.ArrayLayout(signed(WORD_BITS), BLOCK)
WORD_STREAM = stream.Signature(WORD)

READ_LATENCY = 4

READ_PORT = wiring.Signature(
    {"valid": Out(1), "address": Out(ADDRESS_BITS), "yields": Out(1), "ready": In(1), "data": In(WORD)}
)
"""`data` comes READ_LATENCY cycles after the one with `valid` and `ready`.

A port that has time to spare `yields` its bank to those that do not. `ready` depends on every port's
`valid`, `address` and `yields`, so those must come early in the cycle.
"""

WRITE_PORT = wiring.Signature(
    {"valid": Out(1), "address": Out(ADDRESS_BITS), "data": Out(WORD), "ready": In(1)}
)
"""A read in any later cycle sees the word."""

TABLE_PORT = wiring.Signature({"valid": Out(1), "index": Out(TABLE_INDEX_BITS), "entry": Out(TABLE_ENTRY)})


def unit_port(instruction: data.Layout) -> wiring.Signature:
    """From a queue to its unit.

    The unit may read `instruction` for as long as it leaves `ready` low, and may overlap several. It pulses
    `retire` for each in order, once all that the instruction reads is read and all that it writes is written.
    `busy` marks the cycles in which it does work.
    """
    return wiring.Signature(
        {"valid": Out(1), "instruction": Out(instruction), "ready": In(1), "retire": In(1), "busy": In(1)}
    )

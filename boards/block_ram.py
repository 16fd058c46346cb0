"""How Yosys maps a memory with one write port and one read port to block RAMs."""

from functools import cache
from typing import NamedTuple

BYTE_BITS = 9
"""Each has its own write enable, so slices from different depths can share a block at that grain."""
MULTIPLEXER_COST = 0.5


class MemoryMapping(NamedTuple):
    cost: float
    bram36: float
    slices: int
    """Of the depth. A multiplexer in LUTs chooses among them."""


class _Block(NamedTuple):
    bram36: float
    address_bits: int
    widths: tuple[int, ...]
    cost: int


_BLOCKS = (_Block(0.5, 14, (1, 2, 4, 9, 18, 36), 129), _Block(1, 15, (1, 2, 4, 9, 18, 36, 72), 257))


@cache
def map_memory(width: int, depth: int) -> MemoryMapping:
    """The cheapest of one kind of block in one shape, by the costs of `memory_libmap`."""
    mappings = []
    for block in _BLOCKS:
        for halvings, block_width in enumerate(block.widths):
            slices = -(-depth >> (block.address_bits - halvings))
            grain = min(BYTE_BITS, block_width)
            count = -(-slices * -(-width // grain) * grain // block_width)
            selecting = (slices - 1) * width + slices * (slices > 1)
            cost = count * block.cost + MULTIPLEXER_COST * selecting
            mappings.append(MemoryMapping(cost, count * block.bram36, slices))
    return min(mappings)

"""Parts of tensors, and the scratchpad buffers that hold them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from accelc.hw.isa.common import ADDRESS_BITS


def hull(spans: Iterable[range]) -> range:
    starts, stops = zip(*((span.start, span.stop) for span in spans), strict=True)
    return range(min(starts), max(stops))


def overlap(first: range, second: range) -> range:
    return range(max(first.start, second.start), min(first.stop, second.stop))


def shifted(span: range, offset: int) -> range:
    return range(span.start + offset, span.stop + offset)


def chunked(span: range, size: int) -> list[range]:
    return [span[start : start + size] for start in range(0, len(span), size)]


def divided(span: range, parts: int, unit: int = 1) -> list[range]:
    """Parts of nearly equal size, each a whole number of units except the last."""
    units = -(-len(span) // unit)
    return [span[units * part // parts * unit : units * (part + 1) // parts * unit] for part in range(parts)]


class Box(NamedTuple):
    """A part of a tensor, in the tensor's own coordinates."""

    rows: range
    blocks: range
    columns: range

    @property
    def words(self) -> int:
        return len(self.rows) * len(self.blocks) * len(self.columns)


@dataclass(frozen=True, eq=False, slots=True)
class Buffer:
    """Holds some blocks and columns of the latest `rows` rows of a tensor, as [row][block][column]."""

    base: int
    rows: int
    blocks: range
    columns: range
    block_step: int
    row_step: int
    first_row: int = 0
    """Where row 0 lies in the ring."""

    @property
    def words(self) -> int:
        return self.rows * self.row_step

    @property
    def ring(self) -> dict[str, int]:
        return {"limit": self.base + self.words, "size": self.words}

    def address(self, row: int, block: int, column: int) -> int:
        """Where a walk starts. The row and the column may lie in the padding before the map."""
        address = (
            self.base
            + (self.first_row + row if row < 0 else (self.first_row + row) % self.rows) * self.row_step
            + (block - self.blocks.start) * self.block_step
            + (column - self.columns.start)
        )
        return address % (1 << ADDRESS_BITS)

    def row_steps(self, rows: int) -> int:
        return rows * self.row_step % (1 << ADDRESS_BITS)


def flat(address: int, words: int) -> tuple[Buffer, Box]:
    return Buffer(address, 1, range(1), range(words), words, words), Box(range(1), range(1), range(words))

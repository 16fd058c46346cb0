"""Parts of tensors, and the scratchpad buffers that hold them."""

from dataclasses import dataclass
from typing import NamedTuple

from accelc.hw.isa.common import ADDRESS_BITS


class Box(NamedTuple):
    """A part of a tensor, in the tensor's own coordinates."""

    rows: range
    blocks: range
    columns: range

    @property
    def words(self) -> int:
        return len(self.rows) * len(self.blocks) * len(self.columns)


@dataclass(frozen=True)
class Buffer:
    """Holds some blocks and columns of the latest `rows` rows of a tensor, as [row][block][column]."""

    base: int
    rows: int
    blocks: range
    columns: range
    block_step: int
    row_step: int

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
            + (row if row < 0 else row % self.rows) * self.row_step
            + (block - self.blocks.start) * self.block_step
            + (column - self.columns.start)
        )
        return address % (1 << ADDRESS_BITS)

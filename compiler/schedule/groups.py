"""A group: consecutive layers, fused into stages that pass their tensors through rings of rows.

A group runs in steps: for each slice of channels, for each strip of columns, for each stripe of rows. A stage
with a lead works that many steps ahead, so that units that feed each other can run at the same time.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from operator import add
from typing import NamedTuple

from accelc.compiler.schedule.chunks import Division
from accelc.compiler.schedule.network import Node


class Overlap(IntEnum):
    """Which producers lead their consumers. Each level adds to the one before, and takes more memory."""

    NONE = 0
    LOADS = 1
    ARRAY_INPUTS = 2
    ALL = 3


class Tiling(NamedTuple):
    stripes: int
    slice_blocks: int
    strips: int
    overlap: Overlap
    lent: float = 0
    """The time that the array gives to each depthwise layer, as a multiple of the vector unit's."""
    band_rows: int = 0
    """For a lone warp whose source does not fit: each stripe is sampled from one band of it after another."""


class Usage(NamedTuple):
    """Cycles of each resource, instructions, and scratchpad words."""

    array: float = 0
    vector: float = 0
    load: float = 0
    store: float = 0
    ddr: float = 0
    instructions: int = 0
    words: int = 0

    def plus(self, other: "Usage") -> "Usage":
        return Usage._make(map(add, self, other))


@dataclass(eq=False, slots=True)
class Stage:
    """Computes a tensor, or, without a kernel, loads it.

    `row_ends` is for each stripe, `blocks` and `divisions` for each slice, and `columns` for each strip.
    """

    node: Node
    row_ends: list[int]
    blocks: list[range]
    columns: list[range]
    stored_columns: list[range] | None
    """Strips overlap where a consumer needs a margin; each column is stored once."""
    divisions: list[Division] = field(default_factory=list)
    lead: int = 0
    kept: bool = False
    """Every slice and strip needs the same box, so it is loaded once."""
    banded: bool = False
    """A warp's source, loaded band by band as part of the warp's own step."""
    ring_rows: int = 0
    block_step: int = 0
    row_step: int = 0
    parameter_words: int = 0
    """For one slice."""

    @property
    def engines(self) -> list[str]:
        return list({chunk.kernel.engine: None for division in self.divisions for chunk in division.chunks})

    @property
    def uses_array(self) -> bool:
        return bool(self.divisions) and self.divisions[0].uses_array

    @property
    def parameter_slots(self) -> int:
        return min(2, len(self.blocks))


class Group(NamedTuple):
    start: int
    end: int
    tiling: Tiling
    stages: tuple[Stage, ...]
    """Producers first."""
    usage: Usage

    @property
    def steps(self) -> int:
        last = self.stages[-1]
        return self.tiling.stripes * len(last.blocks) * len(last.columns)

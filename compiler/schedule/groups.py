"""A group: consecutive layers, fused into stages that pass their tensors through rings of rows.

A group runs in steps: for each slice of channels, for each strip of columns, for each stripe of rows. A stage
with a lead works that many steps ahead, so that units that feed each other can run at the same time.
"""

from enum import IntEnum
from typing import NamedTuple

from accelc.compiler.schedule.extents import Extent, Usage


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


class Stage(NamedTuple):
    extent: Extent
    lead: int
    ring_rows: int


class Group(NamedTuple):
    start: int
    end: int
    tiling: Tiling
    stages: tuple[Stage, ...]
    """Producers first."""
    usage: Usage

    @property
    def steps(self) -> int:
        last = self.stages[-1].extent
        return self.tiling.stripes * len(last.blocks) * len(last.columns)

    @property
    def own_stages(self) -> tuple[Stage, ...]:
        """Without the loads, which come first."""
        return self.stages[self.start - self.end :]

    @property
    def lead(self) -> int:
        return max([stage.lead for stage in self.stages])

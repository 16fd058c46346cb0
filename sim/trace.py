"""When each instruction of a frame started and completed, and what had happened by then."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from accelc.hw.registers import ACTIVITY, Unit

Counts = NDArray[np.int64]
_CYCLE, _ISSUED, _RETIRED, _READ, _WRITTEN, _FIRST_ACTIVITY = range(6)


@dataclass(frozen=True)
class Events:
    """A row for each instruction of one unit, in order. Totals cover the cycles before the event's own."""

    cycles: Counts
    read_bytes: Counts
    written_bytes: Counts
    activity: Counts
    """[instruction, bit of registers.ACTIVITY]: the cycles in which that bit was high."""

    def busy(self, unit: Unit) -> Counts:
        return self.activity[:, ACTIVITY["busy"].offset + unit]

    def total(self, flag: str) -> Counts:
        """`flag` is a one-bit field of registers.ACTIVITY, such as "array_lacks_weights"."""
        return self.activity[:, ACTIVITY[flag].offset]


@dataclass(frozen=True)
class Trace:
    issue: dict[Unit, Events]
    retire: dict[Unit, Events]


def parse_trace(raw: bytes) -> Trace:
    """Reads the rows that the harness writes."""
    table = np.frombuffer(raw, np.int64).reshape(-1, _FIRST_ACTIVITY + ACTIVITY.size)

    def events(column: int, unit: Unit) -> Events:
        rows = table[table[:, column] >> unit & 1 == 1]
        return Events(rows[:, _CYCLE], rows[:, _READ], rows[:, _WRITTEN], rows[:, _FIRST_ACTIVITY:])

    return Trace(
        {unit: events(_ISSUED, unit) for unit in Unit}, {unit: events(_RETIRED, unit) for unit in Unit}
    )

"""Where things are, in metres.

A *location* is fixed to the conveyor: it runs downstream from a reference point, round the belt's loop.
A *position* is fixed to the belt: it runs upstream from the spot that was at the reference at time 0.
So position + location is the distance that the belt has travelled.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

DIRECTIONS = {"right": (0, 1), "left": (0, -1), "down": (1, 1), "up": (1, -1)}
"""The axis of the picture (0 is x) along which the belt moves, and the sign of its motion."""


class Span(NamedTuple):
    start: float
    end: float

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2

    @property
    def length(self) -> float:
        return max(self.end - self.start, 0)

    def gap(self, other: "Span") -> float:
        """Negative where they overlap."""
        return max(self.start, other.start) - min(self.end, other.end)

    def within(self, other: "Span") -> "Span":
        return Span(max(self.start, other.start), min(self.end, other.end))

    def joined(self, other: "Span") -> "Span":
        return Span(min(self.start, other.start), max(self.end, other.end))


class Patch(NamedTuple):
    """A rectangle on the belt. Its positions keep counting from lap to lap."""

    along: Span
    across: Span

    @property
    def area(self) -> float:
        return self.along.length * self.across.length

    def within(self, other: "Patch") -> "Patch":
        return Patch(self.along.within(other.along), self.across.within(other.across))

    def joined(self, other: "Patch") -> "Patch":
        return Patch(self.along.joined(other.along), self.across.joined(other.across))

    def is_near(self, other: "Patch", along: float, across: float) -> bool:
        return self.along.gap(other.along) <= along and self.across.gap(other.across) <= across

    def overlap(self, other: "Patch") -> float:
        """Intersection over union."""
        shared = self.within(other).area
        return shared / (self.area + other.area - shared) if shared else 0


@dataclass(frozen=True)
class Belt:
    speed: float
    length: float | None = None
    """Of the whole loop."""
    stop_time: float = 0

    def wrapped(self, distance: float) -> float:
        return distance % self.length if self.length else distance

    def stop_location(self, position: float, time: float) -> float:
        """Where a position comes to rest, if the belt brakes evenly from `time` on."""
        return self.wrapped(self.speed * (time + self.stop_time / 2) - position)


@dataclass(frozen=True)
class View:
    """How one camera sees the belt."""

    offset: float
    """The location of the picture's centre."""
    direction: str
    metres_per_pixel: float

    def patch(self, box: Sequence[float], size: Sequence[int], travelled: float) -> Patch:
        """Of a box (left, top, right, bottom) in a picture of `size` (width, height)."""
        axis, sign = DIRECTIONS[self.direction]
        ends = (sign * (pixel - size[axis] / 2) * self.metres_per_pixel for pixel in box[axis::2])
        return Patch(
            Span(*sorted(travelled - self.offset - end for end in ends)),
            Span(*(pixel * self.metres_per_pixel for pixel in box[1 - axis :: 2])),
        )

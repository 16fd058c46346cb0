"""Nests of loops as the hardware runs them: every sum wraps at its own width."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from accelc.errors import CheckFailed
from accelc.golden.graph import Array
from accelc.hw.isa.common import ADDRESS_BITS
from accelc.hw.isa.encoding import Fields

ADDRESS_MASK = (1 << ADDRESS_BITS) - 1
MOST_VISITS = 1 << 24
"""Of one instruction. This bounds the time and memory that a corrupt one can take."""
THINNED_ABOVE = 1 << 16
_Y, _X = 20, 40
"""An address and two coordinates share one integer, far enough apart that no carry crosses."""


class Loop(NamedTuple):
    visits: int
    address: int = 0
    y: int = 0
    x: int = 0


class Map(NamedTuple):
    """A read outside it is padding, and touches nothing."""

    height: int
    width: int
    bits: int
    """Of a coordinate, which is compared without its sign."""


EVERYWHERE = Map(1, 1, 0)


def _require_few(visits: int) -> None:
    if visits > MOST_VISITS:
        raise CheckFailed(f"it makes more than {MOST_VISITS:,} accesses")


def offsets(start: int, loops: Iterable[tuple[int, int]]) -> Array:
    """Each visit in order, given the count and the step of each loop from the outermost on."""
    visits = np.array([start])
    for count, step in loops:
        if count != 1:
            _require_few(len(visits) * count)
            visits = np.add.outer(visits, np.arange(count) * step).ravel()
    return visits


def touched(start: Loop, loops: Iterable[Loop], within: Map = EVERYWHERE) -> Array:
    """The addresses that the loops visit inside the map, in any order."""
    coordinate = (1 << within.bits) - 1
    mask = ADDRESS_MASK | coordinate << _Y | coordinate << _X

    def packed(loop: Loop) -> int:
        return loop.address & ADDRESS_MASK | (loop.y & coordinate) << _Y | (loop.x & coordinate) << _X

    visits = np.array([packed(start)])
    for loop in loops:
        if loop.visits == 0 or (loop.visits > 1 and packed(loop)):
            if len(visits) * loop.visits > THINNED_ABOVE:
                visits = np.unique(visits)
            _require_few(len(visits) * loop.visits)
            index = np.arange(loop.visits)
            steps = index * loop.address & ADDRESS_MASK
            steps |= (index * loop.y & coordinate) << _Y | (index * loop.x & coordinate) << _X
            visits = np.add.outer(steps, visits).ravel() & mask
    if within.bits:
        visits = visits[((visits >> _Y & coordinate) < within.height) & (visits >> _X < within.width)]
    return visits & ADDRESS_MASK


def wrapped(addresses: Array, ring: Fields) -> Array:
    addresses = addresses & ADDRESS_MASK
    return np.where(addresses >= ring["limit"], (addresses - ring["size"]) & ADDRESS_MASK, addresses)

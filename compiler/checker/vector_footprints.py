"""What a VECTOR instruction reads and writes."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from accelc.compiler.checker.walks import ADDRESS_MASK, EVERYWHERE, Loop, Map, offsets, touched, wrapped
from accelc.errors import CheckFailed
from accelc.golden.graph import Array
from accelc.golden.widths import BLOCK, COORDINATE_BITS, COORDINATE_FRACTION_BITS
from accelc.hw.isa.encoding import Fields, decode
from accelc.hw.isa.vector import (
    CHANNEL_PAIRS,
    COEFFICIENT,
    COEFFICIENTS,
    MOVES,
    POSITION_BITS,
    Geometry,
    Mode,
)

Loops = dict[str, Loop]
"""From the innermost out."""
Constants = Callable[[int], int | None]
"""The word at an address of the scratchpad, if it is one of the program's constants."""


def _steps(moves: Fields, last: Mapping[str, int]) -> dict[str, int]:
    """How far each loop's count moves a value. A move also undoes the loops inside its own."""
    steps, undone = {}, 0
    for loop in reversed(MOVES[1:]):
        steps[loop] = moves[loop] + undone if loop in moves else 0
        undone += steps[loop] * last[loop]
    return steps


def _loops(vector: Fields, operand: str) -> Loops:
    """Only the source has a place in the map."""
    last = vector["last"]
    walks = [vector[operand]["walk"], *([vector["y"], vector["x"]] if operand == "source" else [])]
    steps = [_steps(walk, last) for walk in walks]
    return {loop: Loop(last[loop] + 1, *(step[loop] & ADDRESS_MASK for step in steps)) for loop in steps[0]}


def _without(loops: Loops, name: str, visits: int) -> Loops:
    return loops | {name: loops[name]._replace(visits=loops[name].visits - visits)}


def _blocks(
    vector: Fields, operand: str, start: Loop, loops: Loops, within: Map, pairs: bool
) -> Iterator[Array]:
    """Each step's first word, and with `pairs` that of the job's second block."""
    ring = vector[operand]["ring"]
    yield wrapped(touched(start, loops.values(), within), ring)
    if pairs:
        loops = _without(loops, "kernel_column" if vector["reduces"] else "job", vector["short_job"])
        start = start._replace(address=start.address + vector[operand]["partner"])
        yield wrapped(touched(start, loops.values(), within), ring)


def _sampled_rows(vector: Fields, constants: Constants) -> Array:
    """The upper row of each sample. Where data decides that, it may be any."""
    warp, last, height = vector["warp"], vector["last"], vector["height"]
    words = (constants(vector["parameters"] + index) for index in range(COEFFICIENTS // 2, COEFFICIENTS))
    known = [decode(COEFFICIENT, word)["offset"] for word in words if word is not None]
    if warp["theta"] or len(known) < COEFFICIENTS // 2:
        return np.arange(-1, height + 1)
    across, down, corner = known
    first = corner + down * warp["first_row"] + across * warp["first_column"]
    y = offsets(first, [(last["row"] + 1, down), (last["column"] + 1, across)])
    spare_bits = 64 - COORDINATE_BITS
    return np.unique(y << spare_bits >> spare_bits + COORDINATE_FRACTION_BITS)


def _warp_reads(
    vector: Fields, start: Loop, loops: Loops, pairs: bool, constants: Constants
) -> Iterator[Array]:
    """Whole rows."""
    warp = vector["warp"]
    expected = {"kernel_column": 1, "kernel_row": warp["row_step"], "column": 0, "row": 0}
    if any(loops[name].address != step for name, step in expected.items()):
        raise CheckFailed("its walk does not visit the four neighbours of each sample")
    upper = _sampled_rows(vector, constants)
    owned = (warp["first_band"] | (upper >= warp["owned_start"])) & (
        warp["last_band"] | (upper < warp["owned_stop"])
    )
    rows = np.concatenate([upper[owned != 0], upper[owned != 0] + 1])
    rows = (
        rows.clip(0, vector["height"] - 1) if warp["clamp"] else rows[(rows >= 0) & (rows < vector["height"])]
    )
    top, bottom = (int(rows.min()), int(rows.max()) + 1) if len(rows) else (0, 0)
    band = {"column": Loop(vector["width"], 1), "row": Loop(bottom - top, warp["row_step"])}
    start = Loop(1, start.address + top * warp["row_step"])
    yield from _blocks(vector, "source", start, band | {"job": loops["job"]}, EVERYWHERE, pairs)
    if warp["theta"]:
        yield np.array([vector["second"]["walk"]["start"]])


def _reads(vector: Fields, geometry: Geometry, constants: Constants) -> Iterator[Array]:
    mode, source, pairs = vector["mode"], vector["source"], geometry.job_blocks == 2
    if mode == Mode.WINOGRAD and not geometry.winograd:
        raise CheckFailed("this architecture has no depthwise Winograd")
    channels = BLOCK if mode == Mode.WINOGRAD else CHANNEL_PAIRS * geometry.job_blocks
    words = (vector["last"]["job"] + 1) * (channels + vector["weights"] * geometry.job_blocks)
    yield (vector["parameters"] + np.arange(words + COEFFICIENTS * (mode == Mode.WARP))) & ADDRESS_MASK

    start = Loop(1, source["walk"]["start"], vector["y"]["start"], vector["x"]["start"])
    loops, within = _loops(vector, "source"), Map(vector["height"], vector["width"], POSITION_BITS)
    if mode == Mode.WARP:
        yield from _warp_reads(vector, start, loops, pairs, constants)
    elif mode == Mode.WINOGRAD:
        below = Loop(2, source["partner"], y=1)
        yield wrapped(touched(start, [below, *loops.values()], within), source["ring"])
    else:
        yield from _blocks(vector, "source", start, loops, within, pairs)
    if mode in (Mode.ADD, Mode.MULTIPLY, Mode.GATE):
        if loops["kernel_column"] != Loop(2):
            raise CheckFailed("its kernel columns do not take the two operands in turn")
        start, pairs = Loop(1, vector["second"]["walk"]["start"]), pairs and not vector["spreads"]
        yield from _blocks(vector, "second", start, _loops(vector, "second"), EVERYWHERE, pairs)


def _writes(vector: Fields, geometry: Geometry) -> Iterator[Array]:
    destination, loops = vector["destination"], _loops(vector, "destination")
    start = destination["walk"]["start"]
    if vector["mode"] != Mode.WINOGRAD:
        pairs = geometry.job_blocks == 2 and not vector["reduces"]
        yield from _blocks(vector, "destination", Loop(1, start), loops, EVERYWHERE, pairs)
        return
    # The first column of a row only starts a tile.
    start += loops["column"].address
    for lower in range(2):
        for right in range(2):
            kept = _without(loops, "row", lower * vector["short_row"])
            kept = _without(kept, "column", 1 + right * vector["short_column"])
            corners = touched(Loop(1, start + lower * destination["partner"]), kept.values())
            yield wrapped(corners, destination["ring"]) + right


def vector_reads(vector: Fields, geometry: Geometry, constants: Constants) -> Array:
    return np.concatenate(list(_reads(vector, geometry, constants)))


def vector_writes(vector: Fields, geometry: Geometry) -> Array:
    """A warp over several bands writes each pixel in one of them. Each counts as writing all."""
    return np.concatenate(list(_writes(vector, geometry)))

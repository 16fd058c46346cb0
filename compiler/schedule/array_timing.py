"""How long the array and its drain take for one instruction."""

from typing import NamedTuple

from accelc.compiler.schedule.buffers import chunked
from accelc.golden.widths import BLOCK
from accelc.hw.architecture import WORD_BYTES, Architecture
from accelc.hw.isa.array import shortest_pass
from accelc.hw.isa.common import CHANNEL_BITS

PARAMETER_WORDS = BLOCK * CHANNEL_BITS // 8 // WORD_BYTES
TILE_OUTPUTS = 4
TILE_TERMS = 8
"""Cycles in which the drain makes one row of a Winograd tile, for one block."""
RESULT_LATENCY = 16


class Work(NamedTuple):
    """What one instruction takes of its engine."""

    cycles: int
    weight_words: int = 0
    drain_cycles: int = 0
    drain_after: int = 0
    """Cycles from the array's start until the drain has a result."""
    drain_tail: int = 0
    """Cycles that the drain still needs when the array has finished."""
    drain_slack: int = 0
    """Cycles that the drain can fall behind before the array has to wait."""
    after_drain: int = 0
    """Cycles that the array still needs when the drain has finished the instruction before."""
    weight_runs: int = 1
    """Separate runs of words in DDR that the weights come from."""
    read_cycles: int = 0
    """In which the feeders read the scratchpad."""

    @property
    def period(self) -> int:
        """The array's cycles in a run of such instructions."""
        return max(self.cycles, self.after_drain + self.drain_tail)

    @property
    def occupancy(self) -> int:
        return max(self.period, self.drain_cycles)


def _pass_cycles(architecture: Architecture, pixels: int, weight_words: int) -> int:
    shortest = shortest_pass(architecture)
    return max(pixels + (shortest if pixels < shortest else 0), weight_words + 1)


def direct_work(architecture: Architecture, pixels: int, taps: int, blocks: int) -> Work:
    passes = -(-taps // architecture.array_taps)
    return _passes_work(architecture, pixels, passes, architecture.array_inputs, blocks)


def product_work(architecture: Architecture, pixels: int, input_blocks: int, blocks: int) -> Work:
    groups = -(-blocks // architecture.array_blocks)
    work = _passes_work(architecture, pixels, input_blocks, BLOCK, blocks)
    return work._replace(weight_runs=groups * (input_blocks + 1))


def _passes_work(architecture: Architecture, pixels: int, passes: int, words: int, blocks: int) -> Work:
    """Each pass takes `words` of weights for each block of outputs."""
    groups = [len(group) for group in chunked(range(blocks), architecture.array_blocks)]
    cycles = [
        (passes - 1) * _pass_cycles(architecture, pixels, words * size)
        + max(pixels, (words + PARAMETER_WORDS) * size + 1)
        for size in groups
    ]
    return Work(
        cycles=sum(cycles),
        weight_words=blocks * (passes * words + PARAMETER_WORDS),
        drain_cycles=pixels * blocks,
        drain_after=cycles[0] - pixels,
        drain_tail=pixels * (groups[-1] - 1),
        drain_slack=architecture.accumulator_depth * groups[0],
        after_drain=sum(cycles[1:]) + pixels - architecture.accumulator_depth * groups[0],
        read_cycles=pixels * passes * len(groups),
    )


def winograd_work(architecture: Architecture, tiles: int, positions: int, taps: int, blocks: int) -> Work:
    """Each group makes four rows of products, and the last three each put a set of results in the ring.

    The drain makes the upper outputs from the first two sets, and then the lower ones from the last two.
    """
    pairs, groups = -(-taps // architecture.array_taps), chunked(range(blocks), architecture.array_blocks)
    # What a third set lacks of room, until the drain frees one: a column as it goes, the rest as it ends.
    lacking = 12 * tiles - architecture.accumulator_depth
    time = drain_start = drain_end = 0.0

    def written(unhindered: float, short: int, one_pass: int) -> float:
        if short <= 0 or not drain_end:
            return unhindered
        if short <= tiles:
            return max(unhindered, drain_start + (drain_end - drain_start) * short / tiles)
        return max(unhindered, drain_end + min(short / tiles - 1, 4) * one_pass)

    drain_after = waits_at = 0.0
    for group in groups:
        one_pass = _pass_cycles(architecture, tiles, architecture.array_inputs * len(group))
        row, drain_row = pairs * max(2 * positions, 4 * one_pass), TILE_TERMS * len(group) * tiles
        time += max(0, TILE_OUTPUTS * PARAMETER_WORDS * len(group) - tiles)
        time = written(time + 2 * row, lacking, one_pass)
        waits_at = waits_at or time + row * (lacking <= tiles) - one_pass * max(lacking / tiles - 1, 0)
        time = written(time + row, lacking + 4 * tiles, one_pass)
        drain_start = max(drain_end, time - one_pass + RESULT_LATENCY)
        drain_after, drain_end = drain_after or drain_start, drain_start + drain_row
        time = written(time + row, lacking, one_pass)
        drain_start = max(drain_end, time - one_pass + RESULT_LATENCY)
        drain_end = drain_start + drain_row
    return Work(
        cycles=round(time),
        weight_words=blocks * (16 * pairs * architecture.array_inputs + TILE_OUTPUTS * PARAMETER_WORDS),
        drain_cycles=2 * TILE_TERMS * tiles * blocks,
        drain_after=round(drain_after),
        drain_tail=round(drain_end - time),
        drain_slack=round(drain_end - time) + drain_row * (lacking <= 0),
        after_drain=round(time - waits_at),
        read_cycles=8 * positions * pairs * len(groups),
    )

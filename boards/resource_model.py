"""What Yosys would make of an architecture, without running it.

DSPs and block RAMs are counted from the RTL's structure. LUTs and flip-flops are sums of terms, whose weights
`python -m accelc.sim.resource_fit` fits to synthesized units.
"""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from accelc.boards.block_ram import MemoryMapping, map_memory
from accelc.boards.resources import Resources
from accelc.golden import widths
from accelc.golden.widths import BLOCK, WORD_BITS
from accelc.hw.architecture import WEIGHT_RING_WORDS, Architecture

WEIGHTS_FILE = Path(__file__).with_name("resource_weights.json")
FORMAT_VERSION = 1
FITTED = ("lut", "lut_memory", "ff")
JOINED = "joined"

WORD = BLOCK * WORD_BITS
SHALLOWEST_PIECE = 512
SHALLOWEST_LUT_RAM = 32
SAMPLER_DSPS = 2


class UnitModel(NamedTuple):
    dsp: int
    bram36: float
    terms: dict[str, float]
    """The quantities that its LUTs and flip-flops grow with."""


def _tables(lanes: int) -> float:
    """Each lane of an output stage has its own copy of the activation table."""
    entry_bits = widths.TABLE_BASE_BITS + widths.TABLE_DELTA_BITS
    return lanes * map_memory(entry_bits, 1 << widths.TABLE_INDEX_BITS).bram36


def _bank_pieces(core: Architecture) -> list[MemoryMapping]:
    """A bank is a memory for each power of two in its depth."""
    units = -(-core.scratchpad_words // (core.scratchpad_banks * SHALLOWEST_PIECE))
    return [
        map_memory(WORD, SHALLOWEST_PIECE << bit) for bit in range(units.bit_length()) if units >> bit & 1
    ]


def bank_slices(core: Architecture) -> int:
    """The rows of block RAM that a bank's read chooses among. With many, that is the core's slowest path."""
    return sum(piece.slices for piece in _bank_pieces(core))


def _chassis(core: Architecture) -> UnitModel:
    banks = core.scratchpad_banks
    bram36 = banks * sum(piece.bram36 for piece in _bank_pieces(core))
    bram36 += map_memory(WORD, WEIGHT_RING_WORDS).bram36
    terms: dict[str, float] = {
        "fixed": 1,
        "banks": banks,
        "further_slices": banks * (bank_slices(core) - 1),
        "two_ports": core.axi_ports >= 2,
        "four_ports": core.axi_ports >= 4,
    }
    return UnitModel(0, bram36, terms)


def _array(core: Architecture) -> UnitModel:
    depth, outputs, taps = core.accumulator_depth, core.array_outputs, core.array_taps
    columns = outputs + core.paired_products
    sums = map_memory(columns * widths.ACCUMULATOR_BITS, depth).bram36
    operands = map_memory(WORD + BLOCK * core.dense_winograd, depth).bram36
    # The drain keeps the channel parameters of two groups, in a power of two of entries.
    group = core.array_blocks * (4 if core.dense_winograd else 1)
    terms: dict[str, float] = {
        "fixed": 1,
        "feeders": taps,
        "input_transforms": taps * core.dense_winograd,
        "output_transform": core.dense_winograd,
        "paired": core.paired_products,
        "outputs": outputs,
        "weights": outputs * core.array_inputs,
        "paired_outputs": outputs * core.paired_products,
        "channel_ring": max(1 << (2 * group).bit_length(), SHALLOWEST_LUT_RAM),
    }
    return UnitModel(columns * core.array_rows, 2 * sums + taps * operands + _tables(BLOCK), terms)


def _vector(core: Architecture) -> UnitModel:
    terms: dict[str, float] = {
        "fixed": 1,
        "multipliers": core.depthwise_lanes,
        "lanes": core.vector_lanes,
        "winograd": core.depthwise_winograd,
    }
    return UnitModel(core.depthwise_lanes + SAMPLER_DSPS, _tables(core.vector_lanes), terms)


def _joined(core: Architecture) -> UnitModel:
    """An engine of 8 lanes leaves a read port idle, and synthesis of the whole core removes its crossbar."""
    idle_ports = (core.array_inputs == BLOCK) + (core.depthwise_lanes == BLOCK)
    return UnitModel(0, 0, {"fixed": 1, "idle_crossings": idle_ports * core.scratchpad_banks})


UNITS: dict[str, Callable[[Architecture], UnitModel]] = {
    "chassis": _chassis,
    "array": _array,
    "vector": _vector,
    JOINED: _joined,
}


@cache
def _shipped_weights() -> Mapping[str, Any]:
    weights: dict[str, Any] = json.loads(WEIGHTS_FILE.read_bytes())
    return weights


def estimate_resources(
    architecture: Architecture, weights: Mapping[str, Any] | None = None, only: Iterable[str] = UNITS
) -> Resources:
    """`weights` has, for each fitted column, unit and term, what one of that term costs.

    It also has the logic delay for each number of `bank_slices`, from 1.
    """
    weights = weights or _shipped_weights()
    units = {name: UNITS[name](architecture) for name in only}
    terms = [(name, term, amount) for name, unit in units.items() for term, amount in unit.terms.items()]
    return Resources(
        dsp=sum(unit.dsp for unit in units.values()),
        bram36=sum(unit.bram36 for unit in units.values()),
        logic_delay_ns=weights["logic_delay_ns"][: bank_slices(architecture)][-1],
        **{
            column: round(sum(weights[column][name][term] * amount for name, term, amount in terms))
            for column in FITTED
        },
    )

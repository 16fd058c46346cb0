"""What Yosys would make of an architecture, without running it.

DSPs and block RAMs are counted from the RTL's structure. LUTs and flip-flops are sums of terms, whose weights
`python -m accelc.sim.resource_fit` fits to synthesized units.
"""

import json
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from accelc.boards.block_ram import map_memory
from accelc.boards.resources import Resources
from accelc.golden import widths
from accelc.golden.widths import BLOCK, WORD_BITS
from accelc.hw.architecture import Architecture

WEIGHTS_FILE = Path(__file__).with_name("resource_weights.json")
FORMAT_VERSION = 1
FITTED = ("lut", "lut_memory", "ff")

WORD = BLOCK * WORD_BITS
SHALLOWEST_PIECE = 512
WEIGHT_RING_WORDS = 512


class UnitModel(NamedTuple):
    dsp: int
    bram36: float
    terms: dict[str, float]
    """The quantities that its LUTs and flip-flops grow with."""


def _tables(lanes: int) -> float:
    """Each lane of an output stage has its own copy of the activation table."""
    entry_bits = widths.TABLE_BASE_BITS + widths.TABLE_DELTA_BITS
    return lanes * map_memory(entry_bits, 1 << widths.TABLE_INDEX_BITS).bram36


def _chassis(core: Architecture) -> UnitModel:
    banks = core.scratchpad_banks
    units = -(-core.scratchpad_words // (banks * SHALLOWEST_PIECE))
    depths = (SHALLOWEST_PIECE << bit for bit in range(units.bit_length()) if units >> bit & 1)
    pieces = [map_memory(WORD, depth) for depth in depths]
    bram36 = banks * sum(piece.bram36 for piece in pieces) + map_memory(WORD, WEIGHT_RING_WORDS).bram36
    return UnitModel(0, bram36, {"fixed": 1, "banks": banks, "ports": core.axi_ports})


def _array(core: Architecture) -> UnitModel:
    feeders, depth = core.array_inputs // BLOCK, core.accumulator_depth
    columns = core.array_outputs + core.paired_products
    dsp = columns * core.array_inputs // (1 + core.paired_products)
    sums = map_memory(columns * widths.ACCUMULATOR_BITS, depth).bram36
    operands = map_memory(WORD + BLOCK * core.dense_winograd, depth).bram36
    terms: dict[str, float] = {"fixed": 1, "weights": core.array_inputs * core.array_outputs}
    return UnitModel(dsp, 2 * sums + feeders * operands + _tables(BLOCK), terms)


def _vector(core: Architecture) -> UnitModel:
    terms: dict[str, float] = {"fixed": 1, "lanes": core.depthwise_lanes, "outputs": core.vector_lanes}
    return UnitModel(core.depthwise_lanes + 2, _tables(core.vector_lanes), terms)


UNITS: dict[str, Callable[[Architecture], UnitModel]] = {
    "chassis": _chassis,
    "array": _array,
    "vector": _vector,
}


@cache
def _shipped_weights() -> Mapping[str, Any]:
    weights: dict[str, Any] = json.loads(WEIGHTS_FILE.read_bytes())
    return weights


def estimate_resources(architecture: Architecture, weights: Mapping[str, Any] | None = None) -> Resources:
    """`weights` has, for each fitted column, unit and term, what one of that term costs."""
    weights = weights or _shipped_weights()
    units = {name: model(architecture) for name, model in UNITS.items()}
    terms = [(name, term, amount) for name, unit in units.items() for term, amount in unit.terms.items()]
    return Resources(
        dsp=sum(unit.dsp for unit in units.values()),
        bram36=sum(unit.bram36 for unit in units.values()),
        logic_delay_ns=weights["logic_delay_ns"],
        **{
            column: round(sum(weights[column][name][term] * amount for name, term, amount in terms))
            for column in FITTED
        },
    )

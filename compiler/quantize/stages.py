"""How the output stage computes each activation, and at what precision."""

from typing import NamedTuple

import numpy as np

from accelc.compiler.quantize import tables
from accelc.compiler.quantize.scaling import bits_to_fit, scale, to_integers
from accelc.compiler.quantize.statistics import Interval
from accelc.golden.activations import STEEP
from accelc.golden.graph import Activation, Array
from accelc.golden.output_stage import TABLE_REACH, WIDE_MAX, WIDE_MIN
from accelc.golden.widths import POST_SHIFT_BITS, WIDE_BITS, WORD_BITS

MAX_POST_SHIFT = (1 << POST_SHIFT_BITS) - 1
# One bit stays unused, so that a value which overflows the wide value also counts as a saturation.
SPARE_BITS = WIDE_BITS - WORD_BITS - 1
RELU_LIKE = frozenset({"hard_swish", "silu", "mish", "gelu", "gelu_tanh"})
EXP_SPAN = 12
"""This far below its largest result, an exponential rounds to zero."""
COMPANDED_MARGIN = 4
"""A companded table clips its input without a count, and has octaves to spare."""


class StagePlan(NamedTuple):
    """Fraction bits, for each channel: of the wide value, of the activation's result, and of the word."""

    wide_bits: Array
    result_bits: Array
    word_bits: Array
    low: int = WIDE_MIN
    high: int = WIDE_MAX
    table: Array | None = None
    companded: bool = False


def _clip(low: float, high: float, most: Array, wanted: Array) -> StagePlan:
    reach = scale(WORD_BITS - 1 - np.minimum(most, wanted).min())
    if (low == 0 or low < -reach) and (high == 0 or high > reach):
        # Such limits mean the same in every format, so each channel can have its own.
        bits = np.minimum(most, wanted)
        return StagePlan(bits, bits, bits, 0 if low == 0 else WIDE_MIN, 0 if high == 0 else WIDE_MAX)
    shared = min(most.min(), wanted.min() + SPARE_BITS)
    limits = to_integers(np.clip([low, high], WIDE_MIN * scale(-shared), WIDE_MAX * scale(-shared)), shared)
    bits = np.full_like(wanted, shared)
    return StagePlan(bits, bits, np.minimum(wanted, shared), *limits.tolist())


def _leaky(activation: Activation, sums: Interval, most: Array, wanted: Array) -> StagePlan:
    """Scaling commutes with this function, so one table serves every format."""
    # The table clips without a count, so it must span no less than the word does.
    bits = np.minimum(np.minimum(most, wanted + 1), bits_to_fit(np.maximum(-sums.low, 0), TABLE_REACH))
    return StagePlan(
        bits, bits, np.minimum(wanted, bits), 0, WIDE_MAX, tables.table_beside_relu(activation, 0)
    )


def _table_input_bits(activation: Activation, sums: Interval, most: Array, less_relu: bool) -> int:
    """The function's own scale, which layers then share, unless the sums leave most of that table unused."""
    snug = int(bits_to_fit(2 * sums.magnitude.max(), TABLE_REACH))
    natural = tables.natural_bits(activation, less_relu)
    return min(snug if natural is None else max(snug, natural), int(most.min()))


def _relu_like(activation: Activation, sums: Interval, most: Array, wanted: Array) -> StagePlan:
    shared = min(_table_input_bits(activation, sums, most, True), int(wanted.min()) + SPARE_BITS + 1)
    bits = np.full_like(wanted, shared)
    table = tables.table_beside_relu(activation, shared)
    return StagePlan(bits, bits, np.minimum(wanted, shared), 0, WIDE_MAX, table)


def _tabulated(activation: Activation, sums: Interval, most: Array, wanted: Array) -> StagePlan:
    shared = _table_input_bits(activation, sums, most, False)
    table, bits = tables.whole_table(activation, shared, int(wanted.min()) + MAX_POST_SHIFT)
    return _from_table(table, shared, bits, wanted)


def _from_table(table: Array, input_bits: int, bits: int, wanted: Array) -> StagePlan:
    wide_bits, result_bits = np.full_like(wanted, input_bits), np.full_like(wanted, bits)
    return StagePlan(wide_bits, result_bits, np.minimum(wanted, bits), 0, 0, table)


def _steep(activation: Activation, sums: Interval, most: Array, wanted: Array) -> StagePlan:
    word_bits, companded = int(wanted.min()), activation.name != "exp"
    if companded:
        fitting = bits_to_fit(COMPANDED_MARGIN * sums.magnitude.max(), WIDE_MAX)
    else:
        highest = (WORD_BITS - 1 - word_bits) * np.log(2)
        fitting = bits_to_fit(max(highest, EXP_SPAN - highest), TABLE_REACH)
    shared = int(min(fitting, most.min()))
    table, bits = tables.steep_table(activation, shared, word_bits, companded)
    return _from_table(table, shared, bits, np.full_like(wanted, word_bits))._replace(companded=companded)


def plan_stage(activation: Activation, sums: Interval, most: Array, wanted: Array) -> StagePlan:
    """`most` is the accumulator's fraction bits at their best, and `wanted` the word's."""
    match activation:
        case Activation("identity"):
            return _clip(-np.inf, np.inf, most, wanted)
        case Activation("clip", (low, high)):
            return _clip(low, high, most, wanted)
        case Activation("leaky_relu", (alpha,)) if abs(alpha) * TABLE_REACH < tables.BASE_MAX:
            return _leaky(activation, sums, most, wanted)
        case Activation(name) if name in RELU_LIKE:
            return _relu_like(activation, sums, most, wanted)
        case Activation(name) if name in STEEP:
            return _steep(activation, sums, most, wanted)
    return _tabulated(activation, sums, most, wanted)


def plan_gain(gain: float, most: Array, wanted: Array) -> StagePlan:
    """No activation, but a small correction of scale."""
    bits = np.minimum(most, wanted + 1)
    return StagePlan(bits, bits, np.minimum(wanted, bits), table=tables.gain_table(gain))

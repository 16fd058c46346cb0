"""Joins the sums of all the multipliers into one."""

from collections.abc import Callable, Sequence

from amaranth.hdl import Cat, Const, Module, Mux, Value, signed

from accelc.golden.widths import ACCUMULATOR_BITS, MAX_PRODUCT_TERMS, WORD_BITS
from accelc.hw.isa.vector import Geometry
from accelc.hw.rtl.logic import add
from accelc.hw.rtl.pipeline import delayed, register, staged

SQUARE_BITS = 2 * WORD_BITS - 2


def _tree(m: Module, values: Sequence[Value], join: Callable[[Value, Value], Value]) -> Value:
    while len(values) > 1:
        values = [staged(m, join(a, b), "joined") for a, b in zip(values[::2], values[1::2], strict=True)]
    return values[0]


def reduction(m: Module, geometry: Geometry, lanes: Sequence[Value], first: Value, maximum: Value) -> Value:
    """The sum or the `maximum` over the lanes of a step's beats, `reduction_lag` cycles after the `first`."""
    levels = geometry.reduction_lag - geometry.step_beats
    # These two steer wide adders. A reset keeps them out of shift LUTs, whose outputs are slow.
    restarts = delayed(m, first, levels, reset=True)
    maximum = delayed(m, maximum, geometry.reduction_lag, reset=True)

    sum_bits = SQUARE_BITS + (-(-MAX_PRODUCT_TERMS // geometry.multipliers)).bit_length()
    beat_sum = _tree(m, [lane[:sum_bits] for lane in lanes], lambda a, b: a + b)
    total = register(signed(ACCUMULATOR_BITS), "total")
    m.d.sync += total.eq(add(Cat(beat_sum, Const(0)), Mux(restarts, 0, total), Const(0), ACCUMULATOR_BITS))

    words = [lane[:WORD_BITS].as_signed() for lane in lanes]
    beat_peak = _tree(m, words, lambda a, b: Mux((a - b)[-1], b, a))
    peak = register(signed(WORD_BITS), "peak")
    with m.If(restarts | (peak - beat_peak)[-1]):
        m.d.sync += peak.eq(beat_peak)
    return Mux(maximum, peak, total)

"""The transforms of an exact Winograd F(2x2, 3x3), around the multipliers.

The last adder on each side also lets the other modes' values through, which takes no more LUTs.
"""

from collections.abc import Sequence

from amaranth.hdl import Cat, Const, Module, Mux, Value, signed

from accelc.golden.widths import ACCUMULATOR_BITS, WORD_BITS
from accelc.hw.isa.vector import WINOGRAD_ROWS
from accelc.hw.rtl.logic import add, select
from accelc.hw.rtl.pipeline import delayed, register, staged
from accelc.hw.rtl.ports import WORD

SIDE = 4
SCALE_BITS = 2
SUM_BITS = 2 * WORD_BITS + 3 + SCALE_BITS
"""Four times a sum of nine products fits, so whatever leads to it can wrap."""
INPUT_TERMS = ((0, 2, True), (1, 2, False), (2, 1, True), (1, 3, True))
"""For each row of the input transform: two indices, and whether the second is subtracted."""


def tile_of_channel(
    m: Module, words: Sequence[Value], shifts: Value, holds: Value, channel: Value
) -> list[Value]:
    """One channel of the held tile, column after column, a cycle later.

    Words shift in two at a time, so a tile keeps the last two columns of the one before. `holds` copies them.
    """
    window = [register(WORD, "window") for _ in range(SIDE * SIDE)]
    with m.If(shifts):
        m.d.sync += [old.eq(new) for old, new in zip(window, [*window[len(words) :], *words], strict=True)]
    tile = [staged(m, word, "tile", enable=holds) for word in window]
    return [staged(m, select(channel, list(word)), "pixel") for word in tile]


def transform_input(
    m: Module, tile: Sequence[Value], winograd: Value, others: Sequence[Value]
) -> list[Value]:
    """The multipliers' operands: from `tile` two cycles later, or from `others` one cycle later."""
    operands: list[Value] = []
    for row in WINOGRAD_ROWS:
        upper, lower, subtracts = INPUT_TERMS[row]
        pairs = zip(tile[upper::SIDE], tile[lower::SIDE], strict=True)
        halfway = [staged(m, a - b if subtracts else a + b, "halfway", clear=~winograd) for a, b in pairs]
        for left, right, subtracts in INPUT_TERMS:
            term = Mux(winograd, ~halfway[right] if subtracts else halfway[right], others[len(operands)])
            carry = winograd if subtracts else Const(0)
            operands.append(staged(m, add(halfway[left], term, carry, WORD_BITS + 2), "operand"))
    return operands


def transform_output(
    m: Module, products: Sequence[Value], winograd: Value, others: Sequence[Value]
) -> list[Value]:
    """Accumulators: from `products` three cycles later, or from `others` one cycle later.

    `products` are row 2, and rows 0 and 3 with row 1 already added.
    """

    def wrap(value: Value) -> Value:
        return value[:SUM_BITS].as_signed()

    middle, top, bottom = (
        [wrap(value) for value in products[i : i + SIDE]] for i in range(0, 3 * SIDE, SIDE)
    )
    rows = (
        [staged(m, wrap(a + b), "upper") for a, b in zip(top, middle, strict=True)],
        [staged(m, wrap(a - b), "lower") for a, b in zip(bottom, middle, strict=True)],
    )
    terms = [(row[1] + row[2], row[0]) for row in rows] + [(row[1] - row[2], row[3]) for row in rows]
    accumulators = []
    for (inner, outer), other in zip(terms, others, strict=True):
        inner = staged(m, wrap(inner), "inner", clear=~winograd)
        term = Mux(winograd, delayed(m, outer), wrap(other.shift_left(SCALE_BITS)))
        low = add(inner, term, Const(0), SUM_BITS)[SCALE_BITS:]
        high = Mux(winograd, low[-1].replicate(ACCUMULATOR_BITS - len(low)), other[len(low) :])
        accumulators.append(register(signed(ACCUMULATOR_BITS), "accumulator"))
        m.d.sync += accumulators[-1].eq(Cat(low, high))
    return accumulators

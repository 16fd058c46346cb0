"""From accumulators to words, as golden.output_stage does it, in a pipeline that never stalls."""

from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from accelc.golden.output_stage import LINEAR_BITS, MANTISSA_BITS
from accelc.golden.widths import (
    ACCUMULATOR_BITS,
    OCTAVE_BITS,
    POST_SHIFT_BITS,
    TABLE_FRACTION_BITS,
    TABLE_INDEX_BITS,
    WIDE_BITS,
    WORD_BITS,
)
from accelc.hw.isa.common import ACTIVATION, CHANNEL, TABLE_ENTRIES, TABLE_ENTRY
from accelc.hw.rtl.logic import add, select
from accelc.hw.rtl.pipeline import delayed, register, staged
from accelc.hw.rtl.ports import TABLE_PORT

BOOTH_ROWS = TABLE_FRACTION_BITS // 2
POSITION_BITS = TABLE_INDEX_BITS + TABLE_FRACTION_BITS
SHIFT_WAYS = 1 << OCTAVE_BITS // 2

# The cycle in which each intermediate value is in its register.
WIDE_CYCLE = 3
ENTRY_CYCLE = WIDE_CYCLE + 2
ACTIVATED_CYCLE = ENTRY_CYCLE + BOOTH_ROWS + 2


def _exceeds(value: Value, bits: int) -> Value:
    """Whether a signed value needs more than `bits`."""
    top = value[bits - 1 :]
    return top.any() & ~top.all()


def _saturated(value: Value, bits: int, overflow: Value, negative: Value) -> Value:
    return Cat(Mux(overflow, (~negative).replicate(bits - 1), value[: bits - 1]), negative).as_signed()


def _shift_step(m: Module, value: Value, amount: Value, unit: int, bits: int) -> tuple[Value, Value]:
    """`value` >> (`amount` * `unit`) cut to `bits`, and whether the cut lost anything."""
    shifted, lost = register(signed(bits), "shifted"), register(1, "lost")
    with m.Switch(amount):
        for steps in range(1 << len(amount)):
            with m.Case(steps):
                option = value.shift_right(steps * unit)
                m.d.comb += [shifted.eq(option), lost.eq(_exceeds(option, bits) if len(option) > bits else 0)]
    return shifted, lost


def _widen(m: Module, accumulator: Value, channel: data.View) -> Value:
    biased = staged(m, (accumulator + channel.bias)[:ACCUMULATOR_BITS].as_signed(), "biased")
    amount = delayed(m, channel.pre_shift)
    coarse, coarse_lost = _shift_step(m, biased, amount[3:], 8, WIDE_BITS + 7)
    coarse, coarse_lost, negative, amount = (
        delayed(m, value) for value in (coarse, coarse_lost, biased[-1], amount[:3])
    )
    fine, fine_lost = _shift_step(m, coarse, amount[1:], 2, WIDE_BITS + 1)
    exact, exact_lost = _shift_step(m, fine, amount[0], 1, WIDE_BITS)
    return staged(m, _saturated(exact, WIDE_BITS, coarse_lost | fine_lost | exact_lost, negative), "wide")


def _clip(m: Module, wide: Value, low: Value, high: Value, late_low: Value, late_high: Value) -> Value:
    """Takes two cycles. The late limits are those of the second."""
    below, above = delayed(m, (wide - low)[-1]), delayed(m, (high - wide)[-1])
    return staged(m, Mux(above, late_high, Mux(below, late_low, delayed(m, wide))), "clipped")


def _highest(flags: list[Value]) -> Value:
    """The number of the last flag that is set, counting from one, or else zero."""
    number: Value = Const(0)
    for index, flag in enumerate(flags):
        number = Mux(flag, index + 1, number)
    return number


def _position(m: Module, wide: Value, companded: Value) -> tuple[Value, Value]:
    """The table's segment a cycle later, and the place in it a cycle after that.

    Two four-way shifts bring the mantissa down by its octave. A plain table uses them too, at the one
    distance that leaves the wide value's low bits in place.
    """
    sign, plain_shift = wide[-1], MANTISSA_BITS - LINEAR_BITS + 1
    scaled = Cat(sign.replicate(plain_shift), wide[:-1])
    plain_coarse, plain_fine = divmod(plain_shift, SHIFT_WAYS)
    windows = [scaled[way * SHIFT_WAYS :][: MANTISSA_BITS + SHIFT_WAYS] for way in range(SHIFT_WAYS)]
    reached = [window[MANTISSA_BITS:] != sign.replicate(SHIFT_WAYS) for window in windows[1:]]
    coarse = Mux(companded, _highest(reached), plain_coarse)
    window, coarse = staged(m, select(coarse, windows), "window"), delayed(m, coarse)
    beyond = staged(m, _exceeds(wide, POSITION_BITS), "beyond", clear=companded)
    plain_top = delayed(m, wide[MANTISSA_BITS : POSITION_BITS - 1])
    sign, companded = delayed(m, sign), delayed(m, companded)

    fine = _highest([bit ^ sign for bit in window[MANTISSA_BITS + 1 :]])
    octave = Cat(fine, coarse)
    # Octave 0 has no leading one to drop, so its steps are those of octave 1.
    shift = Mux(companded, fine | (octave == 0), plain_fine)
    mantissa = select(shift, [window[way:][:MANTISSA_BITS] for way in range(SHIFT_WAYS)])
    top = Mux(companded, octave ^ sign.replicate(OCTAVE_BITS), plain_top)
    segment = _saturated(Cat(mantissa[TABLE_FRACTION_BITS:], top), TABLE_INDEX_BITS, beyond, sign)
    fraction, beyond, sign = (delayed(m, value) for value in (mantissa[:TABLE_FRACTION_BITS], beyond, sign))
    return segment, _saturated(fraction, TABLE_FRACTION_BITS + 1, beyond, sign)[:-1]


def _booth_row(total: Value, factor: Value, digit: Value) -> Value:
    """`total` + `factor` * (digit[0] + digit[1] - 2 * digit[2]), in one LUT a bit."""
    bits = len(factor) + 2
    size = Mux(digit[0] ^ digit[1], factor, Mux(digit[1] ^ digit[2], factor.shift_left(1), 0))
    term = Cat(size, size[-1])[:bits] ^ digit[2].replicate(bits)
    return add(total, term.as_signed(), digit[2], bits)


def _rise(m: Module, delta: Value, fraction: Value) -> Value:
    """`delta` * `fraction` with one fraction bit, BOOTH_ROWS cycles later."""
    # The lowest bit needs no adder. The other seven make four Booth digits.
    total, digits = Mux(fraction[0], delta, 0).shift_left(1), Cat(Const(0), fraction[1:], Const(0))
    for _ in range(BOOTH_ROWS):
        total = staged(m, _booth_row(total.shift_right(2), delta, digits[:3]), "rise")
        delta, digits = delayed(m, delta), delayed(m, digits[2:], reset=True)
    return total


class _Lane(wiring.Component):
    """Inputs are due in cycle 0, unless their comments give another."""

    accumulator: In(signed(ACCUMULATOR_BITS))
    channel: In(CHANNEL)
    activation: In(ACTIVATION)
    """In WIDE_CYCLE."""
    late_activation: In(ACTIVATION)
    """One cycle after that."""
    uses_table: In(1)
    """In ENTRY_CYCLE."""
    table: In(TABLE_PORT)
    word: Out(signed(WORD_BITS))
    saturating: Out(1)
    """One cycle ahead of `word`."""

    def elaborate(self, platform: object) -> Module:
        m = Module()
        wide = _widen(m, self.accumulator, self.channel)
        early, late = self.activation, self.late_activation
        clipped = _clip(m, wide, early.low, early.high, late.low, late.high)
        base, delta, fraction = self._look_up(m, wide)
        based = staged(m, delayed(m, clipped) + base, "based")

        # A reset keeps this short delay out of the LUTs.
        based = delayed(m, based, BOOTH_ROWS - 1, reset=True)
        rise = _rise(m, delta, fraction)
        self._narrow(m, staged(m, add(based, rise.shift_right(1), rise[0], WIDE_BITS + 1), "activated"))
        return m

    def _look_up(self, m: Module, wide: Value) -> tuple[Value, Value, Value]:
        """The segment's base and rise, and the place in it, one cycle after ENTRY_CYCLE."""
        segment, fraction = _position(m, wide, self.activation.companded)
        m.submodules.entries = entries = memory.Memory(
            shape=TABLE_ENTRY.size, depth=TABLE_ENTRIES, init=[], attrs={"ram_style": "block"}
        )
        write, read = entries.write_port(), entries.read_port()
        m.d.comb += [
            write.en.eq(self.table.valid),
            write.addr.eq(self.table.index),
            write.data.eq(self.table.entry),
            read.addr.eq(Cat(segment[:-1], ~segment[-1])),
        ]
        entry = register(TABLE_ENTRY)
        m.d.sync += entry.eq(Mux(self.uses_table, read.data, 0))
        return entry.base, entry.delta, delayed(m, fraction)

    def _narrow(self, m: Module, activated: Value) -> None:
        # Shifting one place less leaves the bit that rounds.
        amount = delayed(m, self.channel.post_shift, ACTIVATED_CYCLE)
        half = POST_SHIFT_BITS // 2
        coarse, coarse_lost = _shift_step(m, activated.shift_left(1), amount[half:], 1 << half, WORD_BITS + 5)
        fine, fine_lost = _shift_step(m, coarse, amount[:half], 1, WORD_BITS + 2)
        fine, lost, negative = (delayed(m, value) for value in (fine, coarse_lost | fine_lost, activated[-1]))
        rounded = (fine + 1).shift_right(1)
        m.d.comb += self.saturating.eq(lost | _exceeds(rounded, WORD_BITS))
        negative = Mux(lost, negative, rounded[-1])
        m.d.comb += self.word.eq(staged(m, _saturated(rounded, WORD_BITS, self.saturating, negative), "word"))


class OutputStage(wiring.Component):
    """Every output shows the inputs of LATENCY cycles ago.

    `done_tag` follows `tag` whether or not `valid` was high. `saturations` counts the lanes that saturated,
    and is zero unless `done`. The table must not be written while it is in use.
    """

    LATENCY = ACTIVATED_CYCLE + 2

    def __init__(self, lanes: int, tag_shape: Any) -> None:
        self.lanes = lanes
        super().__init__(
            {
                "valid": In(1),
                "accumulators": In(data.ArrayLayout(signed(ACCUMULATOR_BITS), lanes)),
                "channels": In(data.ArrayLayout(CHANNEL, lanes)),
                "activation": In(ACTIVATION),
                "tag": In(tag_shape),
                "table": In(TABLE_PORT),
                "done": Out(1),
                "words": Out(data.ArrayLayout(signed(WORD_BITS), lanes)),
                "done_tag": Out(tag_shape),
                "saturations": Out(range(lanes + 1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        activation = delayed(m, self.activation, WIDE_CYCLE)
        late_activation = delayed(m, activation)
        uses_table = delayed(m, late_activation.table, ENTRY_CYCLE - WIDE_CYCLE - 1)
        finishing = delayed(m, self.valid, self.LATENCY - 1, reset=True)
        saturated = Signal(self.lanes)
        for index in range(self.lanes):
            m.submodules[f"lane_{index}"] = lane = _Lane()
            wiring.connect(m, wiring.flipped(self.table), lane.table)
            m.d.comb += [
                lane.accumulator.eq(self.accumulators[index]),
                lane.channel.eq(self.channels[index]),
                lane.activation.eq(activation),
                lane.late_activation.eq(late_activation),
                lane.uses_table.eq(uses_table),
                self.words[index].eq(lane.word),
            ]
            m.d.sync += saturated[index].eq(finishing & lane.saturating)
        m.d.sync += self.done.eq(finishing)
        m.d.comb += [
            self.done_tag.eq(delayed(m, self.tag, self.LATENCY)),
            self.saturations.eq(sum(saturated)),
        ]
        return m

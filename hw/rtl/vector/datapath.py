"""From arriving words to accumulators, in a pipeline that never stalls.

Cycles are counted from a step's arrival. A Winograd tile takes TILE_LAG cycles longer than a tap to reach the
multipliers, so the mode may change only while the pipeline is empty.
"""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from accelc.golden.widths import ACCUMULATOR_BITS, BLOCK, POST_SHIFT_BITS, WORD_BITS
from accelc.hw.isa.common import CHANNEL, CHANNEL_BITS, CHANNELS_PER_WORD
from accelc.hw.isa.vector import (
    CHANNEL_PAIRS,
    LOW_WEIGHT_BITS,
    SLOT_WEIGHTS,
    TILE_WORDS,
    WINOGRAD_CHANNEL,
    Geometry,
)
from accelc.hw.rtl.logic import lut_ram, select
from accelc.hw.rtl.pipeline import delayed, register, staged
from accelc.hw.rtl.vector.layouts import ARRIVAL, BEAT, TILE_BEATS, Kind
from accelc.hw.rtl.vector.reducer import reduction
from accelc.hw.rtl.vector.winograd import SIDE, SUM_BITS, tile_of_channel, transform_input, transform_output

OPERAND_CYCLE = 2
SUM_CYCLE = OPERAND_CYCLE + 3
LATE_CYCLES = 2
"""The second half of the multipliers runs this much later, to add a Winograd row in its own accumulators."""
TILE_LAG = 3
TILE_BEAT_CYCLE = 2
TILE_RESULT_CYCLE = TILE_LAG + SUM_CYCLE + LATE_CYCLES + 3


def _weight_address(slot: Value, index: Value) -> Value:
    """A job that runs alone carries on into the other slots."""
    bits = (SLOT_WEIGHTS - 1).bit_length()
    return Cat(index[:bits], (index[bits:] + slot)[: len(slot)])


class Datapath(wiring.Component):
    arrival: In(ARRIVAL)
    winograd: In(1)
    next_beat: Out(BEAT)
    """A cycle ahead of `beat`."""
    valid: Out(1)
    beat: Out(BEAT)
    accumulators: Out(signed(ACCUMULATOR_BITS)).array(BLOCK)
    channels: Out(CHANNEL).array(BLOCK)
    """Of both arrays, only the output stage's lanes are driven."""

    def __init__(self, geometry: Geometry) -> None:
        super().__init__()
        self.geometry = geometry
        self._words = self.arrival.words[: geometry.job_blocks]
        self._low_bits = LOW_WEIGHT_BITS * geometry.winograd
        self._late_cycles = LATE_CYCLES * geometry.winograd
        # The second block's first beat meets its sums as they leave the late multipliers.
        self._tap_beat_cycle = SUM_CYCLE + max(self._late_cycles - geometry.word_beats, 0)

    def _arrives(self, kind: Kind) -> Value:
        return self.arrival.valid & (self.arrival.tag.kind == kind)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        winograd, pixels = self.winograd, self._arrives(Kind.PIXELS)
        finishes = pixels & self.arrival.tag.finishes
        valid, beat = self._count_beats(m, finishes)

        peaks = self._peaks(m, pixels)
        if self.geometry.winograd:
            holds = delayed(m, finishes & winograd, TILE_BEAT_CYCLE - 1)
            tile = tile_of_channel(m, self._words, pixels & winograd, holds, beat.index)
            operands = transform_input(m, tile, winograd, peaks)
        else:
            operands = [delayed(m, peak) for peak in peaks]
        sums = self._multiply(m, operands, self._weights(m, pixels, beat), pixels)

        in_turn, results = self._take_turns(m, sums, finishes), []
        if self.geometry.winograd:
            middle_row = [delayed(m, total[:SUM_BITS], LATE_CYCLES) for total in sums[SIDE:BLOCK]]
            results = transform_output(m, middle_row + sums[BLOCK:], winograd, in_turn[:TILE_WORDS])
        results += [delayed(m, total) for total in in_turn[len(results) :]]
        m.d.comb += [port.eq(result) for port, result in zip(self.accumulators, results, strict=False)]

        tile_wait = TILE_RESULT_CYCLE - TILE_BEAT_CYCLE - 2
        due = delayed(m, valid & winograd, tile_wait, reset=True) | (valid & ~winograd)
        m.d.comb += [
            self.next_beat.eq(delayed(m, BEAT(Mux(winograd, delayed(m, beat, tile_wait), beat)))),
            self.beat.eq(delayed(m, self.next_beat)),
            self.valid.eq(delayed(m, due, 2, reset=True)),
        ]
        self._read_channels(m)
        return m

    def _count_beats(self, m: Module, finishes: Value) -> tuple[Value, data.View]:
        tag, geometry = self.arrival.tag, self.geometry
        valid, beat = Signal(), Signal(BEAT)
        details = Cat(tag.kept, self.arrival.slot, tag.ends_job)
        taps, wait = finishes & ~self.winograd, self._tap_beat_cycle - 1
        starts = delayed(m, taps & ~tag.reduces, wait, reset=True)
        chosen = delayed(m, details, wait)
        reduced = delayed(m, taps & tag.reduces, wait + geometry.reduction_lag, reset=True)
        chosen = Mux(reduced, delayed(m, chosen, geometry.reduction_lag), chosen)
        starts |= reduced | delayed(m, finishes & self.winograd, TILE_BEAT_CYCLE - 1, reset=True)
        chosen = Mux(self.winograd, delayed(m, details, TILE_BEAT_CYCLE - 1), chosen)

        def count(winograd: Value, kept: Value) -> Value:
            return Mux(winograd, TILE_BEATS, Mux(kept[1], geometry.step_beats, geometry.word_beats))

        with m.If(starts):
            m.d.sync += [valid.eq(1), beat.index.eq(0), beat.winograd.eq(self.winograd)]
            m.d.sync += Cat(beat.kept, beat.slot, beat.ends_job).eq(chosen)
            m.d.sync += beat.last.eq(count(self.winograd, chosen) == 1)
        with m.Elif(valid):
            m.d.sync += [
                valid.eq(~beat.last),
                beat.index.eq(beat.index + 1),
                beat.last.eq(beat.index + 2 == count(beat.winograd, beat.kept)),
            ]
        return valid, beat

    def _take_turns(self, m: Module, sums: list[Value], finishes: Value) -> list[Value]:
        """A cycle after each beat of taps, its sums. A reduction's result takes lane 0."""
        tag, geometry, cycle = self.arrival.tag, self.geometry, self._tap_beat_cycle
        turn, begins = register(range(geometry.step_beats), "turn"), delayed(m, finishes, cycle - 1)
        m.d.sync += turn.eq(Mux(begins, 0, turn + 1))
        held = []
        for index, total in enumerate(sums):
            wait = cycle + index // geometry.lanes - SUM_CYCLE - self._late_cycles * (index >= BLOCK)
            # A reset keeps the longest of these delays out of the LUTs.
            held.append(delayed(m, total[self._low_bits :].as_signed(), wait, reset=wait > 2))
        lanes = [
            staged(m, select(turn, held[lane :: geometry.lanes]), "in_turn") for lane in range(geometry.lanes)
        ]
        result = reduction(m, geometry, lanes, delayed(m, begins, 2), delayed(m, tag.maximum, cycle + 1))
        reduced = delayed(m, finishes & tag.reduces, cycle + 1 + geometry.reduction_lag, reset=True)
        return [Mux(reduced, result, lanes[0]), *lanes[1:]]

    def _peaks(self, m: Module, pixels: Value) -> list[Value]:
        """Each channel's pixel, or the largest one so far."""
        tag, peaks = self.arrival.tag, []
        for value in (value for word in self._words for value in word):
            peaks.append(peak := register(signed(WORD_BITS), "peak"))
            with m.If(pixels & (tag.first | ~tag.maximum | (peak - value)[-1])):
                m.d.sync += peak.eq(value)
        return peaks

    def _weights(self, m: Module, pixels: Value, beat: data.View) -> list[Value]:
        """In OPERAND_CYCLE. They are zero between steps, so that the sums hold still."""
        tag, slot, words = self.arrival.tag, self.arrival.slot, self._words
        tap_address = _weight_address(slot, tag.index)
        beat = delayed(m, beat, TILE_LAG - TILE_BEAT_CYCLE)
        address = delayed(m, Mux(self.winograd, Cat(beat.index, Const(0), beat.slot), tap_address))
        unused = delayed(m, ~self.winograd & ~(pixels & tag.weighted))
        # A step reads its weights a cycle after it arrives, so it can write them itself.
        write = self._arrives(Kind.WEIGHTS) | (pixels & tag.squares)
        uppers = lut_ram(
            m, "weights", write=write, write_address=tap_address, value=Cat(words), address=address
        )
        weights = [
            staged(m, uppers.word_select(index, WORD_BITS).as_signed(), "upper", clear=unused)
            for index in range(self.geometry.multipliers)
        ]
        if not self.geometry.winograd:
            return weights
        lowers = lut_ram(
            m,
            "low_weights",
            write=self._arrives(Kind.CHANNELS),
            write_address=Cat(tag.index[: len(beat.index)], slot),
            value=WINOGRAD_CHANNEL(words[0].as_value()).low_weights,
            address=Cat(address[: len(beat.index)], address[-len(slot) :]),
        )
        return [
            Cat(
                staged(m, lowers.word_select(index, LOW_WEIGHT_BITS), "lower", clear=~self.winograd), upper
            ).as_signed()
            for index, upper in enumerate(weights)
        ]

    def _multiply(self, m: Module, operands: list[Value], weights: list[Value], pixels: Value) -> list[Value]:
        """Each of these is one DSP: pre-adder, multiplier and accumulator."""
        tag = self.arrival.tag
        factor = delayed(m, staged(m, tag.factor, "factor", clear=~pixels), OPERAND_CYCLE - 1)
        restarts = delayed(m, self.winograd | (pixels & (tag.first | tag.maximum)), SUM_CYCLE - 1)
        sums: list[Value] = []
        first_late = BLOCK if self.geometry.winograd else len(operands)
        for index, (operand, weight) in enumerate(zip(operands, weights, strict=True)):
            start = Const(0)
            if index == first_late:
                factor, restarts = (
                    delayed(m, factor, LATE_CYCLES, reset=True),
                    delayed(m, restarts, LATE_CYCLES),
                )
            if index >= first_late:
                operand, weight = delayed(m, operand, LATE_CYCLES), delayed(m, weight, LATE_CYCLES)
                start = staged(m, sums[index % SIDE], "start", clear=~self.winograd)
            weight = staged(m, weight + Cat(Const(0, self._low_bits), factor, Const(0)).as_signed(), "weight")
            product = staged(m, weight * delayed(m, operand), "product")
            sums.append(total := register(signed(ACCUMULATOR_BITS + self._low_bits), "sum"))
            m.d.sync += total.eq(Mux(restarts, start, total) + product)
        return sums

    def _read_channels(self, m: Module) -> None:
        """Records lie as they came: CHANNEL_PAIRS steps of several, or in Winograd mode one in each step."""
        geometry, beat, records = self.geometry, self.next_beat, Cat(self._words)
        step_records = geometry.job_blocks * CHANNELS_PER_WORD
        for lane, port in enumerate(self.channels[: geometry.lanes]):
            part, place = divmod(lane, step_records)
            value = records.word_select(place, CHANNEL_BITS)
            step = Cat(Const(part, range(geometry.lanes // step_records)), beat.index)
            step, kept = step[: exact_log2(CHANNEL_PAIRS)], beat.kept[0] & ~beat.winograd
            if geometry.winograd and lane < TILE_WORDS:
                value = Mux(self.winograd, records[:CHANNEL_BITS], value)
                step, kept = Mux(beat.winograd, beat.index, step), kept | beat.winograd & beat.kept[lane]
            record = lut_ram(
                m,
                f"channels_{lane}",
                write=self._arrives(Kind.CHANNELS),
                write_address=Cat(self.arrival.tag.index[: len(step)], self.arrival.slot),
                value=value[: CHANNEL.size],
                address=Cat(step, beat.slot),
            )
            channel = register(CHANNEL)
            m.d.sync += channel.eq(record)
            # After the largest shift nothing saturates, so a value that is thrown away is not counted.
            with m.If(~kept):
                m.d.sync += channel.post_shift.eq((1 << POST_SHIFT_BITS) - 1)
            m.d.comb += port.eq(channel)

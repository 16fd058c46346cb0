"""From arriving words to accumulators, in a pipeline that never stalls.

Cycles are counted from a step's arrival. A Winograd tile takes TILE_LAG cycles longer than a tap to reach the
multipliers, so the mode may change only while the pipeline is empty.
"""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from accelc.golden.widths import ACCUMULATOR_BITS, BLOCK, POST_SHIFT_BITS, WORD_BITS
from accelc.hw.isa.common import CHANNEL, CHANNEL_BITS, CHANNELS_PER_WORD
from accelc.hw.isa.vector import LOW_WEIGHT_BITS, MULTIPLIERS, SLOT_WEIGHTS, TILE_WORDS, WINOGRAD_CHANNEL
from accelc.hw.rtl.logic import lut_ram
from accelc.hw.rtl.pipeline import delayed, register, staged
from accelc.hw.rtl.vector.layouts import ARRIVAL, BEAT, PORTS, TILE_BEATS, Kind
from accelc.hw.rtl.vector.winograd import SIDE, SUM_BITS, tile_of_channel, transform_input, transform_output

OPERAND_CYCLE = 2
SUM_CYCLE = OPERAND_CYCLE + 3
LATE_CYCLES = 2
"""The second half of the multipliers runs this much later, to add a Winograd row in its own accumulators."""
TILE_LAG = 3
TILE_BEAT_CYCLE = 2
TAP_BEAT_CYCLE = SUM_CYCLE + LATE_CYCLES - 1
"""The second block's beat, a cycle after this, meets its sums as they leave the late multipliers."""
TILE_RESULT_CYCLE = TILE_LAG + SUM_CYCLE + LATE_CYCLES + 3
TAP_RESULT_CYCLE = TAP_BEAT_CYCLE + 2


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

    def _arrives(self, kind: Kind) -> Value:
        return self.arrival.valid & (self.arrival.tag.kind == kind)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        winograd, pixels = self.winograd, self._arrives(Kind.PIXELS)
        finishes = pixels & self.arrival.tag.finishes
        valid, beat = self._count_beats(m, finishes)

        holds = delayed(m, finishes & winograd, TILE_BEAT_CYCLE - 1)
        tile = tile_of_channel(m, self.arrival.words, pixels & winograd, holds, beat.index)
        operands = transform_input(m, tile, winograd, self._peaks(m, pixels))
        sums = self._multiply(m, operands, self._weights(m, pixels, beat), pixels)

        early, late = sums[:BLOCK], sums[BLOCK:]
        in_turn = [
            staged(m, Mux(beat.index[0], second, delayed(m, first))[LOW_WEIGHT_BITS:].as_signed(), "in_turn")
            for first, second in zip(early, late, strict=True)
        ]
        middle_row = [delayed(m, total[:SUM_BITS], LATE_CYCLES) for total in early[SIDE:]]
        results = transform_output(m, middle_row + late, winograd, in_turn[:TILE_WORDS])
        results += [delayed(m, total) for total in in_turn[TILE_WORDS:]]
        m.d.comb += [port.eq(result) for port, result in zip(self.accumulators, results, strict=True)]

        tile_wait, tap_wait = TILE_RESULT_CYCLE - TILE_BEAT_CYCLE - 2, TAP_RESULT_CYCLE - TAP_BEAT_CYCLE - 2
        due = delayed(m, valid & winograd, tile_wait, reset=True) | delayed(m, valid & ~winograd, tap_wait)
        soon = BEAT(Mux(winograd, delayed(m, beat, tile_wait), delayed(m, beat, tap_wait)))
        m.d.comb += [
            self.next_beat.eq(delayed(m, soon)),
            self.beat.eq(delayed(m, self.next_beat)),
            self.valid.eq(delayed(m, due, 2, reset=True)),
        ]
        self._read_channels(m)
        return m

    def _count_beats(self, m: Module, finishes: Value) -> tuple[Value, data.View]:
        tag = self.arrival.tag
        valid, beat = Signal(), Signal(BEAT)
        starts = delayed(m, finishes & self.winograd, TILE_BEAT_CYCLE - 1, reset=True)
        starts |= delayed(m, finishes & ~self.winograd, TAP_BEAT_CYCLE - 1, reset=True)
        details = Cat(tag.kept, self.arrival.slot, tag.ends_job)
        details = Mux(self.winograd, *(delayed(m, details, n - 1) for n in (TILE_BEAT_CYCLE, TAP_BEAT_CYCLE)))
        with m.If(starts):
            m.d.sync += [valid.eq(1), beat.index.eq(0), beat.winograd.eq(self.winograd)]
            m.d.sync += Cat(beat.kept, beat.slot, beat.ends_job).eq(details)
            m.d.sync += beat.last.eq(~self.winograd & ~details[1])
        with m.Elif(valid):
            m.d.sync += [
                valid.eq(~beat.last),
                beat.index.eq(beat.index + 1),
                beat.last.eq(~beat.winograd | (beat.index == TILE_BEATS - 2)),
            ]
        return valid, beat

    def _peaks(self, m: Module, pixels: Value) -> list[Value]:
        """Each channel's pixel, or the largest one so far."""
        tag, peaks = self.arrival.tag, []
        for value in (value for word in self.arrival.words for value in word):
            peaks.append(peak := register(signed(WORD_BITS), "peak"))
            with m.If(pixels & (tag.first | ~tag.maximum | (peak - value)[-1])):
                m.d.sync += peak.eq(value)
        return peaks

    def _weights(self, m: Module, pixels: Value, beat: data.View) -> list[Value]:
        """In OPERAND_CYCLE. They are zero between steps, so that the sums hold still."""
        tag, slot, words = self.arrival.tag, self.arrival.slot, self.arrival.words
        tap_address = _weight_address(slot, tag.index)
        beat = delayed(m, beat, TILE_LAG - TILE_BEAT_CYCLE)
        address = delayed(m, Mux(self.winograd, Cat(beat.index, Const(0), beat.slot), tap_address))
        unused = delayed(m, ~self.winograd & ~(pixels & tag.weighted))
        write = self._arrives(Kind.WEIGHTS)
        uppers = lut_ram(
            m, "weights", write=write, write_address=tap_address, value=Cat(words), address=address
        )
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
                staged(m, lowers.word_select(index, LOW_WEIGHT_BITS), "lower", clear=~self.winograd),
                staged(m, uppers.word_select(index, WORD_BITS), "upper", clear=unused),
            ).as_signed()
            for index in range(MULTIPLIERS)
        ]

    def _multiply(self, m: Module, operands: list[Value], weights: list[Value], pixels: Value) -> list[Value]:
        """Each of these is one DSP: pre-adder, multiplier and accumulator."""
        tag = self.arrival.tag
        factor = delayed(m, staged(m, tag.factor, "factor", clear=~pixels), OPERAND_CYCLE - 1)
        restarts = delayed(m, self.winograd | (pixels & (tag.first | tag.maximum)), SUM_CYCLE - 1)
        sums: list[Value] = []
        for index, (operand, weight) in enumerate(zip(operands, weights, strict=True)):
            start = Const(0)
            if index == BLOCK:
                factor, restarts = (
                    delayed(m, factor, LATE_CYCLES, reset=True),
                    delayed(m, restarts, LATE_CYCLES),
                )
            if index >= BLOCK:
                operand, weight = delayed(m, operand, LATE_CYCLES), delayed(m, weight, LATE_CYCLES)
                start = staged(m, sums[index % SIDE], "start", clear=~self.winograd)
            weight = staged(
                m, weight + Cat(Const(0, LOW_WEIGHT_BITS), factor, Const(0)).as_signed(), "weight"
            )
            product = staged(m, weight * delayed(m, operand), "product")
            sums.append(total := register(signed(ACCUMULATOR_BITS + LOW_WEIGHT_BITS), "sum"))
            m.d.sync += total.eq(Mux(restarts, start, total) + product)
        return sums

    def _read_channels(self, m: Module) -> None:
        """Records lie as they came: those of a block in two steps, or in Winograd mode one in each step."""
        beat, records = self.next_beat, Cat(self.arrival.words)
        for lane, port in enumerate(self.channels):
            half, place = divmod(lane, PORTS * CHANNELS_PER_WORD)
            value = records.word_select(place, CHANNEL_BITS)
            step, kept = Cat(Const(half, 1), beat.index[0], Const(0)), beat.kept[0] & ~beat.winograd
            if lane < TILE_WORDS:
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

"""Runs an instruction's loops, and queues a step for each tap and a target for each group of outputs."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from accelc.golden.warp import BLEND_ONE, WEIGHT_SHIFT
from accelc.golden.widths import BLEND_FRACTION_BITS
from accelc.hw.isa.common import ADDRESS_BITS
from accelc.hw.isa.vector import LOOPS, MOVES, PIXEL_MOVES, VECTOR, Geometry, Mode
from accelc.hw.rtl.logic import add, select
from accelc.hw.rtl.pipeline import Queue, delayed, register, staged, wrapped
from accelc.hw.rtl.vector.layouts import MOST_STEPS_LEFT, SAMPLE, STEP, TAG, TARGET, Kind
from accelc.hw.rtl.vector.writer import QUEUE_WORDS

STAGES = 3
QUEUE_DEPTH = 32


class Walker(wiring.Component):
    instructions: In(stream.Signature(VECTOR))
    instruction: Out(VECTOR)
    """The one that is running."""
    samples: In(stream.Signature(SAMPLE))
    steps: Out(stream.Signature(STEP))
    targets: Out(stream.Signature(TARGET))

    def __init__(self, geometry: Geometry) -> None:
        super().__init__()
        self.geometry = geometry
        self._count = Signal(LOOPS)
        self._move = Signal(range(len(MOVES)))
        self._advances = Signal()
        self._skips = Signal()

    def _is(self, *modes: Mode) -> Value:
        built = [mode for mode in modes if mode != Mode.WINOGRAD or self.geometry.winograd]
        return self.instruction.mode.matches(*built)

    def _at_last(self, *loops: str) -> Value:
        return Cat(self._count[loop] == self.instruction.last[loop] for loop in loops).all()

    def _at_first(self, *loops: str) -> Value:
        return Cat(self._count[loop] for loop in loops) == 0

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.steps = steps = Queue(STEP, QUEUE_DEPTH, STAGES)
        m.submodules.targets = targets = Queue(TARGET, QUEUE_WORDS, STAGES)
        wiring.connect(m, steps.head, wiring.flipped(self.steps))
        wiring.connect(m, targets.head, wiring.flipped(self.targets))
        self._run_loops(m, steps.room & targets.room)

        from_second = self._is(Mode.ADD, Mode.MULTIPLY, Mode.GATE) & ~self._count.kernel_column[0]
        tag = self._tag(m, from_second)
        emits = self._advances & ~self._skips
        factor = self._blend_weight(m)
        late_tag = delayed(m, tag, STAGES)
        m.d.comb += [
            steps.push.eq(delayed(m, emits, STAGES, reset=True)),
            steps.payload.addresses.eq(self._read_addresses(m, from_second)),
            steps.payload.wanted.eq(self._wanted(m, tag.spreads)),
            steps.payload.tag.eq(late_tag),
            steps.payload.tag.factor.eq(factor | late_tag.maximum),
            targets.push.eq(steps.push & late_tag.finishes),
            targets.payload.addresses.eq(self._write_addresses(m)),
            targets.payload.retires.eq(delayed(m, tag.ends_job & self._at_last("job"), STAGES)),
        ]
        return m

    def _run_loops(self, m: Module, room: Value) -> None:
        running, warp = Signal(), self._is(Mode.WARP)
        # Later stages read the instruction too, so it stays until they are empty.
        recent = Signal(STAGES - 1)
        m.d.sync += recent.eq(Cat(running, recent))
        m.d.comb += self.instructions.ready.eq(~running & (recent == 0))
        takes = self.instructions.valid & self.instructions.ready
        m.d.comb += self.instruction.eq(staged(m, self.instructions.payload, "instruction", enable=takes))
        with m.If(takes):
            m.d.sync += running.eq(1)

        # A pixel of another band takes one cycle. A job's last pixel never does, as it must end the job.
        ends_pixel = self._skips | self._at_last("kernel_row", "kernel_column")
        m.d.comb += [
            self._advances.eq(running & room & (self.samples.valid | ~warp)),
            self._skips.eq(warp & ~self.samples.payload.owned & ~self._at_last("row", "column")),
            self.samples.ready.eq(self._advances & warp & ends_pixel),
        ]
        keeps_gate = self._is(Mode.GATE) & ~self._at_last("row", "column")
        carry = self._advances
        for move, loop in reversed(list(enumerate(MOVES))[1:]):
            restarts = self._at_last(loop) | (0 if loop in PIXEL_MOVES else self._skips)
            with m.If(carry & restarts):
                m.d.sync += self._count[loop].eq(keeps_gate if loop == "kernel_column" else 0)
            with m.Elif(carry):
                m.d.sync += [self._count[loop].eq(self._count[loop] + 1), self._move.eq(move)]
            carry = carry & restarts
        with m.If(carry):
            m.d.sync += [running.eq(0), self._move.eq(0)]

    def _follow(self, m: Module, walk: data.View, name: str, enable: Value | int = 1) -> Value:
        """The walk's value at each step, in stage 1."""
        deltas = [walk[move] for move, _ in walk.shape()]
        value = register(len(deltas[0]), name)
        with m.If(self.instructions.ready):
            m.d.sync += value.eq(0)
        with m.Elif(self._advances & enable & (self._move < len(deltas))):
            m.d.sync += value.eq(add(value, select(self._move, deltas), Const(0), len(value)))
        return value

    def _second_block(self) -> Value:
        if self.geometry.job_blocks == 1:
            return Const(0)
        last = Mux(self.instruction.reduces, self._at_last("kernel_column"), self._at_last("job"))
        return ~(self.instruction.short_job & last)

    def _owned(self) -> Value:
        return self.samples.payload.owned | ~self._is(Mode.WARP)

    def _tag(self, m: Module, from_second: Value) -> data.View:
        instruction, tag = self.instruction, Signal(TAG)
        winograd, multiplies = self._is(Mode.WINOGRAD), self._is(Mode.MULTIPLY, Mode.GATE)
        ends_pixel = self._at_last("kernel_row", "kernel_column")
        tap = Signal.like(tag.index)
        with m.If(self._advances & self._is(Mode.FILTER, Mode.ADD)):
            m.d.sync += tap.eq(Mux(ends_pixel, 0, tap + 1))
        lower = ~(instruction.short_row & self._at_last("row"))
        right = ~(instruction.short_column & self._at_last("column"))
        blocks = Mux(self._owned(), Cat(1, self._second_block() & ~instruction.reduces), 0)
        left_in_tile = Cat(
            ~self._count.kernel_column[0], ~self._count.kernel_row[0], self._at_first("column")
        )
        m.d.comb += [
            tag.kind.eq(Mux(multiplies & from_second, Kind.WEIGHTS, Kind.PIXELS)),
            tag.index.eq(tap),
            tag.weighted.eq(~self._is(Mode.MAXIMUM, Mode.WARP)),
            tag.maximum.eq(self._is(Mode.MAXIMUM)),
            tag.spreads.eq(instruction.spreads & from_second),
            tag.squares.eq(instruction.squares),
            tag.reduces.eq(instruction.reduces),
            tag.pad_lanes.eq(Mux(ends_pixel, instruction.pad_lanes, 0)),
            tag.first.eq(multiplies | self._at_first("kernel_row", "kernel_column")),
            tag.finishes.eq(ends_pixel & ~(winograd & self._at_first("column"))),
            tag.steps_left.eq(Mux(winograd, left_in_tile, Mux(ends_pixel, 0, MOST_STEPS_LEFT))),
            tag.kept.eq(Mux(winograd, Cat(1, lower, right, lower & right), blocks)),
            tag.ends_job.eq(ends_pixel & self._at_last("row", "column")),
        ]
        return tag

    def _read_addresses(self, m: Module, from_second: Value) -> Value:
        source, second = self.instruction.source, self.instruction.second
        # The move after a skipped pixel would rewind taps that were never taken.
        skipped = Signal()
        with m.If(self._advances):
            m.d.sync += skipped.eq(self._skips)
        offset = staged(m, self.samples.payload.offset, "offset", clear=~self._is(Mode.WARP))
        from_second = delayed(m, from_second)
        walked = Mux(
            from_second,
            self._follow(m, second.walk, "second"),
            self._follow(m, source.walk, "source", ~skipped),
        )
        address = staged(m, add(offset, walked, Const(0), ADDRESS_BITS).as_unsigned(), "address")
        from_second = delayed(m, from_second)
        partner = add(address, Mux(from_second, second.partner, source.partner), Const(0), ADDRESS_BITS)
        ring = register(source.ring.shape())
        m.d.sync += ring.eq(Mux(from_second, second.ring, source.ring))
        return Cat(wrapped(delayed(m, value), ring) for value in (address, partner.as_unsigned()))

    def _write_addresses(self, m: Module) -> Value:
        destination = self.instruction.destination
        address = delayed(m, self._follow(m, destination.walk, "destination"))
        partner = (address + destination.partner)[:ADDRESS_BITS]
        return Cat(wrapped(delayed(m, value), destination.ring) for value in (address, partner))

    def _wanted(self, m: Module, spreads: Value) -> Value:
        instruction, sample = self.instruction, self.samples.payload
        y, x = self._follow(m, instruction.y, "y"), self._follow(m, instruction.x, "x")
        sampled = sample.y.inside.bit_select(self._count.kernel_row[0], 1)
        sampled &= sample.x.inside.bit_select(self._count.kernel_column[0], 1)
        allowed = delayed(m, ~self._is(Mode.WARP) | (sampled & sample.owned))
        column = delayed(m, allowed & (x < instruction.width))
        row = delayed(m, y < instruction.height)
        row_below = delayed(m, y.all() & (instruction.height != 0))
        row_below |= row & delayed(m, (y + 1)[: len(y)] != instruction.height)
        partner = Mux(
            self._is(Mode.WINOGRAD), row_below, row & delayed(m, self._second_block() & ~spreads, 2)
        )
        return delayed(m, Cat(column & row, column & partner))

    def _blend_weight(self, m: Module) -> Value:
        sample, weights = self.samples.payload, []
        for axis, far in ((sample.x, self._count.kernel_column[0]), (sample.y, self._count.kernel_row[0])):
            weight = Mux(far, axis.fraction, BLEND_ONE - axis.fraction)[: BLEND_FRACTION_BITS + 1]
            weights.append(staged(m, weight, "blend", clear=~self._is(Mode.WARP)))
        product = staged(m, weights[0] * weights[1], "blend_product")
        return staged(m, product + (1 << WEIGHT_SHIFT >> 1), "blend_weight")[WEIGHT_SHIFT:]

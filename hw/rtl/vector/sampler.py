"""Finds the source of each pixel of a warp, one pixel a cycle, ahead of the walker."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from accelc.golden.widths import BLEND_FRACTION_BITS, COORDINATE_BITS, COORDINATE_FRACTION_BITS
from accelc.hw.isa.common import SIZE_BITS
from accelc.hw.isa.vector import COEFFICIENT, COEFFICIENTS, VECTOR
from accelc.hw.rtl.logic import add, select
from accelc.hw.rtl.pipeline import Queue, delayed, register, staged
from accelc.hw.rtl.vector.layouts import ARRIVAL, SAMPLE, Kind

STAGES = 4
QUEUE_DEPTH = 32


class _Coordinate(wiring.Component):
    """k0 * column + k1 * row + k2, by addition alone. Each sum clears before it takes on the one above it."""

    k: In(COORDINATE_BITS).array(3)
    clear: In(3)
    grow: In(3)
    """Each has a bit for the tile's origin, for the row's start and for the pixel."""
    term: In(range(3))
    """The coefficient that the origin grows by."""
    starts_job: In(1)
    starts_row: In(1)
    value: Out(signed(COORDINATE_BITS))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        origin, row, pixel = (register(COORDINATE_BITS, name) for name in ("origin", "row", "pixel"))
        sums = (
            (origin, select(self.term, self.k)),
            (row, Mux(self.starts_job, origin, self.k[1])),
            (pixel, Mux(self.starts_row, row, self.k[0])),
        )
        for level, (total, term) in enumerate(sums):
            with m.If(self.clear[level]):
                m.d.sync += total.eq(0)
            with m.Elif(self.grow[level]):
                m.d.sync += total.eq(add(total, term, Const(0), COORDINATE_BITS))
        m.d.comb += self.value.eq(pixel)
        return m


ORIGIN, ROW, PIXEL = 1, 2, 4


class Sampler(wiring.Component):
    """Starts when the last coefficient arrives, by which time `instruction` is that warp's."""

    instruction: In(VECTOR)
    arrival: In(ARRIVAL)
    samples: Out(stream.Signature(SAMPLE))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.queue = queue = Queue(SAMPLE, QUEUE_DEPTH, STAGES)
        m.submodules.x = x = _Coordinate()
        m.submodules.y = y = _Coordinate()
        wiring.connect(m, queue.head, wiring.flipped(self.samples))
        emits = self._scan(m, x, self._load_coefficients(m, [*x.k, *y.k]), queue.room)
        for name in ("clear", "grow", "term", "starts_job", "starts_row"):
            m.d.comb += getattr(y, name).eq(getattr(x, name))

        instruction, sample = self.instruction, queue.payload
        x0, x_sample = self._split(m, x.value, instruction.width)
        y0, y_sample = self._split(m, y.value, instruction.height)
        row_offset = staged(m, y0 * instruction.warp.row_step, "row_offset")
        m.d.comb += [
            queue.push.eq(delayed(m, emits, STAGES, reset=True)),
            sample.offset.eq(staged(m, row_offset + delayed(m, x0), "offset")),
            sample.x.eq(delayed(m, x_sample, 2, reset=True)),
            sample.y.eq(delayed(m, y_sample, 2, reset=True)),
            sample.owned.eq(delayed(m, self._owned(y.value), STAGES)),
        ]
        return m

    def _load_coefficients(self, m: Module, k: list[Signal]) -> Value:
        """Returns a pulse for the cycle in which the last one is stored."""
        tag, word = self.arrival.tag, self.arrival.words[0]
        arrives = self.arrival.valid & (tag.kind == Kind.COEFFICIENT)
        record = staged(m, COEFFICIENT(word.as_value()[: COEFFICIENT.size]), "record", enable=arrives)
        thetas = list(staged(m, word, "thetas", enable=arrives & (tag.index == 0)))
        # Index 0 passes through as well, and the six records push it out of `k` again.
        theta = staged(m, select(tag.index, [thetas[0], *thetas[:COEFFICIENTS]]), "theta", enable=arrives)
        scaled = staged(m, (theta << record.shift)[:COORDINATE_BITS], "scaled")
        newest = (scaled + delayed(m, record.offset))[:COORDINATE_BITS]
        stores = delayed(m, arrives, 2, reset=True)
        for coefficient in reversed(k):
            newest = staged(m, newest, "k", enable=stores)
            m.d.comb += coefficient.eq(newest)
        return delayed(m, arrives & (tag.index == COEFFICIENTS), 2, reset=True)

    def _scan(self, m: Module, sums: _Coordinate, starts: Value, room: Value) -> Value:
        warp, last = self.instruction.warp, self.instruction.last
        job, row, column = Signal.like(last.job), Signal.like(last.row), Signal.like(last.column)
        emits = Signal()

        def seek(count: Signal, goal: Value, term: int, then: str) -> None:
            m.d.comb += sums.term.eq(term)
            with m.If(count == goal):
                m.d.sync += count.eq(0)
                m.next = then
            with m.Else():
                m.d.comb += sums.grow.eq(ORIGIN)
                m.d.sync += count.eq(count + 1)

        with m.FSM():
            with m.State("idle"):
                m.d.comb += sums.clear.eq(ORIGIN | ROW | PIXEL)
                with m.If(starts):
                    m.next = "corner"
            with m.State("corner"):
                m.d.comb += [sums.term.eq(2), sums.grow.eq(ORIGIN)]
                m.next = "down"
            with m.State("down"):
                seek(row, warp.first_row, 1, "across")
            with m.State("across"):
                seek(column, warp.first_column, 0, "job")
            with m.State("job"):
                m.d.comb += [sums.starts_job.eq(1), sums.grow.eq(ROW)]
                m.next = "row"
            with m.State("row"):
                m.d.comb += [sums.starts_row.eq(1), sums.grow.eq(ROW | PIXEL)]
                m.next = "pixels"
            with m.State("pixels"), m.If(room):
                m.d.comb += [emits.eq(1), sums.grow.eq(PIXEL)]
                m.d.sync += column.eq(column + 1)
                with m.If(column == last.column):
                    m.d.comb += sums.clear.eq(PIXEL)
                    m.d.sync += [column.eq(0), row.eq(row + 1)]
                    m.next = "row"
                    with m.If(row == last.row):
                        m.d.comb += sums.clear.eq(ROW | PIXEL)
                        m.d.sync += [row.eq(0), job.eq(job + 1)]
                        m.next = "job"
                        with m.If(job == last.job):
                            m.d.sync += job.eq(0)
                            m.next = "idle"
        return emits

    def _split(self, m: Module, coordinate: Value, size: Value) -> tuple[Value, Value]:
        """The first neighbour's position, and an AXIS_SAMPLE, two cycles later."""
        whole, clamp = coordinate[COORDINATE_FRACTION_BITS:], self.instruction.warp.clamp
        edge = staged(m, (size - 1)[:SIZE_BITS], "edge")
        far, near = whole[SIZE_BITS:].any(), whole[:SIZE_BITS]
        before, just_before = delayed(m, whole[-1]), delayed(m, whole.all())
        between, on_edge = delayed(m, ~far & (near < edge)), delayed(m, ~far & (near == edge))
        moved = clamp & ~between
        position = Mux(moved, edge, delayed(m, Cat(near, whole[-1]).as_signed()))[: SIZE_BITS + 1].as_signed()
        fraction = delayed(m, coordinate[:COORDINATE_FRACTION_BITS][-BLEND_FRACTION_BITS:])
        inside = delayed(m, Cat(between | on_edge | clamp, between | (just_before & ~clamp)))
        return (
            staged(m, position, "position", clear=moved & before),
            Cat(staged(m, fraction, "fraction", clear=moved), inside),
        )

    def _owned(self, y: Value) -> Value:
        warp, whole = self.instruction.warp, y[COORDINATE_FRACTION_BITS:]

        def precedes(row: Value) -> Value:
            return whole[-1] | (~whole[SIZE_BITS:].any() & (whole[:SIZE_BITS] < row))

        return (warp.first_band | ~precedes(warp.owned_start)) & (warp.last_band | precedes(warp.owned_stop))

"""Sends steps to the read ports, no faster than the pipeline behind them can take, since it cannot stall."""

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from accelc.golden.widths import BLOCK, WORD_BITS
from accelc.hw.isa.vector import SLOTS, TILE_WORDS, Geometry
from accelc.hw.rtl.pipeline import delayed, register, staged
from accelc.hw.rtl.ports import READ_LATENCY, READ_PORT
from accelc.hw.rtl.vector.layouts import ARRIVAL, PORTS, SLOT, STEP, TILE_BEATS
from accelc.hw.rtl.vector.writer import QUEUE_WORDS

UNCOUNTED_WORDS = 6
"""The count of promised words misses the last three cycles, in each of which two may be promised."""


class Reader(wiring.Component):
    """Pixels go first. Parameters fill the cycles in which the pixels must wait.

    A step reads as soon as it can, but one that finishes a group stays until the output stage will be free.
    While the steps are ahead of that pace, they yield their banks to the array, which can never catch up.
    """

    pixels: In(stream.Signature(STEP))
    parameters: In(stream.Signature(STEP))
    parameter_slot: In(SLOT)
    winograd: In(1)
    written: In(1)
    """A word has left the writer's queue."""
    reads: Out(READ_PORT).array(PORTS)
    arrival: Out(ARRIVAL)
    busy: Out(1)

    def __init__(self, geometry: Geometry) -> None:
        super().__init__()
        self.geometry = geometry

    def elaborate(self, platform: object) -> Module:
        m = Module()
        step, slot, valid = register(STEP), register(SLOT), Signal()
        cooling, finishing = Signal(range(TILE_BEATS)), valid & step.tag.finishes
        free = Cat(~port.valid | port.ready for port in self.reads).all() & ~(finishing & (cooling != 0))
        pixel_tag = self.pixels.payload.tag
        takes_pixels = self.pixels.valid & self.pixels.ready
        takes_parameters = self.parameters.valid & self.parameters.ready

        prepared_jobs, pixel_slot = Signal(range(SLOTS + 1)), Signal(SLOT)
        prepares = takes_parameters & self.parameters.payload.tag.ends_job
        with m.If(takes_pixels & pixel_tag.ends_job):
            m.d.sync += pixel_slot.eq(pixel_slot + 1)
            with m.If(~prepares):
                m.d.sync += prepared_jobs.eq(prepared_jobs - 1)
        with m.Elif(prepares):
            m.d.sync += prepared_jobs.eq(prepared_jobs + 1)

        pause = self._pause(step.tag)
        with m.If(finishing & free):
            m.d.sync += cooling.eq(pause)
        with m.Elif(cooling != 0):
            m.d.sync += cooling.eq(cooling - 1)
        has_spare_cycle = Mux(finishing, pause != 0, cooling > 1)
        lacks_parameters = delayed(m, self.parameters.valid & (prepared_jobs < 2))
        yields = (cooling > step.tag.steps_left) & ~lacks_parameters

        has_room = self._count_words(m, takes_pixels & pixel_tag.finishes)
        may_finish = has_room & ~(has_spare_cycle & self.parameters.valid)
        pixels_go = self.pixels.valid & (prepared_jobs != 0) & (may_finish | ~pixel_tag.finishes)
        chosen = STEP(Mux(pixels_go, self.pixels.payload, self.parameters.payload))
        goes = pixels_go | self.parameters.valid
        m.d.comb += [self.pixels.ready.eq(free & pixels_go), self.parameters.ready.eq(free & ~pixels_go)]
        with m.If(free):
            m.d.sync += [
                step.eq(chosen),
                slot.eq(Mux(pixels_go, pixel_slot, self.parameter_slot)),
                valid.eq(goes),
            ]
        for index, port in enumerate(self.reads[: self.geometry.job_blocks]):
            m.d.comb += [port.address.eq(step.addresses[index]), port.yields.eq(yields)]
            m.d.sync += port.valid.eq(Mux(free, goes & chosen.wanted[index], port.valid & ~port.ready))
        self._receive(m, step, slot, valid & free)
        return m

    def _pause(self, tag: data.View) -> Value:
        """The cycles after a group's last step in which no other group may finish."""
        geometry = self.geometry
        pause = Mux(tag.kept[1] | tag.reduces, geometry.step_beats - 1, geometry.word_beats - 1)
        # A reduction comes out late, and the next instruction must not catch up with it.
        pause = Mux(tag.reduces & tag.ends_job, geometry.reduction_lag + geometry.word_beats - 1, pause)
        return Mux(self.winograd, TILE_BEATS - 1, pause)

    def _count_words(self, m: Module, finishes: Value) -> Value:
        """Whether one more group would find room in the writer's queue."""
        words = Mux(self.winograd, TILE_WORDS, Mux(self.pixels.payload.tag.kept[1], 2, 1))
        promised = Signal(range(QUEUE_WORDS + 1))
        newest = delayed(m, Mux(finishes, words, 0), reset=True)
        m.d.sync += promised.eq(promised + newest - self.written)
        m.d.comb += self.busy.eq(promised != 0)
        return delayed(m, promised <= QUEUE_WORDS - UNCOUNTED_WORDS)

    def _receive(self, m: Module, step: data.View, slot: Value, completes: Value) -> None:
        due, tag = delayed(m, completes, READ_LATENCY, reset=True), delayed(m, step.tag, READ_LATENCY)
        ports = self.reads[: self.geometry.job_blocks]
        comes = [delayed(m, port.valid & port.ready, READ_LATENCY) for port in ports]
        wanted = delayed(m, step.wanted | (step.tag.spreads << 1), READ_LATENCY)
        for index, port in enumerate(ports):
            for lane in range(BLOCK):
                lanes_above = self.geometry.multipliers - 1 - (index * BLOCK + lane)
                padding = due & (~wanted[index] | (tag.pad_lanes > lanes_above))
                value = Mux(tag.spreads, ports[0].data[0], port.data[lane])
                enable = Mux(tag.spreads, comes[0], comes[index])
                value = staged(m, value, "value", enable=enable, clear=padding)
                # Padding is zero, or for a maximum the lowest value.
                lowest = staged(m, padding & tag.maximum, "lowest")
                m.d.comb += self.arrival.words[index][lane].eq(value | (lowest << WORD_BITS - 1))
        m.d.sync += self.arrival.valid.eq(due)
        m.d.comb += [
            self.arrival.tag.eq(delayed(m, tag)),
            self.arrival.slot.eq(delayed(m, slot, READ_LATENCY + 1)),
        ]

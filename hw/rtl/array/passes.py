"""Loads the weights of the next pass while the pixels of this one are issued."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from accelc.golden.widths import BLOCK
from accelc.hw.architecture import Architecture
from accelc.hw.isa.array import PIXEL_BITS, shortest_pass
from accelc.hw.rtl.array.layouts import (
    LOADED_PASS,
    PASS,
    POINTER_BITS,
    STEP,
    WEIGHT_INDEX,
    distance,
    is_past,
)
from accelc.hw.rtl.pipeline import register
from accelc.hw.rtl.ports import WORD_STREAM


class WeightLoader(wiring.Component):
    """Sends each word of the weight stream to the drain's parameters or to the grid's shadow weights."""

    passes: In(stream.Signature(PASS))
    weights: In(WORD_STREAM)
    parameter_room: In(1)
    is_parameter: Out(1)
    is_weight: Out(1)
    place: Out(WEIGHT_INDEX)
    """A weight's place in the grid: outputs count up, and within each the taps count down."""
    ignored: Out(BLOCK)
    """The lanes of this word that count as zero."""
    loaded: Out(stream.Signature(LOADED_PASS))
    """The shadow weights are this pass's. Taking it swaps them in."""

    def __init__(self, architecture: Architecture) -> None:
        self.architecture = architecture
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        job, loaded = self.passes.payload, register(LOADED_PASS)
        word, column, has_parameters = Signal(WEIGHT_INDEX), Signal(2), Signal()
        winograd = job.winograd & self.architecture.dense_winograd
        wants_parameters = job.opens_group & ~has_parameters
        moves = self.weights.valid & self.weights.ready
        m.d.comb += [
            self.weights.ready.eq(
                self.passes.valid & Mux(wants_parameters, self.parameter_room, ~self.loaded.valid)
            ),
            self.is_parameter.eq(moves & wants_parameters),
            self.is_weight.eq(moves & ~wants_parameters),
            self.place.eq(Mux(job.product, word << self.architecture.array_taps - 1, job.last_weight - word)),
            self.ignored.eq(Cat(job.pad_inputs >= BLOCK - lane for lane in range(BLOCK))),
            self.loaded.payload.eq(loaded),
        ]
        with m.If(self.loaded.ready):
            m.d.sync += self.loaded.valid.eq(0)

        # A block's parameters take four words, and Winograd has four sets.
        last_parameter = Mux(winograd, *(Cat(Const(-1, bits), job.last_block) for bits in (4, 2)))
        with m.If(moves):
            m.d.sync += word.eq(word + 1)
            with m.If(wants_parameters & (word == last_parameter)):
                m.d.sync += [word.eq(0), has_parameters.eq(1)]
            with m.If(~wants_parameters & (word == job.last_weight)):
                m.d.sync += [
                    word.eq(0),
                    self.loaded.valid.eq(1),
                    loaded.job.eq(job),
                    loaded.column.eq(column),
                ]
                with m.If(winograd & ~column.all()):
                    m.d.sync += column.eq(column + 1)
                with m.Else():
                    m.d.sync += [column.eq(0), has_parameters.eq(0)]
                    m.d.comb += self.passes.ready.eq(1)
        return m


class PixelIssuer(wiring.Component):
    """Starts a pixel in each cycle that has its weights, its operands and a place for its result."""

    loaded: In(stream.Signature(LOADED_PASS))
    operands_written: In(POINTER_BITS).array(2)
    """By each feeder. A lone feeder drives both."""
    operand_pointer: Out(POINTER_BITS)
    operands_freed: Out(POINTER_BITS)
    results_freed: In(POINTER_BITS)
    issues: Out(1)
    step: Out(STEP)
    retire: Out(1)
    active: Out(1)
    lacks_operands: Out(1)
    lacks_drain: Out(1)

    def __init__(self, architecture: Architecture) -> None:
        self.depth, self.has_winograd = architecture.accumulator_depth, architecture.dense_winograd
        self.shortest_pass = shortest_pass(architecture)
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        job, pointer = register(PASS), self.operand_pointer
        pixels_left, last_pixel, last_column, short = (
            register(PIXEL_BITS),
            register(1),
            register(1),
            register(1),
        )
        slot, column_pointer = Signal(PIXEL_BITS), Signal(POINTER_BITS)
        results_reserved, has_result_room = Signal(POINTER_BITS), Signal()
        cooling = Signal(self.shortest_pass)

        has_operands = is_past(self.operands_written[0], pointer) & is_past(self.operands_written[1], pointer)
        has_place = has_result_room | ~job.final
        finishes = self.issues & last_pixel
        upper = self.depth // 2
        m.d.comb += [
            self.issues.eq(self.active & has_operands & has_place & ~cooling[0]),
            self.step.fresh.eq(job.fresh),
            self.step.final.eq(job.final),
            self.step.read_address.eq(slot | Mux(job.reads_upper, upper, 0)),
            self.step.write_address.eq(slot | Mux(job.writes_upper, upper, 0)),
            self.loaded.ready.eq(~self.active | finishes),
        ]
        # With a cycle's delay the flag must drop one result early, and rise again if none was in flight.
        reserves = self.issues & job.final
        in_use = distance(results_reserved, self.results_freed)
        m.d.sync += [
            has_result_room.eq(Mux(reserves, in_use < self.depth - 1, in_use < self.depth)),
            cooling.eq(Mux(finishes & short, -1, cooling >> 1)),
            self.retire.eq(finishes & last_column & job.retires),
            self.lacks_operands.eq(self.active & ~has_operands),
            self.lacks_drain.eq(self.active & has_operands & ~has_place),
        ]
        with m.If(reserves):
            m.d.sync += results_reserved.eq(results_reserved + 1)

        # Winograd's operands lie tile by tile, so each of its four passes takes every fourth one.
        with m.If(self.issues):
            m.d.sync += [pixels_left.eq(pixels_left - 1), last_pixel.eq(pixels_left == 1), slot.eq(slot + 1)]
            with m.If(last_column):
                m.d.sync += self.operands_freed.eq(pointer + 1)
            with m.If(~last_pixel):
                m.d.sync += pointer.eq(pointer + Mux(job.winograd & self.has_winograd, 4, 1))
            with m.Elif(last_column):
                m.d.sync += [pointer.eq(pointer + 1), column_pointer.eq(pointer + 1), slot.eq(0)]
            with m.Else():
                m.d.sync += [pointer.eq(column_pointer + 1), column_pointer.eq(column_pointer + 1)]

        with m.If(self.loaded.ready):
            incoming = self.loaded.payload
            m.d.sync += [
                self.active.eq(self.loaded.valid),
                job.eq(incoming.job),
                pixels_left.eq(incoming.job.last_pixel),
                last_pixel.eq(incoming.job.last_pixel == 0),
                short.eq(incoming.job.last_pixel < self.shortest_pass - 1),
                last_column.eq(~(incoming.job.winograd & self.has_winograd) | incoming.column.all()),
            ]
        return m

"""Takes a block of sums a cycle through Winograd's output transform and the output stage, and writes it."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from accelc.golden.widths import BLOCK
from accelc.hw.architecture import Architecture
from accelc.hw.isa.array import DRAIN
from accelc.hw.isa.common import ADDRESS_BITS, CHANNEL, CHANNEL_BITS, CHANNELS_PER_WORD
from accelc.hw.rtl.array.drain_walk import CHANNEL_POINTER, DrainJobs, DrainWalk
from accelc.hw.rtl.array.grid import sums_layout
from accelc.hw.rtl.array.layouts import POINTER_BITS, SUM
from accelc.hw.rtl.logic import add, lut_ram, select
from accelc.hw.rtl.output_stage import OutputStage
from accelc.hw.rtl.pipeline import delayed, register, wrapped
from accelc.hw.rtl.ports import TABLE_PORT, WORD, WRITE_PORT

SHALLOWEST_LUT_RAM = 32


class ChannelRing(wiring.Component):
    """Parameters of the groups that are on their way through the array, a block of channels to an entry."""

    push: In(1)
    word: In(WORD)
    room: Out(1)
    freed: In(CHANNEL_POINTER)
    pointer: In(CHANNEL_POINTER)
    channels: Out(data.ArrayLayout(CHANNEL, BLOCK))
    """What `pointer` pointed at a cycle ago."""

    def __init__(self, architecture: Architecture) -> None:
        # Room for two groups, so that the array can start one while the other drains.
        group = architecture.array_blocks * (4 if architecture.dense_winograd else 1)
        self.address_bits = ceil_log2(max(2 * group + 1, SHALLOWEST_LUT_RAM))
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        part, entry = Signal(range(BLOCK // CHANNELS_PER_WORD)), Signal(CHANNEL_POINTER)
        with m.If(self.push):
            m.d.sync += Cat(part, entry).eq(Cat(part, entry) + 1)
        m.d.sync += self.room.eq((entry - self.freed)[: self.address_bits + 1] < (1 << self.address_bits) - 1)

        bits = self.word.as_value()
        records = Cat(bits[start : start + CHANNEL.size] for start in range(0, len(bits), CHANNEL_BITS))
        parts = []
        for index in range(BLOCK // CHANNELS_PER_WORD):
            stored = lut_ram(
                m,
                f"part{index}",
                write=self.push & (part == index),
                write_address=entry[: self.address_bits],
                value=records,
                address=self.pointer[: self.address_bits],
            )
            parts.append(delayed(m, stored))
        m.d.comb += self.channels.eq(Cat(parts))
        return m


class Drain(wiring.Component):
    """`result` is what `result_pointer` pointed at a cycle ago."""

    def __init__(self, architecture: Architecture) -> None:
        self.architecture, self.outputs = architecture, architecture.array_outputs
        super().__init__(
            {
                "instructions": In(stream.Signature(DRAIN)),
                "retire": Out(1),
                "busy": Out(1),
                "parameter_push": In(1),
                "parameter_word": In(WORD),
                "parameter_room": Out(1),
                "results_written": In(POINTER_BITS),
                "results_freed": Out(POINTER_BITS),
                "result_pointer": Out(POINTER_BITS),
                "result": In(sums_layout(architecture)),
                "table": In(TABLE_PORT),
                "write": Out(WRITE_PORT),
                "saturations": Out(4),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.jobs = jobs = DrainJobs(self.architecture)
        m.submodules.walk = walk = DrainWalk(self.architecture)
        m.submodules.channels = channels = ChannelRing(self.architecture)
        m.submodules.stage = stage = OutputStage(BLOCK, ADDRESS_BITS)
        wiring.connect(m, wiring.flipped(self.instructions), jobs.instructions)
        wiring.connect(m, jobs.jobs, walk.jobs)
        wiring.connect(m, wiring.flipped(self.table), stage.table)

        picking = delayed(m, walk.read)
        accumulators, cycles = self._accumulators(m, picking, delayed(m, walk.reads, reset=True))
        summing, sums = delayed(m, picking, cycles - 1), delayed(m, walk.reads, cycles, reset=True)
        leaving = delayed(m, summing)

        freed = Signal(CHANNEL_POINTER)
        with m.If(sums & summing.ends_job):
            m.d.sync += freed.eq(summing.channels + 1)
        m.d.comb += [
            walk.results_written.eq(self.results_written),
            self.results_freed.eq(walk.results_freed),
            self.result_pointer.eq(walk.pointer),
            channels.push.eq(self.parameter_push),
            channels.word.eq(self.parameter_word),
            channels.freed.eq(freed),
            channels.pointer.eq(summing.channels),
            self.parameter_room.eq(channels.room),
            stage.valid.eq(delayed(m, sums & summing.writes, reset=True)),
            stage.accumulators.eq(Cat(accumulators)),
            stage.channels.eq(channels.channels),
            stage.activation.eq(leaving.activation),
            stage.tag.eq(delayed(m, wrapped(picking.address, picking.ring), cycles)),
            self.write.valid.eq(stage.done),
            self.write.address.eq(stage.done_tag),
            self.write.data.eq(stage.words),
            self.saturations.eq(stage.saturations),
            self.retire.eq(delayed(m, sums & summing.retires, OutputStage.LATENCY + 1, reset=True)),
            self.busy.eq(sums),
        ]
        return m

    def _accumulators(self, m: Module, read: data.View, valid: Value) -> tuple[list[Value], int]:
        """The block that `read` picks from the result, and the cycles that it takes."""
        picked = [
            select(read.block, [self.result.outputs[output] for output in range(lane, self.outputs, BLOCK)])
            for lane in range(BLOCK)
        ]
        if not self.architecture.dense_winograd:
            if self.architecture.paired_products:
                return self._terms(m, picked, Const(0)), 2
            return [delayed(m, value) for value in picked], 1
        # These two steer wide adders. A reset keeps them out of shift LUTs, whose outputs are slow.
        index, right_column = (
            delayed(m, read.term, 2, reset=True),
            delayed(m, read.right_column, 3, reset=True),
        )
        valid = delayed(m, valid, 2, reset=True)
        rows = (self._tile_row(m, term, index, valid) for term in self._terms(m, picked, read.negate))
        return [Mux(right_column, right, left) for left, right in rows], 3

    def _terms(self, m: Module, picked: list[Value], negate: Value) -> list[Value]:
        """Takes off the excess that paired products leave, in two cycles."""
        # Inverting both sides of a subtraction negates it, and costs no logic beside the multiplexer.
        inversion = negate.replicate(SUM.width)
        excess = delayed(m, (self.result.excess if self.architecture.paired_products else 0) ^ inversion)
        terms = [register(SUM, "term") for _ in picked]
        for term, value in zip(terms, picked, strict=True):
            m.d.sync += term.eq(delayed(m, value ^ inversion) - excess)
        return terms

    @staticmethod
    def _tile_row(m: Module, term: Value, index: Value, valid: Value) -> tuple[Value, Value]:
        """m0 + m1 + m2 and m1 - m2 - m3 over two rows of four terms. A direct sum is a lone first term."""
        left, right = register(SUM), register(SUM)
        column, subtract = index[:2], index[1]
        with m.If(valid & (column != 3)):
            m.d.sync += left.eq(term + Mux(index == 0, 0, left))
        with m.If(valid & (index == 0)):
            m.d.sync += right.eq(0)
        with m.Elif(valid & (column != 0)):
            m.d.sync += right.eq(add(right, term ^ subtract.replicate(SUM.width), subtract, SUM.width))
        return left, right

"""Takes a block of sums a cycle through Winograd's output transform and the output stage, and writes it."""

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from accelc.golden.widths import BLOCK
from accelc.hw.architecture import Architecture
from accelc.hw.isa.array import DRAIN
from accelc.hw.isa.common import ADDRESS_BITS, CHANNEL, CHANNEL_BITS, CHANNELS_PER_WORD
from accelc.hw.rtl.array.drain_walk import CHANNEL_POINTER, DrainJobs, DrainWalk
from accelc.hw.rtl.array.grid import sums_layout
from accelc.hw.rtl.array.layouts import CHANNEL_RING_DEPTH, POINTER_BITS, SUM
from accelc.hw.rtl.logic import add, lut_ram
from accelc.hw.rtl.output_stage import OutputStage
from accelc.hw.rtl.pipeline import delayed, register, wrapped
from accelc.hw.rtl.ports import TABLE_PORT, WORD, WRITE_PORT


class ChannelRing(wiring.Component):
    """Parameters of the groups that are on their way through the array, a block of channels to an entry."""

    push: In(1)
    word: In(WORD)
    room: Out(1)
    freed: In(CHANNEL_POINTER)
    pointer: In(CHANNEL_POINTER)
    channels: Out(data.ArrayLayout(CHANNEL, BLOCK))
    """What `pointer` pointed at a cycle ago."""

    def elaborate(self, platform: object) -> Module:
        m = Module()
        part, entry = Signal(range(BLOCK // CHANNELS_PER_WORD)), Signal(CHANNEL_POINTER)
        with m.If(self.push):
            m.d.sync += Cat(part, entry).eq(Cat(part, entry) + 1)
        m.d.sync += self.room.eq((entry - self.freed)[: len(entry)] < CHANNEL_RING_DEPTH - 1)

        bits = self.word.as_value()
        records = Cat(bits[start : start + CHANNEL.size] for start in range(0, len(bits), CHANNEL_BITS))
        parts = []
        for index in range(BLOCK // CHANNELS_PER_WORD):
            stored = lut_ram(
                m,
                f"part{index}",
                write=self.push & (part == index),
                write_address=entry[:-1],
                value=records,
                address=self.pointer[:-1],
            )
            parts.append(delayed(m, stored))
        m.d.comb += self.channels.eq(Cat(parts))
        return m


class Drain(wiring.Component):
    """`result` is what `result_pointer` pointed at a cycle ago."""

    def __init__(self, architecture: Architecture) -> None:
        self.architecture = architecture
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
        m.submodules.walk = walk = DrainWalk()
        m.submodules.channels = channels = ChannelRing()
        m.submodules.stage = stage = OutputStage(BLOCK, ADDRESS_BITS)
        wiring.connect(m, wiring.flipped(self.instructions), jobs.instructions)
        wiring.connect(m, jobs.jobs, walk.jobs)
        wiring.connect(m, wiring.flipped(self.table), stage.table)

        picking = delayed(m, walk.read)
        summing, sums = delayed(m, picking, 2), delayed(m, walk.reads, 3, reset=True)
        leaving = delayed(m, summing)
        # These two steer wide adders. A reset keeps them out of shift LUTs, whose outputs are slow.
        index = delayed(m, picking.term, 2, reset=True)
        right_column = delayed(m, summing.right_column, reset=True)
        for lane, term in enumerate(self._terms(m, picking)):
            left, right = self._tile_row(m, term, index, sums)
            m.d.comb += stage.accumulators[lane].eq(Mux(right_column, right, left))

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
            stage.channels.eq(channels.channels),
            stage.activation.eq(leaving.activation),
            stage.tag.eq(delayed(m, wrapped(picking.address, picking.ring), 3)),
            self.write.valid.eq(stage.done),
            self.write.address.eq(stage.done_tag),
            self.write.data.eq(stage.words),
            self.saturations.eq(stage.saturations),
            self.retire.eq(delayed(m, sums & summing.retires, OutputStage.LATENCY + 1, reset=True)),
            self.busy.eq(sums),
        ]
        return m

    def _terms(self, m: Module, read: data.View) -> list[Value]:
        """One block of the result, less the excess that paired products leave. Takes two cycles."""
        # Inverting both sides of a subtraction negates it, and costs no logic beside the multiplexer.
        inversion = read.negate.replicate(SUM.width)
        excess = delayed(m, self.result.excess ^ inversion)
        terms = []
        for lane in range(BLOCK):
            picked = self.result.outputs[lane]
            for block in range(1, self.architecture.array_blocks):
                select = read.block[: (self.architecture.array_blocks - 1).bit_length()] == block
                picked = Mux(select, self.result.outputs[block * BLOCK + lane], picked)
            term = register(SUM)
            m.d.sync += term.eq(delayed(m, picked ^ inversion) - excess)
            terms.append(term)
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

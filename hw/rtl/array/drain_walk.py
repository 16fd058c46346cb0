"""Unrolls a DRAIN instruction into reads of the result ring, each with the place of its output."""

from amaranth.hdl import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from accelc.hw.architecture import Architecture
from accelc.hw.isa.array import DRAIN
from accelc.hw.isa.common import ACTIVATION, ADDRESS_BITS, RING
from accelc.hw.rtl.array.layouts import GROUP_BLOCK_BITS, POINTER_BITS, is_past
from accelc.hw.rtl.pipeline import register

CHANNEL_POINTER = GROUP_BLOCK_BITS + 5
"""Counts on past the depth of the deepest ring of channel parameters."""

JOB = data.StructLayout({"order": DRAIN, "last_block": GROUP_BLOCK_BITS, "lower_row": 1, "retires": 1})
"""One group of outputs; in Winograd mode, one row of each of its tiles."""

READ = data.StructLayout(
    {
        "block": GROUP_BLOCK_BITS,
        "negate": 1,
        "term": 3,
        "right_column": 1,
        "writes": 1,
        "address": ADDRESS_BITS,
        "ring": RING,
        "channels": CHANNEL_POINTER,
        "activation": ACTIVATION,
        "ends_job": 1,
        "retires": 1,
    }
)
"""A row of a Winograd tile has eight terms: two rows of results, of four columns each."""


class DrainJobs(wiring.Component):
    instructions: In(stream.Signature(DRAIN))
    jobs: Out(stream.Signature(JOB))

    def __init__(self, architecture: Architecture) -> None:
        self.group_blocks, self.has_winograd = architecture.array_blocks, architecture.dense_winograd
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        order, lower_row, running, job = register(DRAIN), register(1), Signal(), register(JOB)
        winograd = order.winograd & self.has_winograd
        last_group, group_ends = order.last_block < self.group_blocks, lower_row | ~winograd
        m.d.comb += [self.instructions.ready.eq(~running), self.jobs.payload.eq(job)]
        with m.If(self.jobs.ready):
            m.d.sync += self.jobs.valid.eq(0)
        with m.If(~running):
            m.d.sync += [
                running.eq(self.instructions.valid),
                order.eq(self.instructions.payload),
                lower_row.eq(0),
            ]
        with m.Elif(~self.jobs.valid):
            m.d.sync += [
                self.jobs.valid.eq(1),
                job.order.eq(order),
                job.order.address.eq(order.address + Mux(lower_row, order.row_step, 0)),
                job.order.row_step.eq(Mux(winograd, order.row_step << 1, order.row_step)),
                job.last_block.eq(Mux(last_group, order.last_block, self.group_blocks - 1)),
                job.lower_row.eq(lower_row),
                job.retires.eq(last_group & group_ends),
                lower_row.eq(~group_ends),
            ]
            with m.If(group_ends):
                m.d.sync += [
                    running.eq(~last_group),
                    order.last_block.eq(order.last_block - self.group_blocks),
                    order.address.eq(order.address + order.group_step),
                ]
        return m


class DrainWalk(wiring.Component):
    """Takes each pixel's blocks in turn, so that the result ring frees as it goes."""

    jobs: In(stream.Signature(JOB))
    results_written: In(POINTER_BITS)
    results_freed: Out(POINTER_BITS)
    pointer: Out(POINTER_BITS)
    reads: Out(1)
    read: Out(READ)

    def __init__(self, architecture: Architecture) -> None:
        self.has_winograd = architecture.dense_winograd
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        job, running = register(JOB), Signal()
        order, winograd, entry = job.order, job.order.winograd & self.has_winograd, self.results_freed
        term, block = Signal(3), Signal(GROUP_BLOCK_BITS)
        columns_left, last_column, last_row = register(order.last_column.shape()), register(1), register(1)
        address, pixel_address = register(ADDRESS_BITS), register(ADDRESS_BITS)
        first_row_end = register(POINTER_BITS)
        first_channels, channels = Signal(CHANNEL_POINTER), self.read.channels

        ends_block = ~winograd | term.all()
        ends_pixel = ends_block & (block == job.last_block)
        ends_job = ends_pixel & last_column & last_row
        in_map = ~(job.lower_row & order.short_row & last_row) & ~(
            term.all() & order.short_column & last_column
        )
        m.d.comb += [
            self.reads.eq(running & is_past(self.results_written, self.pointer)),
            self.read.block.eq(block),
            self.read.negate.eq(job.lower_row & ~term[2]),
            self.read.term.eq(term),
            self.read.right_column.eq(term.all()),
            self.read.writes.eq(~winograd | (term[1:].all() & in_map)),
            self.read.address.eq(address + term.all()),
            self.read.ring.eq(order.ring),
            channels.eq(first_channels + Mux(winograd, (block << 1) | term[0], block)),
            self.read.activation.eq(order.activation),
            self.read.ends_job.eq(ends_job),
            self.read.retires.eq(ends_job & job.retires),
            self.jobs.ready.eq(~running | (self.reads & ends_job)),
        ]

        with m.If(self.reads & ~ends_block):
            m.d.sync += [term.eq(term + 1), self.pointer.eq(self.pointer + order.last_pixel + 1)]
            with m.If(term == 3):
                m.d.sync += first_row_end.eq(self.pointer)
        with m.Elif(self.reads & ~ends_pixel):
            m.d.sync += [
                term.eq(0),
                block.eq(block + 1),
                self.pointer.eq(entry),
                address.eq(address + order.block_step),
            ]
        with m.Elif(self.reads):
            # The upper outputs leave the second row of results in the ring, for the lower outputs.
            last_used = Mux(~ends_job, entry, Mux(winograd & ~job.lower_row, first_row_end, self.pointer))
            m.d.sync += [term.eq(0), block.eq(0), self.pointer.eq(last_used + 1), entry.eq(last_used + 1)]
            with m.If(ends_job):
                m.d.sync += first_channels.eq(channels + 1)
            with m.If(~last_column):
                next_pixel = pixel_address + Mux(winograd, 2, 1)
                m.d.sync += [address.eq(next_pixel), pixel_address.eq(next_pixel)]
                m.d.sync += [columns_left.eq(columns_left - 1), last_column.eq(columns_left == 1)]
            with m.Else():
                next_row = order.address + order.row_step
                m.d.sync += [pointer.eq(next_row) for pointer in (address, pixel_address, order.address)]
                m.d.sync += [columns_left.eq(order.last_column), last_column.eq(order.last_column == 0)]
                m.d.sync += [order.last_row.eq(order.last_row - 1), last_row.eq(order.last_row == 1)]

        with m.If(self.jobs.ready):
            incoming = self.jobs.payload.order
            m.d.sync += [running.eq(self.jobs.valid), job.eq(self.jobs.payload)]
            m.d.sync += [address.eq(incoming.address), pixel_address.eq(incoming.address)]
            m.d.sync += [columns_left.eq(incoming.last_column), last_column.eq(incoming.last_column == 0)]
            m.d.sync += last_row.eq(incoming.last_row == 0)
        return m

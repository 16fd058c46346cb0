"""Unrolls an ARRAY instruction into taps for the feeders, and passes for the weight loader."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from accelc.hw.architecture import Architecture
from accelc.hw.isa.array import ARRAY, WINOGRAD_ROWS
from accelc.hw.rtl.array.layouts import PASS, TAP
from accelc.hw.rtl.pipeline import Queue, register


class TapGenerator(wiring.Component):
    """Winograd's rows of sums M0..M3 run in the order 1, 0, 2, 3, so that the accumulators do half of the
    output transform: M1 stays in their lower half, and the results are M1 + M0, then M2, then M1 - M3."""

    def __init__(self, architecture: Architecture) -> None:
        self.architecture, self.group_blocks = architecture, architecture.array_blocks
        super().__init__(
            {
                "instructions": In(stream.Signature(ARRAY)),
                "taps": Out(stream.Signature(TAP)).array(architecture.array_taps),
                "passes": Out(stream.Signature(PASS)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.passes = passes = Queue(PASS, 16, slack=1)
        wiring.connect(m, passes.head, wiring.flipped(self.passes))

        order = register(ARRAY)
        winograd = order.sweep.winograd & self.architecture.dense_winograd
        outputs_left = register(order.last_output_block.shape())
        blocks_left = register(order.last_input_block.shape())
        columns_left = register(order.last_kernel_column.shape())
        rows_left = register(order.last_kernel_row.shape())
        address, column_address, row_address = (register(order.address.shape()) for _ in range(3))
        y, x = register(order.y.shape()), register(order.x.shape())
        row_index, first_pass, blank = register(2), register(1), register(1)
        row = {number: winograd & (row_index == index) for index, number in enumerate(WINOGRAD_ROWS)}
        last_tap = (blocks_left == 0) & (columns_left == 0) & (rows_left == 0)
        last_group = outputs_left < self.group_blocks
        group_ends = ~winograd | row[3]

        tap = Signal(TAP)
        two_rows_apart = row[0] | row[3]
        m.d.comb += [
            tap.sweep.eq(order.sweep),
            tap.address.eq(address),
            tap.y.eq(y),
            tap.x.eq(x),
            tap.blank.eq(blank),
            tap.partner_step.eq(Mux(two_rows_apart, order.kernel_row_step << 1, order.kernel_row_step)),
            tap.partner_rows.eq(Mux(two_rows_apart, 2, 1)),
            tap.subtract.eq(~row[1]),
        ]
        last_pass = blank | last_tap
        job = passes.payload
        last_block = Mux(last_group, outputs_left, self.group_blocks - 1)[: len(job.last_block)]
        last_output = Cat(~Mux(last_group, order.pad_outputs, 0), last_block)
        last_weight = Cat(Const(-1, exact_log2(self.architecture.array_inputs)), last_block)
        m.d.comb += [
            job.last_pixel.eq(order.last_pixel),
            job.last_block.eq(last_block),
            job.last_weight.eq(Mux(order.product, last_output, last_weight)),
            job.product.eq(order.product),
            job.pad_inputs.eq(Mux(last_tap, order.pad_inputs, 0)),
            job.winograd.eq(winograd),
            job.opens_group.eq(first_pass & (row_index == 0)),
            job.fresh.eq(first_pass & ~row[0] & ~row[3]),
            job.final.eq(last_pass & ~row[1]),
            job.reads_upper.eq((row[0] & ~first_pass) | row[2]),
            job.writes_upper.eq(row[0] | row[2]),
            job.retires.eq(last_pass & group_ends & last_group),
        ]

        held = [register(TAP) for _ in self.taps]
        for port, slot in zip(self.taps, held, strict=True):
            m.d.comb += port.payload.eq(slot)
            with m.If(port.ready):
                m.d.sync += port.valid.eq(0)

        def send_tap(feeder: int) -> None:
            m.d.sync += [self.taps[feeder].valid.eq(1), held[feeder].eq(tap)]

        def next_tap() -> None:
            m.d.sync += blank.eq(last_pass)
            with m.If(blocks_left != 0):
                m.d.sync += [blocks_left.eq(blocks_left - 1), address.eq(address + order.block_step)]
            with m.Elif(columns_left != 0):
                next_column = column_address + order.dilation_x
                m.d.sync += [blocks_left.eq(order.last_input_block), columns_left.eq(columns_left - 1)]
                m.d.sync += [
                    address.eq(next_column),
                    column_address.eq(next_column),
                    x.eq(x + order.dilation_x),
                ]
            with m.Else():
                start_row(row_address + order.kernel_row_step, y + order.dilation_y, rows_left - 1)

        def start_row(first_address: object, first_y: object, rows: object) -> None:
            m.d.sync += [pointer.eq(first_address) for pointer in (address, column_address, row_address)]
            m.d.sync += [y.eq(first_y), x.eq(order.x), rows_left.eq(rows)]
            m.d.sync += [blocks_left.eq(order.last_input_block), columns_left.eq(order.last_kernel_column)]

        start_pass = "first tap" if len(self.taps) > 1 else "last tap"
        with m.FSM():
            with m.State("idle"):
                m.d.comb += self.instructions.ready.eq(1)
                incoming = self.instructions.payload
                m.d.sync += [order.eq(incoming), outputs_left.eq(incoming.last_output_block), row_index.eq(0)]
                with m.If(self.instructions.valid):
                    m.next = "rewind"
            with m.State("rewind"):
                lower = winograd & ~row[0]
                start_row(
                    order.address + Mux(lower, order.kernel_row_step, 0),
                    order.y + lower,
                    order.last_kernel_row,
                )
                m.d.sync += [first_pass.eq(1), blank.eq(0)]
                m.next = start_pass
            if len(self.taps) > 1:
                with m.State("first tap"), m.If(~self.taps[0].valid):
                    send_tap(0)
                    # A product's taps go alone: what its weights would add in pairs is not known in advance.
                    with m.If(order.product):
                        m.d.sync += held[0].blank.eq(1)
                    with m.Else():
                        next_tap()
                    m.next = "last tap"
            with m.State("last tap"), m.If(~self.taps[-1].valid & passes.room):
                send_tap(-1)
                next_tap()
                m.d.comb += passes.push.eq(1)
                m.d.sync += first_pass.eq(0)
                with m.If(~last_pass):
                    m.next = start_pass
                with m.Elif(~group_ends):
                    m.d.sync += row_index.eq(row_index + 1)
                    m.next = "rewind"
                with m.Elif(~last_group):
                    m.d.sync += [row_index.eq(0), outputs_left.eq(outputs_left - self.group_blocks)]
                    m.next = "rewind"
                with m.Else():
                    m.next = "idle"
        return m

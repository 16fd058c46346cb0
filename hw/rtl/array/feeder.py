"""Reads a block of operands a cycle from the scratchpad, through Winograd's input transform, into a ring."""

from amaranth.hdl import Cat, Module, Mux, Signal, signed
from amaranth.lib import data, memory, stream, wiring
from amaranth.lib.wiring import In, Out

from accelc.golden.widths import BLOCK, WORD_BITS
from accelc.hw.architecture import Architecture
from accelc.hw.isa.common import ADDRESS_BITS
from accelc.hw.rtl.array.layouts import POINTER_BITS, TAP, distance, operands_layout
from accelc.hw.rtl.logic import add
from accelc.hw.rtl.pipeline import Queue, delayed, register, staged, wrapped
from accelc.hw.rtl.ports import READ_LATENCY, READ_PORT, WORD

ROLE = data.StructLayout(
    {"in_map": 1, "ends_column": 1, "subtract": 1, "winograd": 1, "odd_column": 1, "emits": 1}
)
"""What to do with a word. A role of zeros only takes up a cycle."""
REQUEST = data.StructLayout({"address": ADDRESS_BITS, "role": ROLE})
SWEEP_LATENCY = 3
OPERAND_BITS = WORD_BITS + 1


class Sweep(wiring.Component):
    """Walks each tap over its tile, with no gap between taps."""

    taps: In(stream.Signature(TAP))
    room: In(1)
    reserves: Out(1)
    """This cycle's request will become an operand."""
    push: Out(1)
    request: Out(REQUEST)

    def __init__(self, architecture: Architecture) -> None:
        self.has_winograd = architecture.dense_winograd
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        tap, running, flush = register(TAP), Signal(), Signal()
        sweep, incoming = tap.sweep, self.taps.payload
        winograd = sweep.winograd & self.has_winograd
        address, y, x = register(ADDRESS_BITS), tap.y, register(tap.x.shape())
        columns_left, positions_left = (
            register(sweep.last_column.shape()),
            register(sweep.last_position.shape()),
        )
        partner, odd_column, primed = register(1), register(1), register(1)

        advance = running & self.room
        ends_column = partner | ~winograd
        finishes = advance & ends_column & (positions_left == 0)
        with m.If(advance):
            m.d.sync += partner.eq(~ends_column)
        with m.If(advance & ends_column):
            m.d.sync += [positions_left.eq(positions_left - 1), odd_column.eq(~odd_column)]
            with m.If(columns_left != 0):
                m.d.sync += [columns_left.eq(columns_left - 1), primed.eq(primed | odd_column)]
                m.d.sync += [address.eq(address + sweep.stride_x), x.eq(x + sweep.stride_x)]
            with m.Else():
                next_row = tap.address + sweep.row_step
                m.d.sync += [columns_left.eq(sweep.last_column), primed.eq(sweep.joined_rows)]
                m.d.sync += [
                    tap.address.eq(next_row),
                    address.eq(next_row),
                    y.eq(y + sweep.stride_y),
                    x.eq(tap.x),
                ]

        # The transform's last operand comes a cycle after its last word, so a direct tap must wait a cycle.
        needs_gap = winograd & ~(self.taps.valid & incoming.sweep.winograd)
        m.d.sync += flush.eq(finishes & needs_gap)
        m.d.comb += self.taps.ready.eq(~running | (finishes & ~needs_gap))
        with m.If(finishes):
            m.d.sync += running.eq(0)
        with m.If(self.taps.ready):
            m.d.sync += [running.eq(self.taps.valid), tap.eq(incoming)]
            m.d.sync += [address.eq(incoming.address), x.eq(incoming.x)]
            m.d.sync += [
                columns_left.eq(incoming.sweep.last_column),
                positions_left.eq(incoming.sweep.last_position),
            ]
            m.d.sync += [partner.eq(0), odd_column.eq(0), primed.eq(0)]

        role = Signal(ROLE)
        with m.If(running):
            m.d.comb += [
                role.in_map.eq(~tap.blank),
                role.ends_column.eq(ends_column),
                role.subtract.eq(partner & tap.subtract),
                role.winograd.eq(winograd),
                role.odd_column.eq(odd_column),
                role.emits.eq(primed | ~winograd),
            ]
        m.d.comb += self.reserves.eq(advance & role.emits)

        word_address, word_y = register(ADDRESS_BITS), register(len(y))
        m.d.sync += [
            word_address.eq(address + Mux(partner, tap.partner_step, 0)),
            word_y.eq(y + Mux(partner, tap.partner_rows, 0)),
        ]
        late, role = delayed(m, sweep), delayed(m, role)
        # A negative coordinate, read as unsigned, is larger than any size.
        inside = (word_y < late.height) & (delayed(m, x).as_unsigned() < late.width)
        request = register(REQUEST)
        m.d.sync += [request.address.eq(wrapped(word_address, late.ring)), request.role.eq(role)]
        m.d.sync += request.role.in_map.eq(role.in_map & inside)
        m.d.comb += [self.request.eq(request), self.push.eq(delayed(m, advance | flush, 2, reset=True))]
        return m


class InputTransform(wiring.Component):
    """Combines two rows into a column, and each two new columns into a tile's four operands.

    A direct word takes the same path: it is added to zero, then to itself, and halved.
    """

    valid: In(1)
    role: In(ROLE)
    word: In(WORD)
    done: Out(1)
    operands: Out(data.ArrayLayout(signed(OPERAND_BITS), BLOCK))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        arrived, role = delayed(m, self.valid, reset=True), delayed(m, self.role)
        first, column_role = delayed(m, arrived & role.ends_column & role.emits, reset=True), delayed(m, role)
        second = delayed(m, first & column_role.winograd, reset=True)
        odd = Mux(second, delayed(m, column_role.odd_column), column_role.odd_column)

        # With t0..t3 for a tile's columns: t2 brings t0 - t2 and t1 + t2, then t3 brings t2 - t1 and t1 - t3.
        direct = ~second & ~column_role.winograd
        from_oldest = second == odd
        takes_oldest = ~direct & ~second & odd
        subtracts = ~direct & ~(second & ~odd)
        carry = delayed(m, subtracts)

        for lane in range(BLOCK):
            word, held = register(signed(WORD_BITS)), Signal(signed(WORD_BITS))
            newest, middle, oldest = (register(signed(OPERAND_BITS)) for _ in range(3))
            left, right, operand = (register(signed(OPERAND_BITS)) for _ in range(3))
            m.d.sync += word.eq(Mux(self.role.in_map, self.word[lane], 0))
            with m.If(arrived):
                m.d.sync += held.eq(Mux(role.ends_column, 0, word))
            with m.If(arrived & role.ends_column):
                column = add(held, Mux(role.subtract, ~word, word), role.subtract, OPERAND_BITS)
                m.d.sync += [newest.eq(column), middle.eq(newest), oldest.eq(middle)]
            m.d.sync += [
                left.eq(Mux(direct, newest, Mux(from_oldest, oldest, middle))),
                right.eq(Mux(takes_oldest, oldest, newest) ^ subtracts.replicate(OPERAND_BITS)),
            ]
            total = add(left, right, carry, OPERAND_BITS + 1)
            m.d.sync += operand.eq(Cat(total[0] | total[1], total[2:]))
            m.d.comb += self.operands[lane].eq(operand)
        m.d.comb += self.done.eq(delayed(m, first | second, 2, reset=True))
        return m


class NoTransform(wiring.Component):
    """Takes InputTransform's place in an array without Winograd."""

    valid: In(1)
    role: In(ROLE)
    word: In(WORD)
    done: Out(1)
    operands: Out(WORD)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.sync += self.done.eq(self.valid)
        m.d.comb += self.operands.eq(staged(m, self.word, "operands", clear=~self.role.in_map))
        return m


class Feeder(wiring.Component):
    """`operands` is what `pointer` pointed at a cycle ago."""

    def __init__(self, architecture: Architecture) -> None:
        self.architecture, self.depth = architecture, architecture.accumulator_depth
        super().__init__(
            {
                "taps": In(stream.Signature(TAP)),
                "port": Out(READ_PORT),
                "written": Out(POINTER_BITS),
                "freed": In(POINTER_BITS),
                "pointer": In(POINTER_BITS),
                "operands": Out(operands_layout(architecture)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.sweep = sweep = Sweep(self.architecture)
        m.submodules.requests = requests = Queue(REQUEST, 16, slack=SWEEP_LATENCY + 1)
        transform = InputTransform() if self.architecture.dense_winograd else NoTransform()
        m.submodules.transform = transform
        m.submodules.ring = ring = memory.Memory(shape=self.operands.shape().size, depth=self.depth, init=[])
        write, read = ring.write_port(), ring.read_port()
        wiring.connect(m, wiring.flipped(self.taps), sweep.taps)

        reserved, ring_has_room = Signal(POINTER_BITS), Signal()
        m.d.sync += [
            reserved.eq(reserved + sweep.reserves),
            ring_has_room.eq(distance(reserved, self.freed) < self.depth - 1),
            self.written.eq(self.written + transform.done),
        ]
        head, role = requests.head, requests.head.payload.role
        m.d.comb += [
            sweep.room.eq(requests.room & ring_has_room),
            requests.push.eq(sweep.push),
            requests.payload.eq(sweep.request),
            self.port.valid.eq(head.valid & role.in_map),
            self.port.address.eq(head.payload.address),
            head.ready.eq(self.port.ready | ~role.in_map),
            transform.valid.eq(delayed(m, head.valid & head.ready, READ_LATENCY, reset=True)),
            transform.role.eq(delayed(m, role, READ_LATENCY)),
            transform.word.eq(self.port.data),
            write.en.eq(transform.done),
            write.addr.eq(self.written),
            write.data.eq(transform.operands),
            read.addr.eq(self.pointer),
            self.operands.eq(read.data),
        ]
        return m

"""Runs one unit's queue: hands over its RUN instructions, and executes WAIT and END."""

from amaranth.hdl import Array, Cat, Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from accelc.hw.isa.common import OPCODE_BITS, QUEUE_WORD_BITS, WAIT, Opcode, queue_words
from accelc.hw.registers import Unit
from accelc.hw.rtl.fetch import QUEUE_WORDS
from accelc.hw.rtl.pipeline import register
from accelc.hw.rtl.ports import unit_port

RETIRED_BITS = WAIT["retired"].width
IN_FLIGHT_BITS = 8
"""No unit overlaps as many instructions as this can count."""

PROGRESS = data.StructLayout({"issue": 1, "retire": 1, "busy": 1, "occupied": 1, "finished": 1, "illegal": 1})
"""`issue` marks the first cycle in which an instruction is offered to the unit. The queue is `occupied` while
it has a wait or an instruction under way, and `finished` at END with none."""


class Sequencer(wiring.Component):
    """The next RUN is put together while the last one runs, or while the WAIT before it holds."""

    def __init__(self, layout: data.Layout) -> None:
        self.layout = layout
        super().__init__(
            {
                "words": In(QUEUE_WORDS),
                "unit": Out(unit_port(layout)),
                "retired": Out(RETIRED_BITS),
                "all_retired": In(RETIRED_BITS).array(len(Unit)),
                "progress": Out(PROGRESS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        words, unit, progress, length = self.words, self.unit, self.progress, queue_words(self.layout)
        opcode = words.payload[:OPCODE_BITS]
        operands = WAIT(words.payload[OPCODE_BITS : OPCODE_BITS + WAIT.size])
        gathered = Signal(range(length + 1))
        gathering = register(length * QUEUE_WORD_BITS)
        waiting = Signal()
        wait = register(WAIT)
        ended = Signal()
        illegal = Signal()

        with m.If(Array(self.all_retired)[wait.unit] >= wait.retired):
            m.d.sync += waiting.eq(0)
        with m.If(words.valid & (gathered != length)):
            with m.If((gathered != 0) | (opcode == Opcode.RUN)):
                m.d.comb += words.ready.eq(1)
                m.d.sync += [
                    gathering.eq(Cat(gathering[QUEUE_WORD_BITS:], words.payload)),
                    gathered.eq(gathered + 1),
                ]
            with m.Elif(~waiting):
                with m.If((opcode == Opcode.WAIT) & (operands.unit < len(Unit))):
                    m.d.comb += words.ready.eq(1)
                    m.d.sync += [waiting.eq(1), wait.eq(operands)]
                with m.Elif(opcode == Opcode.END):
                    m.d.sync += ended.eq(1)
                with m.Else():
                    m.d.sync += illegal.eq(1)

        instruction = register(self.layout)
        issued = Signal(IN_FLIGHT_BITS)
        issuing = Signal()
        m.d.sync += issuing.eq(0)
        with m.If(~unit.valid | unit.ready):
            m.d.sync += unit.valid.eq(0)
            with m.If((gathered == length) & ~waiting):
                m.d.sync += [
                    unit.valid.eq(1),
                    instruction.eq(gathering[OPCODE_BITS:]),
                    gathered.eq(0),
                    issued.eq(issued + 1),
                    issuing.eq(1),
                ]
        with m.If(unit.retire):
            m.d.sync += self.retired.eq(self.retired + 1)

        in_flight = issued != self.retired[:IN_FLIGHT_BITS]
        m.d.comb += unit.instruction.eq(instruction)
        m.d.sync += [
            progress.issue.eq(issuing),
            progress.retire.eq(unit.retire),
            progress.busy.eq(unit.busy),
            progress.occupied.eq(waiting | in_flight),
            progress.finished.eq(ended & ~in_flight),
            progress.illegal.eq(illegal),
        ]
        return m

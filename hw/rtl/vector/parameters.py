"""Reads each job's parameters, up to SLOTS jobs ahead of the arithmetic."""

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from accelc.golden.widths import BLOCK
from accelc.hw.isa.common import ADDRESS_BITS
from accelc.hw.isa.vector import CHANNEL_PAIRS, COEFFICIENTS, SLOT_WEIGHTS, SLOTS, VECTOR, Mode
from accelc.hw.rtl.pipeline import register
from accelc.hw.rtl.vector.layouts import PORTS, SLOT, STEP, Kind


class ParameterReader(wiring.Component):
    instructions: In(stream.Signature(VECTOR))
    steps: Out(stream.Signature(STEP))
    slot: Out(SLOT)
    """That of the job in `steps`."""
    released: In(1)
    """The oldest job has no more use for its slot."""
    winograd: Out(1)
    """The mode of every job that holds a slot."""
    busy: Out(1)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        instruction, step = self.instructions.payload, self.steps.payload
        winograd, warp = instruction.mode == Mode.WINOGRAD, instruction.mode == Mode.WARP
        job, index = Signal.like(instruction.last.job), Signal.like(step.tag.index)
        address, reading, wanted, ending = register(ADDRESS_BITS), Signal(Kind), Signal(PORTS), Signal()
        held = Signal(range(SLOTS + 1))
        claims, first_job, last_was_large = Signal(), Signal(init=1), Signal()

        # The datapath has one mode at a time, and one set of warp coefficients.
        large = instruction.weights > SLOT_WEIGHTS
        alone = large | last_was_large | (winograd != self.winograd) | (warp & first_job)
        m.d.sync += held.eq(held + claims - self.released)
        m.d.comb += [
            self.busy.eq(held != 0),
            step.addresses[0].eq(address),
            step.addresses[1].eq(
                Mux(reading == Kind.COEFFICIENT, instruction.second.walk.start, address + 1)
            ),
            step.wanted.eq(wanted),
            step.tag.kind.eq(reading),
            step.tag.index.eq(index),
            step.tag.steps_left.eq(1),  # It may stand ahead of a step that finishes.
            step.tag.ends_job.eq(ending),
        ]

        def read(
            kind: Kind, words: Value | int, count: Value | int, then: str, ends_job: Value | int = 0
        ) -> None:
            last = index + 1 == count
            m.d.comb += [self.steps.valid.eq(1), reading.eq(kind), ending.eq(last & ends_job)]
            with m.If(self.steps.ready):
                m.d.sync += [address.eq(address + words), index.eq(Mux(last, 0, index + 1))]
                with m.If(last):
                    m.next = then
                with m.If(ending):
                    m.next = "done"

        with m.FSM():
            with m.State("wait"), m.If(self.instructions.valid & Mux(alone, held == 0, held != SLOTS)):
                m.d.comb += claims.eq(1)
                m.d.sync += [self.winograd.eq(winograd), last_was_large.eq(large)]
                m.next = "channels"
                with m.If(first_job):
                    m.d.sync += address.eq(instruction.parameters)
                with m.If(first_job & warp):
                    m.next = "coefficients"
            with m.State("coefficients"):
                m.d.comb += wanted.eq(Mux(instruction.warp.theta, 0b11, 0b01))
                read(Kind.COEFFICIENT, 1, COEFFICIENTS, "channels")
            with m.State("channels"):
                m.d.comb += wanted.eq(Mux(self.winograd, 0b01, 0b11))
                count = Mux(self.winograd, BLOCK, CHANNEL_PAIRS)
                read(Kind.CHANNELS, Mux(self.winograd, 1, 2), count, "weights", instruction.weights == 0)
            with m.State("weights"):
                m.d.comb += wanted.eq(0b11)
                read(Kind.WEIGHTS, 2, instruction.weights, "done", 1)
            with m.State("done"):
                last_job = job == instruction.last.job
                m.d.comb += self.instructions.ready.eq(last_job)
                m.d.sync += [
                    job.eq(Mux(last_job, 0, job + 1)),
                    first_job.eq(last_job),
                    self.slot.eq(self.slot + 1),
                ]
                m.next = "wait"
        return m

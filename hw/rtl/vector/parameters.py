"""Reads each job's parameters, up to SLOTS jobs ahead of the arithmetic."""

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from accelc.golden.widths import BLOCK
from accelc.hw.isa.common import ADDRESS_BITS
from accelc.hw.isa.vector import CHANNEL_PAIRS, COEFFICIENTS, SLOT_WEIGHTS, SLOTS, VECTOR, Geometry, Mode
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

    def __init__(self, geometry: Geometry) -> None:
        super().__init__()
        self.geometry = geometry

    def elaborate(self, platform: object) -> Module:
        m = Module()
        instruction, step = self.instructions.payload, self.steps.payload
        winograd = (instruction.mode == Mode.WINOGRAD) & self.geometry.winograd
        warp, ports = instruction.mode == Mode.WARP, self.geometry.job_blocks
        every_port = (1 << ports) - 1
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
            step.addresses[1].eq(address + 1),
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
                    m.d.sync += address.eq(instruction.second.walk.start)
                    m.next = "coefficients"
            with m.State("coefficients"):
                m.d.comb += wanted.eq(instruction.warp.theta | (index != 0))
                read(Kind.COEFFICIENT, 1, 1 + COEFFICIENTS, "channels")
                with m.If(self.steps.ready & (index == 0)):
                    m.d.sync += address.eq(instruction.parameters)
            with m.State("channels"):
                m.d.comb += wanted.eq(Mux(self.winograd, 1, every_port))
                count = Mux(self.winograd, BLOCK, CHANNEL_PAIRS)
                read(Kind.CHANNELS, Mux(self.winograd, 1, ports), count, "weights", instruction.weights == 0)
            with m.State("weights"):
                m.d.comb += wanted.eq(every_port)
                read(Kind.WEIGHTS, ports, instruction.weights, "done", 1)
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

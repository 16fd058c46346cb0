"""Starts and ends a frame, records its first fault, and counts its cycles."""

from typing import Any

from amaranth.hdl import Cat, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from accelc.hw.registers import CONTROL, STATUS, Fault, Unit
from accelc.hw.rtl.axi import OFFSET_BITS, PAGE_BITS
from accelc.hw.rtl.channels import GATE
from accelc.hw.rtl.pipeline import delayed
from accelc.hw.rtl.sequencer import PROGRESS

COUNTER_BITS = 32

FRAME = wiring.Signature(
    {
        "command": Out(CONTROL),
        "base_page": Out(32 - PAGE_BITS),
        "words": Out(OFFSET_BITS),
        "cycle_limit": Out(COUNTER_BITS),
        "status": In(STATUS),
        "cycles": In(COUNTER_BITS),
        "saturations": In(COUNTER_BITS),
        "busy": In(COUNTER_BITS).array(len(Unit)),
        "stalled": In(COUNTER_BITS).array(len(Unit)),
    }
)
"""From the registers to the controller. The bits of `command` are pulses."""


class Controller(wiring.Component):
    """Closes the gate to DDR at a fault or when every queue has finished, and is done once that is quiet."""

    frame: In(FRAME)
    gate: Out(GATE)
    progress: In(PROGRESS).array(len(Unit))
    fetch_faults: In(Fault).array(len(Unit))
    unit_faults: In(Fault).array(len(Unit))
    saturations: In(5)
    idle: Out(1, init=1)
    """Holds the units in reset."""

    def elaborate(self, platform: object) -> Module:
        m = Module()
        frame, status = self.frame, self.frame.status
        starting = frame.command.start & self.idle
        unfinished = Cat(~progress.finished for progress in self.progress)

        with m.If(frame.command.acknowledge):
            m.d.sync += status.done.eq(0)
        with m.If(starting):
            m.d.sync += [
                status.eq(STATUS.const({"busy": 1, "unfinished": (1 << len(Unit)) - 1})),
                self.idle.eq(0),
                self.gate.open.eq(1),
                self.gate.base_page.eq(frame.base_page),
                self.gate.words.eq(frame.words),
            ]
        with m.Elif(self.gate.open):
            m.d.sync += status.unfinished.eq(unfinished)
            with m.If(~unfinished.any()):
                m.d.sync += self.gate.open.eq(0)
        with m.Elif(status.busy & self.gate.quiet):
            m.d.sync += [status.busy.eq(0), status.done.eq(1), self.idle.eq(1)]

        expired = delayed(m, status.busy & (frame.cycles >= frame.cycle_limit), reset=True)
        # A fault that comes with the last answer is recorded here before the gate is seen to be quiet.
        with m.If(status.busy & (status.fault == Fault.NONE)):
            for unit in reversed(Unit):
                self._record(m, unit, expired & status.unfinished[unit], Fault.TIMEOUT)
            for unit in Unit:
                self._record(m, unit, self.progress[unit].illegal, Fault.ILLEGAL_INSTRUCTION)
                for fault in (self.fetch_faults[unit], self.unit_faults[unit]):
                    self._record(m, unit, fault != Fault.NONE, fault)

        counts: list[tuple[Signal, Any]] = [
            (frame.cycles, 1),
            (frame.saturations, delayed(m, self.saturations)),
        ]
        with m.If(status.busy):
            m.d.sync += [counter.eq(counter + step) for counter, step in counts]
            for progress, busy, stalled in zip(self.progress, frame.busy, frame.stalled, strict=True):
                with m.If(progress.busy):
                    m.d.sync += busy.eq(busy + 1)
                with m.Elif(progress.occupied):
                    m.d.sync += stalled.eq(stalled + 1)
        with m.If(starting):
            m.d.sync += [
                counter.eq(0) for counter in (frame.cycles, frame.saturations, *frame.busy, *frame.stalled)
            ]
        return m

    def _record(self, m: Module, unit: Unit, happened: Value, fault: Any) -> None:
        with m.If(happened):
            status = self.frame.status
            m.d.sync += [status.fault.eq(fault), status.faulty_unit.eq(unit), self.gate.open.eq(0)]

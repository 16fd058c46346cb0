"""Pieces of pipelines that never stall: they stop being fed when the queue at their end runs out of room."""

from typing import Any

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from accelc.hw.isa.common import ADDRESS_BITS
from accelc.hw.rtl.logic import lut_ram


def register(shape: Any, name: str | None = None) -> Any:
    """A register for data. Without a reset it can move into a DSP, a block RAM or a shift LUT."""
    return Signal(shape, reset_less=True, name=name, src_loc_at=1)


def staged(m: Module, value: Any, name: str, *, enable: Any = 1, clear: Any = 0) -> Any:
    """A named register for `value`. A flip-flop's own pins do `enable` and `clear`, which wins."""
    held = register(value.shape(), name)
    with m.If(clear):
        m.d.sync += Value.cast(held).eq(0)
    with m.Elif(enable):
        m.d.sync += held.eq(value)
    return held


def delayed(m: Module, value: Any, cycles: int = 1, *, reset: bool = False) -> Any:
    """`value` as it was `cycles` ago. Valid bits need `reset`."""
    for _ in range(cycles):
        later = Signal(
            value.shape(), reset_less=not reset, name=f"{getattr(Value.cast(value), 'name', 'value')}_d"
        )
        m.d.sync += later.eq(value)
        value = later
    return value


def wrapped(address: Value, ring: data.View) -> Value:
    return Mux(address >= ring.limit, address - ring.size, address)[:ADDRESS_BITS]


class Queue(wiring.Component):
    """A FIFO in LUT RAM, with its head in a register.

    `push` may stay high for `slack` cycles after the last cycle in which `room` was high.
    """

    def __init__(self, shape: Any, depth: int, slack: int = 0) -> None:
        assert depth & (depth - 1) == 0 and slack + 2 < depth
        self.shape, self.depth, self.slack = shape, depth, slack
        super().__init__(
            {"push": In(1), "payload": In(shape), "room": Out(1), "head": Out(stream.Signature(shape))}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        pushed, popped = Signal(range(2 * self.depth)), Signal(range(2 * self.depth))
        head = register(self.shape)
        oldest = lut_ram(
            m, "storage", write=self.push, write_address=pushed[:-1], value=self.payload, address=popped[:-1]
        )
        m.d.comb += self.head.payload.eq(head)
        m.d.sync += self.room.eq((pushed - popped)[: len(pushed)] < self.depth - self.slack - 1)
        with m.If(self.push):
            m.d.sync += pushed.eq(pushed + 1)
        with m.If(~self.head.valid | self.head.ready):
            m.d.sync += [self.head.valid.eq(pushed != popped), head.eq(oldest)]
            with m.If(pushed != popped):
                m.d.sync += popped.eq(popped + 1)
        return m

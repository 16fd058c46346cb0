"""Adders, selectors and memories, in the forms that synthesize to the fewest LUTs."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Value
from amaranth.lib import memory


def add(plain: Value, computed: Value, carry: Any, bits: int) -> Value:
    """A signed sum of `bits` bits, in which the logic that makes `computed` shares the adder's LUTs.

    The carry chain needs one operand as it is. Yosys may swap those of a sum, but not those of a difference.
    """
    minuend, subtrahend = Cat(carry, plain).as_signed(), Cat(Const(1), ~computed).as_signed()
    return (minuend - subtrahend).shift_right(1)[:bits].as_signed()


def select(index: Value, options: Sequence[Any]) -> Any:
    """`options[index]`, or any of them where there is no such option."""
    if len(options) == 1:
        return options[0]
    bit = (len(options) - 1).bit_length() - 1
    return Mux(index[bit], select(index, options[1 << bit :]), select(index, options[: 1 << bit]))


def lut_ram(m: Module, name: str, *, write: Value, write_address: Value, value: Any, address: Value) -> Value:
    """What a memory holds at `address`, in the same cycle."""
    m.submodules[name] = storage = memory.Memory(
        shape=len(Value.cast(value)), depth=1 << len(address), init=[], attrs={"ram_style": "distributed"}
    )
    writer, reader = storage.write_port(), storage.read_port(domain="comb")
    m.d.comb += [writer.en.eq(write), writer.addr.eq(write_address), writer.data.eq(value)]
    m.d.comb += reader.addr.eq(address)
    return reader.data

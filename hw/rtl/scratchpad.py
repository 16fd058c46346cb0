"""The on-chip memory for activations: banks interleaved by word, behind a crossbar."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Array, Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from accelc.hw.architecture import Architecture
from accelc.hw.isa.common import ADDRESS_BITS
from accelc.hw.rtl.pipeline import delayed, register
from accelc.hw.rtl.ports import READ_LATENCY, READ_PORT, WORD, WRITE_PORT

SHALLOWEST_BLOCK_RAM = 512


class Bank(wiring.Component):
    """One read and one write a cycle. `read_data` comes three cycles after `read`.

    A write past the end is dropped, and a read there returns any word.
    """

    def __init__(self, words: int, index_bits: int) -> None:
        self.words = words
        super().__init__(
            {
                "read": In(1),
                "read_index": In(index_bits),
                "read_data": Out(WORD.size),
                "write": In(1),
                "write_index": In(index_bits),
                "write_data": In(WORD.size),
            }
        )

    def _piece_depths(self) -> list[int]:
        """Falling powers of two, so that block RAMs are filled and each piece is aligned to its depth."""
        words = -(-self.words // SHALLOWEST_BLOCK_RAM) * SHALLOWEST_BLOCK_RAM
        return [1 << bit for bit in reversed(range(words.bit_length())) if words >> bit & 1]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        read, read_index = delayed(m, self.read), delayed(m, self.read_index)
        write, write_index = delayed(m, self.write, reset=True), delayed(m, self.write_index)
        write_data = delayed(m, self.write_data)
        read_data = register(WORD.size)
        start, word = 0, None
        for depth in self._piece_depths():
            piece = memory.Memory(shape=WORD.size, depth=depth, init=[], attrs={"ram_style": "block"})
            m.submodules[f"words_from_{start}"] = piece
            writer, reader = piece.write_port(), piece.read_port()
            bits = exact_log2(depth)
            m.d.comb += [
                writer.en.eq(write & (write_index[bits:] == start >> bits)),
                writer.addr.eq(write_index),
                writer.data.eq(write_data),
                reader.en.eq(read),
                reader.addr.eq(read_index),
            ]
            if word is None:
                word = reader.data
            else:
                word = Mux(delayed(m, read_index[bits:] == start >> bits), reader.data, word)
            start += depth
        m.d.sync += read_data.eq(word)
        m.d.comb += self.read_data.eq(read_data)
        return m


class Scratchpad(wiring.Component):
    """Each bank serves, in each cycle, the first of `reads` and the first of `writes` that address it.

    Reads that yield come after all that do not.
    """

    def __init__(self, architecture: Architecture, reads: int, writes: int) -> None:
        self.banks = architecture.scratchpad_banks
        self.bank_bits = exact_log2(self.banks)
        self.bank_words = architecture.scratchpad_words // self.banks
        super().__init__({"reads": In(READ_PORT).array(reads), "writes": In(WRITE_PORT).array(writes)})

    def _bank(self, port: Any) -> Value:
        return port.address[: self.bank_bits]

    def _index(self, port: Any) -> Value:
        return port.address[self.bank_bits :]

    def _grant(self, m: Module, ports: Sequence[Any], yields: Sequence[Value]) -> None:
        def precedes(first: int, second: int) -> Value:
            return ~yields[first] | yields[second] if first < second else ~precedes(second, first)

        for rank, port in enumerate(ports):
            clashes = (
                other.valid & (self._bank(other) == self._bank(port)) & precedes(other_rank, rank)
                for other_rank, other in enumerate(ports)
                if other_rank != rank
            )
            m.d.comb += port.ready.eq(~Cat(clashes).any())

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._grant(m, self.reads, [port.yields for port in self.reads])
        self._grant(m, self.writes, [Const(0) for _ in self.writes])

        banks = [Bank(self.bank_words, ADDRESS_BITS - self.bank_bits) for _ in range(self.banks)]
        for number, bank in enumerate(banks):
            m.submodules[f"bank_{number}"] = bank
            reads, writes = (
                [port.valid & (self._bank(port) == number) for port in ports]
                for ports in (self.reads, self.writes)
            )
            urgent = (Cat(reads) & ~Cat(port.yields for port in self.reads)).any()
            contenders = [
                read & ~(port.yields & urgent) for read, port in zip(reads, self.reads, strict=True)
            ]
            m.d.comb += [
                bank.read.eq(Cat(reads).any()),
                bank.read_index.eq(_first(contenders, [self._index(port) for port in self.reads])),
                bank.write.eq(Cat(writes).any()),
                bank.write_index.eq(_first(writes, [self._index(port) for port in self.writes])),
                bank.write_data.eq(_first(writes, [port.data.as_value() for port in self.writes])),
            ]

        for port in self.reads:
            source = Signal(self.bank_bits)
            word = register(WORD.size)
            m.d.comb += [source.eq(delayed(m, self._bank(port), READ_LATENCY - 1)), port.data.eq(word)]
            m.d.sync += word.eq(Array(bank.read_data for bank in banks)[source])
        return m


def _first(requests: Sequence[Value], values: Sequence[Value]) -> Value:
    """The value of the first request that is made, or else the last value."""
    return values[0] if len(values) == 1 else Mux(requests[0], values[0], _first(requests[1:], values[1:]))

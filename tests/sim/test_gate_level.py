"""The netlist flow, on memories of each shape that the core has and on DSPs with open pins."""

import random

import cocotb
from amaranth.hdl import Const, Module, signed
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out
from cocotb.triggers import ClockCycles, FallingEdge

from accelc.hw.rtl.pipeline import staged
from accelc.hw.verilog import convert
from accelc.sim.bench import run_bench, start_and_reset
from accelc.sim.gate_level import gate_level

SHAPES = [(72, 512), (34, 512), (36, 1024), (18, 1024), (18, 2048), (9, 4096), (4, 4096), (1, 16384)]
PRE_ADDERS = 12
"""Enough that a random level on an open reset pin would stop one of them."""


def as_signed(number, bits):
    return Const(number, signed(bits)).value


class Design(wiring.Component):
    def __init__(self):
        ports = {"write": In(1), "write_address": In(14), "data": In(72), "read_address": In(14)}
        outputs = {f"word_{index}": Out(width) for index, (width, _) in enumerate(SHAPES)}
        sums = {"scaled_sums": Out(32 * PRE_ADDERS)}
        super().__init__(ports | outputs | sums | {"product": Out(signed(32))})

    def elaborate(self, platform):
        m = Module()
        for index, (width, depth) in enumerate(SHAPES):
            m.submodules += (
                ram := memory.Memory(shape=width, depth=depth, init=[], attrs={"ram_style": "block"})
            )
            write, read = ram.write_port(), ram.read_port()
            m.d.comb += [write.en.eq(self.write), write.addr.eq(self.write_address), write.data.eq(self.data)]
            m.d.comb += [read.addr.eq(self.read_address), getattr(self, f"word_{index}").eq(read.data)]
        m.d.sync += self.product.eq(self.data[:16].as_signed() * self.data[16:32])
        for index in range(PRE_ADDERS):
            left, right, scale = (self.data[index + start :][:14].as_signed() for start in (0, 16, 32))
            scaled = staged(m, staged(m, left + right, "sum") * scale, "scaled")
            m.d.comb += self.scaled_sums.word_select(index, 32).eq(scaled)
        return m


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def words_come_back(dut):
    dut.write.value = 0
    await start_and_reset(dut)
    await FallingEdge(dut.clk)
    # Addresses that differ in one bit show a bit that is lost, and reads often meet the write.
    addresses, contents, compared = [0, *(1 << bit for bit in range(14))], [{} for _ in SHAPES], 0
    for _ in range(600):
        write, data, (to, source) = (
            random.getrandbits(1),
            random.getrandbits(72),
            random.choices(addresses, k=2),
        )
        dut.write.value, dut.data.value, dut.write_address.value, dut.read_address.value = (
            write,
            data,
            to,
            source,
        )
        await FallingEdge(dut.clk)
        assert dut.product.value.to_signed() == as_signed(data, 16) * (data >> 16 & 0xFFFF)
        for index, ((width, depth), words) in enumerate(zip(SHAPES, contents, strict=True)):
            if source % depth in words:
                assert int(getattr(dut, f"word_{index}").value) == words[source % depth], SHAPES[index]
                compared += 1
            if write:
                words[to % depth] = data % (1 << width)
    assert compared > 4000


@cocotb.test(timeout_time=1, timeout_unit="ms")
async def pre_adders_add(dut):
    await start_and_reset(dut)
    for _ in range(20):
        dut.data.value = word = random.getrandbits(72)
        await ClockCycles(dut.clk, 4)
        for index in range(PRE_ADDERS):
            left, right, scale = (as_signed(word >> index + start, 14) for start in (0, 16, 32))
            assert as_signed(int(dut.scaled_sums.value) >> 32 * index, 32) == (left + right) * scale


def test_the_netlist_keeps_the_function(tmp_path):
    verilog, cells = gate_level(convert(Design(), "top"), "top")
    assert cells["RAMB18E1"] and cells["RAMB36E1"] and cells["DSP48E1"] == 1 + PRE_ADDERS
    (tmp_path / "netlist.v").write_text(verilog)
    run_bench(tmp_path / "netlist.v", __name__)

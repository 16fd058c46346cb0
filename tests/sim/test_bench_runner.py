import os

import cocotb
import pytest
from amaranth import Module
from amaranth.lib import memory, stream, wiring
from cocotb.triggers import ClockCycles

from accelc.errors import CheckFailed
from accelc.sim.bench import run_bench, start_and_reset


class Accumulator(wiring.Component):
    terms: wiring.In(stream.Signature(8))
    total: wiring.Out(16)
    never_written: wiring.Out(64)
    constant: wiring.Out(8)

    def elaborate(self, platform):
        m = Module()
        m.d.comb += self.terms.ready.eq(1)
        with m.If(self.terms.valid):
            m.d.sync += self.total.eq(self.total + self.terms.payload)
        m.submodules.ram = ram = memory.Memory(shape=64, depth=4, init=[])
        write = ram.write_port()
        m.d.comb += [write.en.eq(self.terms.valid), write.addr.eq(1), write.data.eq(self.total)]
        m.submodules.rom = rom = memory.Memory(shape=8, depth=4, init=[0, 7, 0, 0])
        constants = rom.read_port()
        m.d.comb += [constants.addr.eq(1), self.constant.eq(constants.data)]
        m.d.comb += self.never_written.eq(ram.read_port().data)
        return m


@cocotb.test()
async def sums_three_terms(dut):
    dut.terms__valid.value = 0
    await start_and_reset(dut)
    dut.terms__valid.value = 1
    dut.terms__payload.value = 5
    await ClockCycles(dut.clk, 4)
    assert dut.total.value == int(os.environ["TOTAL"])


@cocotb.test()
async def powers_up_at_random(dut):
    await start_and_reset(dut)
    assert dut.never_written.value != 0
    assert dut.constant.value == 7


def test_a_passing_bench_returns():
    run_bench(Accumulator(), __name__, env={"TOTAL": "15"})


def test_a_failing_bench_is_named():
    with pytest.raises(CheckFailed, match=r"failed \(sums_three_terms\)"):
        run_bench(Accumulator(), __name__, env={"TOTAL": "16"})


def test_one_case_can_be_chosen():
    run_bench(Accumulator(), __name__, testcase="powers_up_at_random", env={"TOTAL": "16"})


def test_a_bench_that_runs_nothing_fails():
    with pytest.raises(CheckFailed, match="no test finished"):
        run_bench(Accumulator(), __name__, testcase="absent")


def test_waveform(tmp_path):
    waveform = tmp_path / "with space.vcd"
    run_bench(Accumulator(), __name__, env={"TOTAL": "15"}, waveform=waveform)
    assert "terms__payload" in waveform.read_text()

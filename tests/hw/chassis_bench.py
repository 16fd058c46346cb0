"""One cocotb bench around the chassis, so that all its tests share one Verilator build."""

import functools
import itertools
import logging
import os
import random
from collections import defaultdict, deque
from dataclasses import replace

import cocotb
import pytest
from cocotb.triggers import RisingEdge, Timer
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiSlave

from accelc.hw.architecture import AXI_PORTS, WORD_BYTES, Architecture
from accelc.hw.isa.common import ADDRESS_BITS
from accelc.hw.isa.encoding import decode, encode
from accelc.hw.isa.queues import assemble
from accelc.hw.registers import CONTROL, STATUS, Fault, Register, Unit
from accelc.hw.rtl.chassis import Chassis
from accelc.hw.verilog import convert
from accelc.sim.axi_monitor import AxiMonitor
from accelc.sim.bench import run_bench, start_and_reset
from accelc.sim.cocotb_backend import stall_at_random

# Banks of 1536 words are built from two pieces, as the default ones are.
ARCHITECTURE = Architecture(
    array_outputs=8,
    accumulator_depth=128,
    scratchpad_banks=8,
    scratchpad_kib=192,
    axi_ports=int(os.environ.get("CHASSIS_PORTS", AXI_PORTS)),
)
BASE = 0x1FFF_F000
IMAGE_WORDS = 1 << 14
DATA = 1 << 11
"""The first word of the image after the queues."""
ENGINES = {Unit.ARRAY: "array", Unit.DRAIN: "drain", Unit.VECTOR: "vector"}
READ_PORTS = ("vector_reads_0", "vector_reads_1", "array_reads_0", "array_reads_1")
WRITE_PORTS = ("drain_write", "vector_write")

case = cocotb.test(timeout_time=1, timeout_unit="ms")


@functools.cache
def _chassis_verilog(ports):
    return convert(Chassis(replace(ARCHITECTURE, axi_ports=ports)), "top")


def run_on_chassis(module, folder, ports=AXI_PORTS):
    (folder / "chassis.v").write_text(_chassis_verilog(ports), encoding="utf-8")
    run_bench(folder / "chassis.v", module, env={"CHASSIS_PORTS": str(ports)})


def contiguous(offset, words, address=0):
    return {
        "memory": {"offset": offset, "last_word": words - 1},
        "scratchpad": {"address": address, "last_column": words - 1, "column_step": 1},
    }


def _visits(walk, origin, loops):
    walk = defaultdict(int, {"word_step": 1, **walk})
    steps = [[index * walk[f"{loop}_step"] for index in range(walk[f"last_{loop}"] + 1)] for loop in loops]
    return [walk[origin] + sum(parts) for parts in itertools.product(*steps)]


def memory_offsets(walk):
    return _visits(walk, "offset", ("row", "run", "word"))


def scratchpad_addresses(walk):
    ring, space = walk.get("ring", {"limit": 0, "size": 0}), 1 << ADDRESS_BITS
    addresses = [address % space for address in _visits(walk, "address", ("row", "block", "column"))]
    return [(address - ring["size"] * (address >= ring["limit"])) % space for address in addresses]


class Image:
    """DDR. The slaves answer an access to a `broken` word with SLVERR."""

    def __init__(self):
        self.contents = bytearray(random.randbytes(IMAGE_WORDS * WORD_BYTES))
        self.broken = set()
        self.base = BASE

    def word(self, offset):
        return int.from_bytes(self.contents[offset * WORD_BYTES : (offset + 1) * WORD_BYTES], "little")

    def _span(self, address, length):
        start = address - self.base
        if not 0 <= start < len(self.contents) or start // WORD_BYTES in self.broken:
            raise IndexError(start)
        return slice(start, start + length)

    async def read(self, address, length):
        return bytes(self.contents[self._span(address, length)])

    async def write(self, address, data):
        self.contents[self._span(address, len(data))] = data


class Bench:
    """DDR, the host, and engines that take `durations` cycles for each instruction."""

    @classmethod
    async def start(cls, dut):
        bench = cls(dut)
        await Timer(20, "ns")
        bench.host = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi"), dut.clk, dut.rst)
        bench.slaves = [
            AxiSlave(AxiBus.from_prefix(dut, f"m{port}_axi"), dut.clk, dut.rst, target=bench.image)
            for port in range(AXI_PORTS)
        ]
        await start_and_reset(dut)
        cocotb.start_soon(bench._watch())
        for port in range(len(bench.slaves)):
            AxiMonitor(dut, port, pytest.fail)
        await bench.host.write_dword(Register.INTERRUPT_ENABLE, 1)
        await bench.host.write_dword(Register.SIZE, len(bench.image.contents))
        return bench

    def __init__(self, dut):
        logging.getLogger("cocotb.top").setLevel(logging.ERROR)
        self.dut, self.image = dut, Image()
        self.durations = dict.fromkeys(ENGINES, 1)
        self.weight_share = 1.0
        self.cycle = 0
        self._forget()
        dut.rst.value = 1
        inputs = [f"{port}_valid" for port in READ_PORTS + WRITE_PORTS]
        inputs += [f"{port}_yields" for port in READ_PORTS]
        inputs += [f"{engine}_{pin}" for engine in ENGINES.values() for pin in ("ready", "retire", "busy")]
        for name in (*inputs, "weights_ready", "saturations", "array_lacks"):
            self.pin(name).value = 0

    def _forget(self):
        self.issues, self.retires = defaultdict(list), defaultdict(list)
        self.instructions, self.tables, self.weights = defaultdict(list), defaultdict(dict), []

    def pin(self, name):
        return getattr(self.dut, name)

    def pause_memory(self, share):
        """Each channel of each port stalls for spells, so that one port can fall far behind another."""
        for slave in self.slaves:
            stall_at_random(slave, share, longest_spell=30)

    async def _watch(self):
        dut, endings = self.dut, {unit: deque() for unit in ENGINES}
        while True:
            await RisingEdge(dut.clk)
            self.cycle += 1
            for mask, events in (
                (int(dut.trace_issue.value), self.issues),
                (int(dut.trace_retire.value), self.retires),
            ):
                for unit in Unit if mask else ():
                    if mask >> unit & 1:
                        events[unit].append(self.cycle)
            if dut.weights_valid.value and dut.weights_ready.value:
                self.weights.append(int(dut.weights_payload.value))
            dut.weights_ready.value = random.random() < self.weight_share
            for unit in (Unit.DRAIN, Unit.VECTOR):
                table = f"{ENGINES[unit]}_table"
                if self.pin(f"{table}_valid").value:
                    self.tables[unit][int(self.pin(f"{table}_index").value)] = int(
                        self.pin(f"{table}_entry").value
                    )
            for unit, ending in endings.items():
                self._step_engine(unit, ending)

    def _step_engine(self, unit, ending):
        name = ENGINES[unit]
        if not ending and not self.pin(f"{name}_valid").value:
            return
        if self.dut.idle.value:
            ending.clear()
        elif not ending:
            self.instructions[unit].append(int(self.pin(f"{name}_instruction").value))
            ending += [(0, 1)] * (self.durations[unit] - 1) + [(1, 1), (0, 0)]
        last, busy = ending.popleft() if ending else (0, 0)
        self.pin(f"{name}_ready").value = self.pin(f"{name}_retire").value = last
        self.pin(f"{name}_busy").value = busy

    async def launch(self, queues):
        program = assemble(queues)
        assert len(program) <= DATA * WORD_BYTES
        self.image.contents[: len(program)] = program
        self.before = bytes(self.image.contents)
        self._forget()
        await self.host.write_dword(Register.BASE, self.image.base)
        await self.command("start")

    async def command(self, bit):
        await self.host.write_dword(Register.CONTROL, encode(CONTROL, {bit: 1}))

    async def status(self):
        return decode(STATUS, await self.host.read_dword(Register.STATUS))

    async def finish(self):
        while not (status := await self.status())["done"]:
            await RisingEdge(self.dut.irq)
        for slave in self.slaves:
            reads, writes = slave.read_if, slave.write_if
            assert reads.ar_channel.empty() and reads.r_channel.idle(), "done with a read under way"
            assert writes.aw_channel.empty() and writes.w_channel.empty() and writes.b_channel.idle()
        return status

    async def run(self, queues):
        await self.launch(queues)
        status = await self.finish()
        assert (status["fault"], status["busy"], status["unfinished"]) == (Fault.NONE, 0, 0)

    def check_memory(self, written):
        """Every other word of the image is a guard."""
        expected = bytearray(self.before)
        for offset, word in written.items():
            expected[offset * WORD_BYTES : (offset + 1) * WORD_BYTES] = word.to_bytes(WORD_BYTES, "little")
        spans = [slice(start, start + WORD_BYTES) for start in range(0, len(expected), WORD_BYTES)]
        wrong = [offset for offset, span in enumerate(spans) if expected[span] != self.image.contents[span]]
        assert not wrong, f"{len(wrong)} wrong words, from {wrong[:8]}"

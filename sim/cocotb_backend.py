"""Runs a frame under cocotb, against cocotbext-axi's bus models: a second opinion on the core's AXI.

That memory answers at once, unless it is stressed, so cycles from here are not latency figures.
"""

import json
import logging
import os
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cocotb
from cocotb.simtime import get_sim_time
from cocotb.triggers import First, RisingEdge, Timer, with_timeout
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiSlave

from accelc.hw.registers import CONTROL, Register, Unit
from accelc.sim.axi_monitor import AxiMonitor
from accelc.sim.bench import CLOCK_PERIOD_NS, run_bench, start_and_reset
from accelc.sim.core_ports import CORE, PORTS, REPORTED_REGISTERS, field_mask
from accelc.sim.request import BASE, IDLE_LIMIT, IMAGE_FILE, RESULT_FILE, Report, Request

REPORT_FILE = "report.json"
HOST_PATIENCE = 10_000
SPELL = 50


def run_cocotb(request: Request) -> Report:
    settings = {
        "ACCELC_FRAME_FOLDER": str(request.folder),
        "ACCELC_CYCLE_LIMIT": str(request.cycle_limit),
        "ACCELC_STALL_SHARE": str(request.stress.stall_share),
        "ACCELC_LONGEST_SPELL": str(request.stress.extra_latency + SPELL * request.stress.erratic),
    }
    run_bench(
        request.verilog, __name__, top=CORE, env=settings, waveform=request.waveform, seed=request.stress.seed
    )
    report: Report = json.loads((request.folder / REPORT_FILE).read_bytes())
    return report


class Image:
    """What the four AxiSlaves read and write. They answer an exception with SLVERR."""

    def __init__(self, contents: bytes) -> None:
        self.contents = bytearray(contents)
        self.read_bytes = 0
        self.written_bytes = 0
        self.violation: str | None = None

    def complain(self, violation: str) -> None:
        self.violation = self.violation or violation

    async def read(self, address: int, length: int) -> bytes:
        self.read_bytes += length
        return bytes(self.contents[self._span(address, length, "read")])

    async def write(self, address: int, data: bytes) -> None:
        self.written_bytes += len(data)
        self.contents[self._span(address, len(data), "write")] = data

    def _span(self, address: int, length: int, direction: str) -> slice:
        start = address - BASE
        if not 0 <= start <= len(self.contents) - length:
            self.complain(f"the {direction} at image offset {start} is outside the image")
            raise IndexError(start)
        return slice(start, start + length)


def stall_at_random(slave: AxiSlave, share: float, longest_spell: int) -> None:
    """Each channel stalls in that share of cycles, and now and then for a spell, while the others go on."""

    def pauses() -> Iterator[bool]:
        while True:
            yield random.random() < share
            if longest_spell and random.randrange(2 * longest_spell) == 0:
                yield from [True] * random.randrange(longest_spell)

    reads, writes = slave.read_if, slave.write_if
    for channel in (reads.ar_channel, reads.r_channel, writes.aw_channel, writes.w_channel, writes.b_channel):
        channel.queue_occupancy_limit = 64
        channel.set_pause_generator(pauses())


@cocotb.test()
async def frame(dut: Any) -> None:
    folder = Path(os.environ["ACCELC_FRAME_FOLDER"])
    image = Image((folder / IMAGE_FILE).read_bytes())
    logging.getLogger(f"cocotb.{CORE}").setLevel(logging.WARNING)
    dut.rst.value = 1
    await Timer(CLOCK_PERIOD_NS, "ns")
    host = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi"), dut.clk, dut.rst)
    stalls = float(os.environ["ACCELC_STALL_SHARE"]), int(os.environ["ACCELC_LONGEST_SPELL"])
    for port in range(PORTS):
        slave = AxiSlave(AxiBus.from_prefix(dut, f"m{port}_axi"), dut.clk, dut.rst, target=image)
        if any(stalls):
            stall_at_random(slave, *stalls)
    await start_and_reset(dut)
    for port in range(PORTS):
        AxiMonitor(dut, port, image.complain)

    limit = int(os.environ["ACCELC_CYCLE_LIMIT"])
    results = await with_timeout(
        _run(dut, host, image, limit), (limit + HOST_PATIENCE) * CLOCK_PERIOD_NS, "ns"
    )
    report = {"violation": image.violation} if image.violation else results
    (folder / RESULT_FILE).write_bytes(image.contents)
    (folder / REPORT_FILE).write_text(json.dumps(report), encoding="utf-8")


async def _run(dut: Any, host: AxiLiteMaster, image: Image, limit: int) -> Report:
    await host.write_dword(Register.BASE, BASE)
    await host.write_dword(Register.SIZE, len(image.contents))
    await host.write_dword(Register.CYCLE_LIMIT, min(limit, 2**32 - 1))
    await host.write_dword(Register.INTERRUPT_ENABLE, 1)
    await host.write_dword(Register.CONTROL, field_mask(CONTROL, "start"))
    start = _cycle()
    ending, progress = "done", None
    while not dut.irq.value:
        remaining = start + limit - _cycle()
        before = progress
        progress = [image.read_bytes, image.written_bytes, *await host.read_dwords(Register.BUSY, len(Unit))]
        if remaining <= 0 or progress == before:
            ending = "late" if remaining <= 0 else "stuck"
            break
        if not dut.irq.value:
            await First(RisingEdge(dut.irq), Timer(min(remaining, IDLE_LIMIT) * CLOCK_PERIOD_NS, "ns"))
    results = {"ending": ending, "cycles": _cycle() - start}
    results |= {"read_bytes": image.read_bytes, "written_bytes": image.written_bytes}
    for offset in REPORTED_REGISTERS:
        results[f"register_{offset}"] = await host.read_dword(offset)
    return {name: str(value) for name, value in results.items()}


def _cycle() -> int:
    return int(get_sim_time("ns")) // CLOCK_PERIOD_NS

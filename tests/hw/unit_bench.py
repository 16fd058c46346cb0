"""Runs one unit's instructions against a model of the scratchpad, inside a cocotb test.

Ports are named by their prefix: "unit", "reads__0", "write", "table".
"""

import random
from collections import deque

import numpy as np
from cocotb.triggers import FallingEdge, Timer

from accelc.golden.widths import BLOCK
from accelc.hw.architecture import WORD_BYTES
from accelc.hw.layout import blocks_of
from accelc.hw.rtl.ports import READ_LATENCY


class Port:
    def __init__(self, dut, prefix):
        self._dut, self._prefix = dut, prefix

    def __getattr__(self, name):
        handle = getattr(self._dut, f"{self._prefix}__{name}")
        setattr(self, name, handle)
        return handle


class ScratchpadModel:
    """Starts full of garbage. Only words that were `put` may be read, and only `expect`ed ones written, once.

    `reads` are in order of priority. `refusals` gives, by port, how often a port outside the unit wins, and
    under "yielding" how often one takes the bank of a read that yields.
    """

    def __init__(self, dut, reads, write, *, words=1 << 16, banks=8, refusals=None, seed=0):
        self.reads = {name: Port(dut, name) for name in reads}
        self.write_name, self.write = write, Port(dut, write)
        self.banks, self.refusals, self.random = banks, refusals or {}, random.Random(seed)
        self.words = np.random.default_rng(seed).integers(-32768, 32768, (words, BLOCK), np.int16)
        self.readable, self.expected = set(), {}
        self.read_count = self.yielding_count = 0
        self._answers = {name: deque([None] * READ_LATENCY) for name in reads}
        for port in (*self.reads.values(), self.write):
            port.ready.value = 0

    def put_bytes(self, address, content):
        words = np.frombuffer(content, "<i2").reshape(-1, BLOCK)
        self.words[address : address + len(words)] = words
        self.readable.update(range(address, address + len(words)))

    def put(self, buffer, tensor, box):
        """Stores a box of a [channels, height, width] tensor. Pad channels keep their garbage."""
        for address, values in box_words(buffer, tensor, box):
            self.words[address, : len(values)] = values
            self.readable.add(address)

    def expect(self, buffer, tensor, box):
        """Returns the addresses. Each leaves `expected` when it is written."""
        words = dict(box_words(buffer, tensor, box))
        self.expected |= words
        return set(words)

    def serve(self):
        """One cycle, from its falling edge."""
        taken = set()
        for name, port in self.reads.items():
            answer, word = self._answers[name].popleft(), None
            port.data.value = self.random.getrandbits(8 * WORD_BYTES) if answer is None else answer
            granted = self._wins(name)
            if port.valid.value:
                yields = bool(port.yields.value)
                granted &= not yields or self._wins("yielding")
                address = int(port.address.value)
                assert address in self.readable, f"{name} reads {address}, which it does not need"
                granted &= address % self.banks not in taken
                taken.add(address % self.banks)
                if granted:
                    word = int.from_bytes(self.words[address].tobytes(), "little")
                    self.read_count += 1
                    self.yielding_count += yields
            port.ready.value = granted
            self._answers[name].append(word)
        self.write.ready.value = granted = self._wins(self.write_name)
        if granted and self.write.valid.value:
            address = int(self.write.address.value)
            assert address in self.expected, f"{address} is written twice, or should not be at all"
            word = np.frombuffer(int(self.write.data.value).to_bytes(WORD_BYTES, "little"), "<i2")
            expected = self.expected.pop(address)
            assert np.array_equal(word[: len(expected)], expected), f"{address} is {word}, not {expected}"
            self.words[address] = word

    def _wins(self, name):
        return self.random.random() >= self.refusals.get(name, 0)


def box_words(buffer, tensor, box):
    assert box.blocks.stop <= blocks_of(len(tensor))
    for row in box.rows:
        for block in box.blocks:
            for column in box.columns:
                yield (
                    buffer.address(row, block, column),
                    tensor[block * BLOCK : (block + 1) * BLOCK, row, column],
                )


class UnitDriver:
    """Offers encoded instructions one after another. `idle` is the chance of a cycle's wait before each."""

    def __init__(self, dut, name="unit", *, idle=0.0, seed=0):
        self.name, self.port, self.idle, self.random = name, Port(dut, name), idle, random.Random(seed)
        self.waiting = deque()
        self.accepted = 0
        self.retired_at = []
        self._offering = False
        self.port.valid.value = 0

    @property
    def finished(self):
        return not self.waiting and len(self.retired_at) == self.accepted

    def offer(self):
        if not self._offering:
            self._offering = bool(self.waiting and self.random.random() >= self.idle)
            self.port.valid.value = self._offering
            garbage = self.random.getrandbits(len(self.port.instruction))
            self.port.instruction.value = self.waiting[0] if self._offering else garbage

    def observe(self, cycle):
        if self._offering and self.port.ready.value:
            self.waiting.popleft()
            self.accepted += 1
            self._offering = False
        if self.port.retire.value:
            assert len(self.retired_at) < self.accepted, f"{self.name} retires what it has not accepted"
            self.retired_at.append(cycle)


async def run_units(dut, scratchpad, drivers, *, cycle_limit, each_cycle=None):
    """Runs until every instruction has retired, and returns the cycles that took."""
    for cycle in range(cycle_limit):
        await FallingEdge(dut.clk)
        scratchpad.serve()
        for driver in drivers:
            driver.offer()
        await Timer(1, "ns")
        for driver in drivers:
            driver.observe(cycle)
        if each_cycle:
            each_cycle()
        if all(driver.finished for driver in drivers):
            await FallingEdge(dut.clk)
            for driver in drivers:
                driver.offer()
            return cycle + 1
    stuck = (
        f"{driver.name} accepted {driver.accepted}, retired {len(driver.retired_at)}" for driver in drivers
    )
    raise AssertionError(f"no end after {cycle_limit} cycles: {'; '.join(stuck)}")


async def load_table(dut, content, name="table"):
    """Takes `stage_parameters.table_bytes`."""
    port = Port(dut, name)
    for index, entry in enumerate(np.frombuffer(content, "<u8")[:: WORD_BYTES // 8]):
        await FallingEdge(dut.clk)
        port.valid.value, port.index.value, port.entry.value = 1, index, int(entry)
    await FallingEdge(dut.clk)
    port.valid.value = 0

"""Seeded random convolutions and tiles, through the lowering, the array and its drain, against golden."""

import os
from collections import deque

import cocotb
import numpy as np
import pytest
from random_layers import TABLE, layer, random_window, sizes_for, words
from unit_bench import ScratchpadModel, UnitDriver, load_table
from unit_program import UnitProgram

from accelc.compiler.schedule import array_kernels
from accelc.compiler.schedule.buffers import Box, chunked
from accelc.compiler.schedule.kernels import ArrayKernel
from accelc.compiler.schedule.stage_parameters import table_bytes
from accelc.golden.graph import Axis, Conv, Shape, Window, WinogradConv
from accelc.hw.architecture import WORD_BYTES, Architecture
from accelc.hw.isa.array import ARRAY, DRAIN
from accelc.hw.isa.encoding import encode
from accelc.hw.rtl.array.engine import ArrayEngine
from accelc.sim.bench import run_bench, start_and_reset

ARCHITECTURE = Architecture(24, 128, 8, 384)


def random_source(rng):
    return Shape(int(rng.integers(1, 36)), *(int(size) for size in rng.integers(1, 13, 2)))


def direct_case(rng):
    source, window = random_source(rng), random_window(rng, int(rng.choice([1, 3])))
    shape = sizes_for(rng, source, window)._replace(channels=int(rng.integers(1, 60)))
    kernel = (shape.channels, source.channels, window.rows.kernel, window.columns.kernel)
    return layer(Conv, shape, window=window, weights=words(rng, kernel, -32767)), source


def winograd_case(rng):
    source, same = random_source(rng), rng.random() < 0.6
    window = Window(*(Axis(3, pad=1 if same else int(rng.integers(-1, 4))) for _ in range(2)))
    shape = (source if same else sizes_for(rng, source, window))._replace(channels=int(rng.integers(1, 60)))
    weights = words(rng, (shape.channels, source.channels, 4, 4), -32767)
    return layer(WinogradConv, shape, window=window, weights=weights), source


CASES = {"direct": [direct_case], "winograd": [winograd_case], "mixed": [direct_case, winograd_case]}


class Program(UnitProgram):
    def __init__(self, dut, rng, hostility):
        refusals = dict.fromkeys(["reads__0", "reads__1"], hostility)
        scratchpad = ScratchpadModel(dut, list(refusals), "write", refusals=refusals)
        self.array = UnitDriver(dut, "array", idle=hostility)
        self.drain = UnitDriver(dut, "drain", idle=1.9 * hostility)
        self.hostility, self.weights = hostility, deque()
        super().__init__(dut, rng, scratchpad, [self.array, self.drain])

    def add(self, op, shape):
        tensor = words(self.rng, shape).astype(np.int16)
        kernel = ArrayKernel(op, [shape], ARCHITECTURE, isinstance(op, WinogradConv))
        areas = kernel.areas(range(op.shape.height), range(op.shape.width))
        chunks = chunked(kernel.blocks, int(self.rng.choice([2, 4, 8, 8])))
        tiles = [Box(rows, blocks, columns) for blocks in chunks for rows, columns in areas]
        tile = tiles[self.rng.integers(len(tiles))]
        needed = kernel.needs(0, tile)
        source = self.source(tensor, needed)
        op, stage, destination = self.expect(op, [tensor], tile)

        stream = array_kernels.weight_bytes(op, stage, ARCHITECTURE, tile.blocks, needed.blocks)
        assert (
            len(stream)
            == WORD_BYTES * kernel.work(len(tile.rows), tile.blocks, len(tile.columns)).weight_words
        )
        self.weights += (
            int.from_bytes(word, "little") for word in np.frombuffer(stream, f"V{WORD_BYTES}").tolist()
        )
        self.array.waiting.append(encode(ARRAY, array_kernels.array_instruction(op, tile, needed, source)))
        self.drain.waiting.append(
            encode(DRAIN, array_kernels.drain_instruction(op, stage, ARCHITECTURE, tile, destination))
        )

    def offer_weights(self):
        offered = bool(self.weights) and self.rng.random() >= self.hostility
        self.dut.weights__valid.value = offered
        self.dut.weights__payload.value = self.weights[0] if offered else 0x5A5A
        if offered and self.dut.weights__ready.value:
            self.weights.popleft()


@cocotb.test()
async def equals_golden(dut):
    dut.array__valid.value = dut.drain__valid.value = dut.table__valid.value = dut.weights__valid.value = 0
    await start_and_reset(dut)
    await load_table(dut, table_bytes(TABLE))
    for seed in range(int(os.environ["PROGRAMS"])):
        rng = np.random.default_rng(seed)
        program = Program(dut, rng, (0, 0.15, 0.5)[seed % 3])
        for _ in range(8):
            program.add(*rng.choice(CASES[os.environ["CASES"]])(rng))
        await program.run(each_cycle=program.offer_weights)
        assert not program.weights


@pytest.mark.parametrize("cases", CASES)
def test_the_array_equals_golden(cases):
    run_bench(ArrayEngine(ARCHITECTURE), __name__, env={"CASES": cases, "PROGRAMS": "3"})

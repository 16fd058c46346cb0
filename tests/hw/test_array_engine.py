"""Seeded convolutions and products, through the lowering, the array and its drain, against golden."""

import os
from collections import deque

import cocotb
import numpy as np
import pytest
from chassis_bench import memory_offsets
from random_layers import TABLE, layer, whole
from unit_bench import ScratchpadModel, UnitDriver, load_table
from unit_program import UnitProgram

from accelc.compiler.schedule import array_kernels
from accelc.compiler.schedule.buffers import Box, chunked
from accelc.compiler.schedule.kernels import ArrayKernel
from accelc.compiler.schedule.stage_parameters import table_bytes
from accelc.golden.graph import Axis, Conv, MatMul, Shape, Window, WinogradConv
from accelc.golden.widths import BLOCK
from accelc.hw.architecture import WORD_BYTES, Architecture
from accelc.hw.isa.array import ARRAY, DRAIN
from accelc.hw.isa.encoding import encode
from accelc.hw.layout import blocks_of, pack_tensor
from accelc.hw.rtl.array.engine import ArrayEngine
from accelc.regress.values import random_window, sizes_for, weights, words
from accelc.sim.bench import run_bench, start_and_reset

ARCHITECTURES = {
    "paired": Architecture(24, 128, 8, 384),
    "plain": Architecture(16, 128, 8, 384, paired_products=False),
    "narrow": Architecture(8, 128, 8, 384, array_inputs=8, paired_products=False, dense_winograd=False),
}


def random_source(rng):
    return Shape(int(rng.integers(1, 36)), *(int(size) for size in rng.integers(1, 13, 2)))


def direct_case(rng):
    source, window = random_source(rng), random_window(rng, int(rng.choice([1, 3])))
    shape = sizes_for(rng, source, window)._replace(channels=int(rng.integers(1, 60)))
    kernel = (shape.channels, source.channels, window.rows.kernel, window.columns.kernel)
    return layer(Conv, shape, window=window, weights=weights(rng, kernel)), source


def winograd_case(rng):
    source, same = random_source(rng), rng.random() < 0.6
    window = Window(*(Axis(3, pad=1 if same else int(rng.integers(-1, 4))) for _ in range(2)))
    shape = (source if same else sizes_for(rng, source, window))._replace(channels=int(rng.integers(1, 60)))
    transformed = weights(rng, (shape.channels, source.channels, 4, 4))
    return layer(WinogradConv, shape, window=window, weights=transformed), source


def product_case(rng):
    first = random_source(rng)
    shape = first._replace(channels=int(rng.integers(1, 60)))
    second = Shape(first.channels, int(rng.choice([1, first.height])), shape.channels)
    return layer(MatMul, shape, 2), first, second


CASES = {"direct": direct_case, "winograd": winograd_case, "product": product_case}


class Program(UnitProgram):
    def __init__(self, dut, rng, architecture, hostility):
        refusals = dict.fromkeys(["reads__0", "reads__1"], hostility)
        scratchpad = ScratchpadModel(dut, list(refusals), "write", refusals=refusals)
        self.array = UnitDriver(dut, "array", idle=hostility)
        self.drain = UnitDriver(dut, "drain", idle=1.9 * hostility)
        self.architecture, self.hostility, self.weights = architecture, hostility, deque()
        super().__init__(dut, rng, scratchpad, [self.array, self.drain])

    def add(self, op, *shapes):
        (self.add_product if isinstance(op, MatMul) else self.add_convolution)(op, *shapes)

    def add_convolution(self, op, shape):
        tensor = words(self.rng, shape).astype(np.int16)
        kernel = ArrayKernel(op, [shape], self.architecture, isinstance(op, WinogradConv))
        areas = kernel.areas(range(op.shape.height), range(op.shape.width))
        chunks = chunked(kernel.blocks, int(self.rng.choice([2, 4, 8, 8])))
        tiles = [Box(rows, blocks, columns) for blocks in chunks for rows, columns in areas]
        tile = tiles[self.rng.integers(len(tiles))]
        needed = kernel.needs(0, tile)
        source = self.source(tensor, needed)
        op, stage, destination = self.expect(op, [tensor], tile)

        stream = array_kernels.weight_bytes(op, stage, self.architecture, tile.blocks, needed.blocks)
        work = kernel.work(len(tile.rows), tile.blocks, len(tile.columns))
        assert len(stream) == WORD_BYTES * work.weight_words
        self.queue(stream, array_kernels.array_instruction(op, tile, needed, source))
        self.queue_drain(op, stage, tile, destination)

    def add_product(self, op, first, second):
        tensors = [words(self.rng, shape).astype(np.int16) for shape in (first, second)]
        tile = whole(op.shape)
        parts = (
            chunked(tile.rows, 1 if second.height > 1 else 10),
            chunked(tile.blocks, int(self.rng.choice([2, 4, 8, 8]))),
        )
        tile = Box(*(options[self.rng.integers(len(options))] for options in parts), tile.columns)
        needed = tile._replace(blocks=range(blocks_of(first.channels)))
        source = self.source(tensors[0], needed)
        op, stage, destination = self.expect(op, tensors, tile)

        garbage = self.rng.integers(-32768, 32768, (-second.channels % BLOCK, *second[1:]))
        memory = np.frombuffer(pack_tensor(np.concatenate([tensors[1], garbage])), f"V{WORD_BYTES}")
        stream = b"".join(
            piece if isinstance(piece, bytes) else memory[memory_offsets(piece["memory"])].tobytes()
            for piece in array_kernels.product_weights(
                op, stage, self.architecture, second, tile.rows.start, tile.blocks
            )
        )
        self.queue(stream, array_kernels.array_instruction(op, tile, needed, source, first))
        self.queue_drain(op, stage, tile, destination)

    def queue(self, stream, instruction):
        self.weights += (
            int.from_bytes(word, "little") for word in np.frombuffer(stream, f"V{WORD_BYTES}").tolist()
        )
        self.array.waiting.append(encode(ARRAY, instruction))

    def queue_drain(self, op, stage, tile, destination):
        fields = array_kernels.drain_instruction(op, stage, self.architecture, tile, destination)
        self.drain.waiting.append(encode(DRAIN, fields))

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
    architecture, cases = ARCHITECTURES[os.environ["ARCHITECTURE"]], os.environ["CASES"].split()
    for seed in range(int(os.environ["PROGRAMS"])):
        rng = np.random.default_rng(seed)
        program = Program(dut, rng, architecture, (0, 0.15, 0.5)[seed % 3])
        for _ in range(8):
            program.add(*CASES[rng.choice(cases)](rng))
        await program.run(each_cycle=program.offer_weights)
        assert not program.weights


@pytest.mark.parametrize(
    ("architecture", "cases"),
    [
        *(("paired", cases) for cases in CASES),
        ("paired", "direct winograd product"),
        ("plain", "direct winograd product"),
        ("narrow", "direct product"),
    ],
)
def test_the_array_equals_golden(architecture, cases):
    settings = {"ARCHITECTURE": architecture, "CASES": cases, "PROGRAMS": "3"}
    run_bench(ArrayEngine(ARCHITECTURES[architecture]), __name__, env=settings)

"""Seeded random layers and tiles, through the lowering and the RTL, against golden."""

import os
from dataclasses import replace

import cocotb
import numpy as np
import pytest
from cocotb.triggers import FallingEdge
from random_layers import TABLE, layer, whole
from unit_bench import load_table
from vector_programs import CASES, SAME_3X3, Program, depthwise, part, reduce, winograd_case

from accelc.compiler.schedule import vector_kernels
from accelc.compiler.schedule.buffers import Box, Buffer
from accelc.compiler.schedule.stage_parameters import table_bytes
from accelc.golden.graph import Add, Axis, MaxPool, Multiply, OutputStage, Shape, Warp, Window
from accelc.golden.warp import PIXEL
from accelc.golden.widths import MAX_PRODUCT_TERMS
from accelc.hw.architecture import Architecture
from accelc.hw.isa.common import SIZE_BITS
from accelc.hw.rtl.vector.engine import VectorEngine
from accelc.sim.bench import run_bench, start_and_reset

DEFAULT = Architecture(24, 512, 8, 384)
PLAIN = replace(DEFAULT, depthwise_winograd=False)
VARIANTS = {
    "default": DEFAULT,
    "four lanes": replace(DEFAULT, vector_lanes=4),
    "plain": PLAIN,
    "plain, four lanes": replace(PLAIN, vector_lanes=4),
    "eight multipliers": replace(PLAIN, depthwise_lanes=8),
    "eight multipliers, four lanes": replace(PLAIN, depthwise_lanes=8, vector_lanes=4),
}
ARCHITECTURE = VARIANTS[os.environ.get("VECTOR_VARIANT", "default")]
HAS_WINOGRAD = ARCHITECTURE.depthwise_winograd
MAKERS = [maker for maker in CASES if HAS_WINOGRAD or maker is not winograd_case]
SEEDS = 6 if ARCHITECTURE is DEFAULT else 2


async def start(dut):
    dut.unit__valid.value = dut.table__valid.value = 0
    await start_and_reset(dut)
    await load_table(dut, table_bytes(TABLE))


def random_program(dut, makers, seed):
    rng = np.random.default_rng(seed)
    refusals = {"write": (1 / 8, 0.8, 0)[seed % 3], "yielding": 0.5}
    program = Program(dut, ARCHITECTURE, rng, banks=(8, 4)[seed % 2], refusals=refusals, seed=seed)
    program.allocate(int(rng.integers(40_000)))
    for _ in range(12):
        op, shapes, winograd = rng.choice(makers)(rng)
        tile = Box(*(part(rng, len(span)) for span in whole(op.shape)))
        program.add(op, shapes, winograd, tile, bands=int(rng.integers(1, 4)))
    return program


@cocotb.test()
@cocotb.parametrize(maker=MAKERS)
async def each_mode_equals_golden(dut, maker):
    await start(dut)
    for seed in range(SEEDS):
        await random_program(dut, [maker], seed).run()


@cocotb.test()
async def modes_follow_each_other(dut):
    await start(dut)
    for seed in range(3 * SEEDS):
        await random_program(dut, MAKERS, seed).run()


@cocotb.test()
async def one_cycle_of_reset_abandons_everything(dut):
    await start(dut)
    for seed in range(SEEDS + 2):
        program = random_program(dut, MAKERS, seed)
        with pytest.raises(AssertionError, match="no end after"):
            await program.run(cycle_limit=100 + 7 * seed)
        dut.rst.value = 1
        await FallingEdge(dut.clk)
        dut.rst.value = dut.unit__valid.value = 0
        await random_program(dut, MAKERS, seed + 100).run()


@cocotb.test(skip=ARCHITECTURE is not DEFAULT)
@cocotb.parametrize(axis=[0, 1])
async def the_longest_maps_work(dut, axis):
    await start(dut)
    rng, longest = np.random.default_rng(axis), (1 << SIZE_BITS) - 1
    shape = Shape(3, longest, 1) if axis == 0 else Shape(3, 1, longest)
    end = Box(range(shape.height)[-9:], range(1), range(shape.width)[-9:])
    mean = Window(*(Axis(size) for size in shape[1:]))
    program = Program(dut, ARCHITECTURE, rng, tidy=True)
    program.add(depthwise(rng, Shape(3, 1, 1), mean, shared=True), [shape], False, whole(Shape(3, 1, 1)))
    for winograd in (False, True):
        program.add(depthwise(rng, shape, SAME_3X3), [shape], winograd, end)
    for clamp in (False, True):
        offsets = np.array([PIXEL + 300, 20, 0, 20, PIXEL + 300, 0])
        program.add(layer(Warp, shape, offsets=offsets, clamp=clamp), [shape], False, end, bands=2)
    await program.run()


@cocotb.test()
async def reductions_reach_their_limits(dut):
    await start(dut)
    program = Program(dut, ARCHITECTURE, np.random.default_rng(0), tidy=True)
    for kind in ("squares", "max"):
        for channels in (MAX_PRODUCT_TERMS, *range(1, 18)):
            source = Shape(channels, 1, 2)
            op, lowest = reduce(source, kind), np.full(source, -32768, np.int16)
            lowest[3::4] += 13000  # Leaves room for a bias.
            lowest[-1, 0, 1] += 14000
            program.add(op, [source], False, whole(op.shape), tensors=[lowest])
    await program.run()


def timed_cases(rng, shape):
    """Each with its sources' shapes, and whether it uses Winograd."""
    double = Shape(shape.channels, 2 * shape.height, 2 * shape.width)
    nearly_identity = np.array([PIXEL, 999, 5, 999, PIXEL, 5])
    yield depthwise(rng, shape, SAME_3X3), [shape], HAS_WINOGRAD
    yield depthwise(rng, shape, Window(Axis(3, 2, 1, 1), Axis(3, 2, 1, 1))), [double], False
    yield depthwise(rng, shape, Window(Axis(5, pad=2), Axis(5, pad=2))), [shape], False
    yield layer(MaxPool, shape, window=Window(Axis(2, 2), Axis(2, 2))), [double], False
    yield layer(Add, shape, 2, weights=np.ones((shape.channels, 2), int)), [shape, shape], False
    yield layer(Multiply, shape, 2), [shape, Shape(shape.channels, 1, 1)], False
    yield layer(Multiply, shape, 2), [shape, shape], False
    yield depthwise(rng, shape, Window(Axis(1), Axis(1))), [shape], False
    yield layer(Multiply, shape, 2), [shape, shape._replace(channels=1)], False
    yield reduce(shape, "squares"), [shape], False
    yield layer(Warp, shape, offsets=nearly_identity), [shape], False


async def time_rounds(dut, cases, bands=1):
    """When the first round of these instructions has retired, and how long each later one takes."""
    program = Program(dut, ARCHITECTURE, np.random.default_rng(0), tidy=True)
    for op, shapes, winograd in cases * 4:
        program.add(op, shapes, winograd, whole(op.shape), bands)
    rounds = (await program.run())[::-1][:: len(cases) * bands][::-1]
    return rounds[0], (rounds[3] - rounds[1]) / 2


def modelled(op, shapes, winograd, bands=1):
    sizes = map(len, whole(op.shape))
    return bands * vector_kernels.instruction_cycles(
        ARCHITECTURE, op, winograd, *sizes, bands, source_shapes=shapes
    )


@cocotb.test()
@cocotb.parametrize(shape=[Shape(48, 7, 7), Shape(24, 2, 26), Shape(128, 2, 2)])
async def takes_the_modelled_time(dut, shape):
    await start(dut)
    cases = list(timed_cases(np.random.default_rng(0), shape))
    for case in cases:
        first, period = await time_rounds(dut, [case])
        a_cycle_a_job = max(shape.channels // ARCHITECTURE.depthwise_lanes, 8)
        assert period == pytest.approx(modelled(*case), rel=0.03, abs=a_cycle_a_job), case
        assert first - period == pytest.approx(
            vector_kernels.latency(ARCHITECTURE, case[0], case[2]), rel=0.3
        ), case
        assert (
            period >= vector_kernels.compute_bound(ARCHITECTURE, case[0], case[2], source_shapes=case[1]) - 1
        )
    tiles, add = cases[0], cases[4]
    _, period = await time_rounds(dut, [tiles, add])
    changes = 2 * vector_kernels.MODE_CHANGE_CYCLES * HAS_WINOGRAD
    assert period == pytest.approx(modelled(*tiles) + modelled(*add) + changes, rel=0.03)


@cocotb.test()
async def pixels_of_other_bands_are_quick(dut):
    await start(dut)
    *_, warp = timed_cases(np.random.default_rng(0), Shape(16, 24, 26))
    _, period = await time_rounds(dut, [warp], bands=3)
    assert period == pytest.approx(modelled(*warp, bands=3), rel=0.05)


@cocotb.test(skip=not HAS_WINOGRAD)
async def winograd_yields_most_reads_and_loses_no_time(dut):
    await start(dut)
    rng, shape = np.random.default_rng(0), Shape(24, 8, 52)
    case = depthwise(rng, shape, SAME_3X3), [shape], True
    program = Program(dut, ARCHITECTURE, rng, tidy=True, refusals={"yielding": 1 / 4})
    for _ in range(2):
        program.add(*case, whole(shape))
    first, second = await program.run()
    assert second - first == pytest.approx(modelled(*case), rel=0.01)
    assert program.scratchpad.yielding_count > 0.6 * program.scratchpad.read_count


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_vector_unit(variant):
    run_bench(VectorEngine(VARIANTS[variant]), __name__, env={"VECTOR_VARIANT": variant})


@pytest.mark.parametrize(
    ("architecture", "kernel", "winograd"), [(DEFAULT, 9, False), (DEFAULT, 5, True), (PLAIN, 3, True)]
)
def test_a_kernel_that_the_mode_cannot_run_is_refused(architecture, kernel, winograd):
    shape, box = Shape(8, 1, 1), whole(Shape(8, 1, 1))
    op = depthwise(np.random.default_rng(0), shape, Window(Axis(kernel), Axis(kernel)))
    stage, buffer = OutputStage(np.zeros(8), np.zeros(8), 0, 0), Buffer(0, 1, box.blocks, box.columns, 1, 1)
    with pytest.raises(ValueError, match="^op "):
        vector_kernels.instruction(
            architecture, op, stage, winograd, box, [buffer], buffer, 0, source_shapes=[shape]
        )

"""Seeded random layers for the vector unit, and programs that check them against golden."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from unit_bench import ScratchpadModel, UnitDriver, run_units

from accelc.compiler.schedule import vector_kernels
from accelc.compiler.schedule.buffers import Box, Buffer
from accelc.compiler.schedule.vector_kernels import Band
from accelc.golden.accumulators import accumulate
from accelc.golden.graph import Add, Axis, Depthwise, MaxPool, Multiply, OutputStage, Shape, Warp, Window
from accelc.golden.output_stage import SEGMENTS, WIDE_MAX, WIDE_MIN, finish
from accelc.golden.warp import PIXEL
from accelc.golden.widths import BLOCK, MAX_DEPTHWISE_TAPS
from accelc.hw.isa.encoding import encode
from accelc.hw.isa.vector import VECTOR
from accelc.hw.layout import blocks_of

TABLE = np.random.default_rng(0).integers([-(1 << 19), -(1 << 13)], [1 << 19, 1 << 13], (SEGMENTS, 2))
SAME_3X3 = Window(Axis(3, pad=1), Axis(3, pad=1))


def words(rng, shape, lowest=-32768):
    """Any words, or only the extremes, or small ones that meet rounding ties."""
    choices = (
        rng.integers(lowest, 32768, shape),
        rng.choice([lowest, 32767], shape),
        rng.integers(-3, 4, shape),
    )
    return choices[rng.choice(3, p=[0.6, 0.25, 0.15])]


def layer(kind, shape, sources=1, **details):
    return kind(name="op", sources=("a", "b")[:sources], shape=shape, bias=np.zeros(shape[0], int), **details)


def depthwise(rng, shape, window, shared=False):
    kernel = (1, 1) if shared else (window.rows.kernel, window.columns.kernel)
    return layer(Depthwise, shape, window=window, weights=words(rng, (shape[0], *kernel), -32767))


def random_shape(rng, largest=9):
    return Shape(int(rng.integers(1, 44)), *(int(size) for size in rng.integers(1, largest + 1, 2)))


def sizes_for(rng, source, window):
    """From no padding after the map to more than a whole window of it."""
    ends = (
        size + axis.pad - axis.extent + rng.integers(axis.extent + 1)
        for size, axis in zip(source[1:], window, strict=True)
    )
    return Shape(
        source[0], *(int(max(end, 0)) // axis.stride + 1 for end, axis in zip(ends, window, strict=True))
    )


def random_window(rng, kernel):
    return Window(*(Axis(*map(int, rng.integers([1, 1, 1, -1], [kernel + 1, 4, 3, 4]))) for _ in range(2)))


def filter_case(rng):
    source, window = random_shape(rng), random_window(rng, 4)
    return depthwise(rng, sizes_for(rng, source, window), window, rng.random() < 0.2), [source], False


def large_filter_case(rng):
    rows = int(rng.choice([1, 5, 7, 8]))
    columns = int(rng.choice([17 // rows + 1, MAX_DEPTHWISE_TAPS // rows]))
    source = Shape(int(rng.integers(1, 44)), rows + 1, columns)
    return depthwise(rng, Shape(source[0], 2, 2), Window(Axis(rows), Axis(columns, pad=1))), [source], False


def mean_case(rng):
    source = Shape(int(rng.integers(1, 25)), *map(int, rng.permutation([2, rng.integers(65, 300)])))
    window = Window(*(Axis(size if size > 2 else 1) for size in source[1:]))
    shape = Shape(source[0], *(1 if size > 2 else size for size in source[1:]))
    return depthwise(rng, shape, window, shared=True), [source], False


def winograd_case(rng):
    source = random_shape(rng, 12)
    window = Window(*(Axis(3, pad=int(rng.choice([1, 1, 0, 2, 4, -1]))) for _ in range(2)))
    return depthwise(rng, sizes_for(rng, source, window), window, rng.random() < 0.1), [source], True


def max_pool_case(rng):
    source, window = random_shape(rng), random_window(rng, 3)
    return layer(MaxPool, sizes_for(rng, source, window), window=window), [source], False


def add_case(rng):
    shape = random_shape(rng)
    return layer(Add, shape, 2, weights=words(rng, (shape[0], 2), -32767)), [shape, shape], False


def multiply_case(rng):
    shape = random_shape(rng)
    return (
        layer(Multiply, shape, 2),
        [shape, shape if rng.random() < 0.5 else Shape(shape[0], 1, 1)],
        False,
    )


def warp_case(rng):
    source = random_shape(rng)
    shape = random_shape(rng)._replace(channels=source.channels)
    grain = int(rng.choice([1, PIXEL // 2, PIXEL]))
    reach = np.array([1.5, 1, 4, 1, 1.5, 4]) * PIXEL * rng.choice([1, 20000], p=[0.9, 0.1])
    offsets = (rng.uniform(-0.6, 1, 6) * reach).astype(int) // grain * grain
    shifts = rng.integers(0, 6, 6) if rng.random() < 0.8 else rng.integers(0, [18, 18, 23, 18, 18, 23])
    sources = [source, Shape(6, 1, 1)][: rng.integers(1, 3)]
    op = layer(Warp, shape, len(sources), offsets=offsets, shifts=shifts, clamp=bool(rng.integers(2)))
    return op, sources, False


CASES = (
    filter_case,
    large_filter_case,
    mean_case,
    winograd_case,
    max_pool_case,
    add_case,
    multiply_case,
    warp_case,
)


def fit_stage(rng, op, sums):
    """A bias and a stage that keep the accumulator's bits in sight, and saturate now and then."""
    bits = np.log2(np.abs(sums).max(axis=(1, 2)) + 1).astype(int)
    shift = (bits - rng.choice([14, 15, 16], len(bits), p=[0.85, 0.1, 0.05])).clip(0)
    post_shift = rng.integers(0, shift.clip(0, 7) + 1)
    low, high = (WIDE_MIN, WIDE_MAX) if rng.random() < 0.7 else sorted(rng.integers(-(1 << 17), 1 << 17, 2))
    stage = OutputStage(shift - post_shift, post_shift, low, high, TABLE if rng.random() < 0.2 else None)
    return replace(op, bias=rng.integers(-(1 << bits), 1 << bits) >> 2), stage


def part(rng, size):
    return (
        range(size)
        if rng.random() < 0.5
        else range(*map(int, sorted(rng.choice(size + 1, 2, replace=False))))
    )


def whole(shape):
    return Box(range(shape.height), range(blocks_of(shape.channels)), range(shape.width))


def needed_box(op, tile, shape):
    if not isinstance(op, Depthwise | MaxPool):
        return tile if shape == op.shape else whole(shape)._replace(blocks=tile.blocks)
    rows, columns = (
        range(
            max(span[0] * axis.stride - axis.pad, 0),
            min(span[-1] * axis.stride - axis.pad + axis.extent, size),
        )
        for span, axis, size in zip((tile.rows, tile.columns), op.window, shape[1:], strict=True)
    )
    return Box(rows, tile.blocks, columns)


class Program:
    """Instructions with buffers of their own, and what each must have written when it retires."""

    def __init__(self, dut, rng, *, tidy=False, **scratchpad):
        self.dut, self.rng, self.tidy = dut, rng, tidy
        self.scratchpad = ScratchpadModel(dut, ["reads__0", "reads__1"], "write", **scratchpad)
        self.driver = UnitDriver(dut, idle=0 if tidy else rng.choice([0, 0.9]))
        self.free, self.saturations, self.due = 0, 0, []

    def allocate(self, count):
        self.free += count
        return self.free - count

    def buffer(self, box, *, wraps=True):
        """Steps are odd if `tidy`, as the scheduler's are never multiples of the banks, and else anything."""
        spare = (0,) * 5 if self.tidy else map(int, self.rng.integers(0, 3, 5))
        extra_rows, blocks_before, columns_before, block_gap, row_gap = spare
        blocks = range(max(box.blocks.start - blocks_before, 0), box.blocks.stop)
        columns = range(
            max(box.columns.start - columns_before, 0), max(box.columns.stop, box.columns.start + 1)
        )
        block_step = (len(columns) + block_gap) | self.tidy
        row_step = (len(blocks) * block_step + row_gap) | self.tidy
        rows = max(len(box.rows), 1) + extra_rows * wraps
        return Buffer(self.allocate(rows * row_step), rows, blocks, columns, block_step, row_step)

    def source(self, tensor, box):
        buffer = self.buffer(box)
        self.scratchpad.put(buffer, tensor, box)
        return buffer

    def bands(self, tensor, blocks, count):
        height = tensor.shape[1]
        cuts = self.rng.choice(np.arange(1, height - 1), min(count - 1, max(height - 2, 0)), replace=False)
        for start, last in pairwise([0, *sorted(map(int, cuts)), height - 1]):
            box = Box(range(last + 1 - start), blocks, range(tensor.shape[2]))
            buffer = self.buffer(box, wraps=False)
            self.scratchpad.put(buffer, tensor[:, start:], box)
            yield buffer, Band(range(start, last + 1), start == 0, last == height - 1)

    def add(self, op, shapes, winograd, tile, bands=1):
        tensors = [words(self.rng, shape).astype(np.int16) for shape in shapes]
        sums = accumulate(op, tensors)
        op, stage = fit_stage(self.rng, op, sums)
        channels = slice(tile.blocks.start * BLOCK, tile.blocks.stop * BLOCK)
        self.saturations += finish(sums[channels, tile.rows][:, :, tile.columns], op.bias, stage, channels)[1]

        content = vector_kernels.parameter_bytes(op, stage, winograd, tile.blocks)
        count = vector_kernels.parameter_words(op, winograd, len(tile.blocks))
        assert len(content) == 2 * BLOCK * count
        self.scratchpad.put_bytes(parameters := self.allocate(count), content)
        if isinstance(op, Warp):
            theta = [self.source(tensor, whole(Shape(6, 1, 1))) for tensor in tensors[1:]]
            runs = [([buffer, *theta], band) for buffer, band in self.bands(tensors[0], tile.blocks, bands)]
        else:
            pairs = zip(tensors, shapes, strict=True)
            runs = [([self.source(tensor, needed_box(op, tile, shape)) for tensor, shape in pairs], None)]
        destination = self.buffer(tile)
        for sources, band in runs:
            fields = vector_kernels.instruction(
                op, stage, winograd, tile, sources, destination, parameters, band, source_shapes=shapes
            )
            self.driver.waiting.append(encode(VECTOR, fields))
            self.due.append(set())
        self.due[-1] = self.scratchpad.expect(destination, finish(sums, op.bias, stage)[0], tile)

    async def run(self, cycle_limit=200_000):
        counted = checked = 0

        def check():
            nonlocal counted, checked
            counted += int(self.dut.saturations.value)
            if len(self.driver.retired_at) > checked:
                assert self.due[checked].isdisjoint(self.scratchpad.expected), f"{checked} retires too soon"
                checked += 1

        await run_units(self.dut, self.scratchpad, [self.driver], cycle_limit=cycle_limit, each_cycle=check)
        assert counted == self.saturations
        return self.driver.retired_at

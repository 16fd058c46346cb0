"""Seeded random layers for the vector unit, and programs that check them against golden."""

from itertools import pairwise

import numpy as np
from random_layers import layer, whole
from unit_bench import ScratchpadModel, UnitDriver
from unit_program import UnitProgram

from accelc.compiler.schedule import vector_kernels
from accelc.compiler.schedule.buffers import Box
from accelc.compiler.schedule.vector_kernels import Band
from accelc.golden.graph import Add, Axis, Depthwise, MaxPool, Multiply, Reduce, Shape, Warp, Window
from accelc.golden.warp import PIXEL
from accelc.golden.widths import BLOCK, MAX_DEPTHWISE_TAPS
from accelc.hw.isa.encoding import encode
from accelc.hw.isa.vector import VECTOR
from accelc.regress.values import random_window, sizes_for, weights, words

SAME_3X3 = Window(Axis(3, pad=1), Axis(3, pad=1))


def depthwise(rng, shape, window, shared=False):
    kernel = (1, 1) if shared else (window.rows.kernel, window.columns.kernel)
    return layer(Depthwise, shape, window=window, weights=weights(rng, (shape[0], *kernel)))


def random_shape(rng, largest=9):
    return Shape(int(rng.integers(1, 44)), *(int(size) for size in rng.integers(1, largest + 1, 2)))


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


def broadcast_shapes(rng):
    shape = random_shape(rng)
    return [shape, Shape(*(size if rng.random() < 0.6 else 1 for size in shape))]


def add_case(rng):
    shapes = broadcast_shapes(rng)
    return layer(Add, shapes[0], 2, weights=weights(rng, (shapes[0].channels, 2))), shapes, False


def multiply_case(rng):
    shapes = broadcast_shapes(rng)
    return layer(Multiply, shapes[0], 2), shapes, False


def reduce(source, kind):
    return Reduce(
        name="op", sources=("a",), shape=source._replace(channels=1), bias=np.zeros(1, int), kind=kind
    )


def reduce_case(rng):
    source = random_shape(rng)
    return reduce(source, rng.choice(["max", "squares"])), [source], False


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
    reduce_case,
    warp_case,
)


def part(rng, size):
    return (
        range(size)
        if rng.random() < 0.5
        else range(*map(int, sorted(rng.choice(size + 1, 2, replace=False))))
    )


def needed_box(op, tile, shape):
    if not isinstance(op, Depthwise | MaxPool):
        blocks = tile.blocks if shape.channels == op.shape.channels else whole(shape).blocks
        return Box(
            tile.rows if shape.height > 1 else range(1), blocks, tile.columns if shape.width > 1 else range(1)
        )
    rows, columns = (
        range(
            max(span[0] * axis.stride - axis.pad, 0),
            min(span[-1] * axis.stride - axis.pad + axis.extent, size),
        )
        for span, axis, size in zip((tile.rows, tile.columns), op.window, shape[1:], strict=True)
    )
    return Box(rows, tile.blocks, columns)


class Program(UnitProgram):
    def __init__(self, dut, architecture, rng, *, tidy=False, **options):
        self.architecture = architecture
        scratchpad = ScratchpadModel(dut, ["reads__0", "reads__1"], "write", **options)
        self.driver = UnitDriver(dut, idle=0 if tidy else rng.choice([0, 0.9]))
        super().__init__(dut, rng, scratchpad, [self.driver], tidy=tidy)

    def bands(self, tensor, blocks, count):
        height = tensor.shape[1]
        cuts = self.rng.choice(np.arange(1, height - 1), min(count - 1, max(height - 2, 0)), replace=False)
        for start, last in pairwise([0, *sorted(map(int, cuts)), height - 1]):
            box = Box(range(last + 1 - start), blocks, range(tensor.shape[2]))
            buffer = self.buffer(box, wraps=False)
            self.scratchpad.put(buffer, tensor[:, start:], box)
            yield buffer, Band(range(start, last + 1), start == 0, last == height - 1)

    def add(self, op, shapes, winograd, tile, bands=1, tensors=None):
        tensors = tensors or [words(self.rng, shape).astype(np.int16) for shape in shapes]
        op, stage, destination = self.expect(op, tensors, tile)

        content = vector_kernels.parameter_bytes(self.architecture, op, stage, winograd, tile.blocks)
        count = vector_kernels.parameter_words(self.architecture, op, winograd, len(tile.blocks))
        assert len(content) == 2 * BLOCK * count
        self.scratchpad.put_bytes(parameters := self.allocate(count), content)
        if isinstance(op, Warp):
            theta = [self.source(tensor, whole(Shape(6, 1, 1))) for tensor in tensors[1:]]
            runs = [([buffer, *theta], band) for buffer, band in self.bands(tensors[0], tile.blocks, bands)]
        else:
            pairs = zip(tensors, shapes, strict=True)
            runs = [([self.source(tensor, needed_box(op, tile, shape)) for tensor, shape in pairs], None)]
        self.due[-1:-1] = [set()] * (len(runs) - 1)
        for sources, band in runs:
            fields = vector_kernels.instruction(
                self.architecture,
                op,
                stage,
                winograd,
                tile,
                sources,
                destination,
                parameters,
                band,
                source_shapes=shapes,
            )
            self.driver.waiting.append(encode(VECTOR, fields))

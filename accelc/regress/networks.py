"""Random graphs of every operation, in integers: no quantizer keeps their values tame."""

from collections.abc import Callable, Collection
from dataclasses import fields, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from accelc.golden import graph as ops
from accelc.golden.accumulators import accumulate
from accelc.golden.graph import Array, Axis, Graph, Layer, Op, QuantizedGraph, Shape, Window
from accelc.golden.model import evaluate_layer
from accelc.golden.views import evaluate_view
from accelc.golden.warp import PIXEL
from accelc.golden.widths import BLOCK
from accelc.hw.layout import blocks_of
from accelc.regress.values import fit_stage, pick, random_table, random_window, sizes_for, weights, words

CHANNELS = (1, 3, 7, 8, 8, 9, 16, 16, 17, 24, 31, 40, 72)
SIDES = (1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 17)
LARGE_SIDES = (23, 32, 45, 64)
LARGE_SHARE = 0.1
"""Of networks whose maps overflow the accumulators, and reach the top of a large scratchpad."""
MOST_WORDS = 16_000
MOST_TERMS = 1000
"""In one sum, so that no words can overflow an accumulator."""


class _Builder:
    """Each step takes the name of a tensor, adds operations, and returns the name of the last."""

    def __init__(self, rng: Generator) -> None:
        self.rng = rng
        self.inputs: dict[str, Shape] = {}
        self.shapes: dict[str, Shape] = {}
        self.ops: list[Op] = []

    def add(self, kind: type[Op], sources: tuple[str, ...], shape: tuple[Any, ...], /, **details: Any) -> str:
        name = f"{kind.__name__.lower()}{len(self.ops)}"
        self.shapes[name] = Shape(*map(int, shape))
        if issubclass(kind, Layer):
            details["bias"] = np.zeros(shape[0], np.int64)
        self.ops.append(kind(name=name, sources=sources, shape=self.shapes[name], **details))
        return name

    def input(self, shape: tuple[int, ...]) -> str:
        name = f"input{len(self.inputs)}"
        self.inputs[name] = self.shapes[name] = Shape(*shape)
        return name

    def tensor(self, shape: tuple[int, ...]) -> str:
        """One that is there already, if any has this shape; or else a new one, given or computed."""
        known = [name for name, own in self.shapes.items() if own == shape]
        if known and self.rng.random() < 0.7:
            return pick(self.rng, known)
        same_map = [name for name, own in self.shapes.items() if own[1:] == shape[1:]]
        if same_map and self.rng.random() < 0.5:
            return self.convolve(pick(self.rng, same_map), shape[0], Window(), shape[1:])
        if self.rng.random() < 0.5:
            return self.add(ops.Constant, (), shape, values=words(self.rng, shape).astype(np.int16))
        return self.input(shape)

    def convolve(self, x: str, outputs: int, window: Window, size: tuple[int, ...]) -> str:
        inputs = self.shapes[x].channels
        values = weights(self.rng, (outputs, inputs, window.rows.kernel, window.columns.kernel))
        if self.rng.random() < 0.2:
            groups = pick(self.rng, (2, 3, 5))
            own = np.arange(outputs)[:, None] * groups // outputs == np.arange(inputs) * groups // inputs
            values *= own[:, :, None, None]
        return self.add(ops.Conv, (x,), (outputs, *size), weights=values, window=window)

    def window(self, x: str, kernel: int) -> tuple[Window, Shape]:
        shape = self.shapes[x]
        if self.rng.random() < 0.25:
            return Window(Axis(3, pad=1), Axis(3, pad=1)), shape
        if self.rng.random() < 0.2:
            window = Window(*(Axis(3, pad=pick(self.rng, (0, 1, 2))) for _ in range(2)))
        else:
            window = random_window(self.rng, kernel)
        return window, sizes_for(self.rng, shape, window)

    def conv(self, x: str) -> str:
        window, shape = self.window(x, 5)
        if self.rng.random() < 0.25 or window.taps * shape.channels > MOST_TERMS:
            window, shape = Window(), self.shapes[x]
        return self.convolve(x, pick(self.rng, CHANNELS), window, shape[1:])

    def depthwise(self, x: str) -> str:
        window, shape = self.window(x, pick(self.rng, (3, 5, 8)))
        kernel = (1, 1) if self.rng.random() < 0.2 else (window.rows.kernel, window.columns.kernel)
        values = weights(self.rng, (shape.channels, *kernel))
        return self.add(ops.Depthwise, (x,), shape, weights=values, window=window)

    def max_pool(self, x: str) -> str:
        window, shape = self.window(x, 5)
        return self.add(ops.MaxPool, (x,), shape, window=window)

    def pair(self, x: str) -> str:
        shape, broadcasts = self.shapes[x], self.rng.random() < 0.6
        second = self.tensor(tuple(1 if broadcasts and self.rng.random() < 0.5 else size for size in shape))
        if self.rng.random() < 0.5:
            return self.add(ops.Multiply, (x, second), shape)
        return self.add(ops.Add, (x, second), shape, weights=weights(self.rng, (shape.channels, 2)))

    def mat_mul(self, x: str) -> str:
        (terms, height, width), outputs = self.shapes[x], pick(self.rng, CHANNELS)
        second = self.tensor((terms, pick(self.rng, (1, height)), pick(self.rng, (outputs, width))))
        return self.add(ops.MatMul, (x, second), (self.shapes[second].width, height, width))

    def reduce(self, x: str) -> str:
        reduced = self.add(
            ops.Reduce, (x,), (1, *self.shapes[x][1:]), kind=pick(self.rng, ("max", "squares"))
        )
        return self.add(ops.Multiply, (x, reduced), self.shapes[x]) if self.rng.random() < 0.5 else reduced

    def warp(self, x: str) -> str:
        rng, (channels, height, width) = self.rng, self.shapes[x]
        size = pick(rng, [(height, width), (pick(rng, SIDES), pick(rng, SIDES))])
        k = np.array([width / size[1], 0, 0, 0, height / size[0], 0])
        k += rng.normal(0, pick(rng, (0, 0.1, 0.5, 3)), 6) * [1, 1, 4, 1, 1, 4]
        # Whole and half pixels meet the map's edges exactly.
        offsets = np.round(k * 2) / 2 if rng.random() < 0.3 else k
        theta = (self.tensor((6, 1, 1)),) if rng.random() < 0.5 else ()
        details = {"offsets": offsets, "shifts": rng.integers(0, 6, 6), "clamp": bool(rng.integers(2))}
        return self.add(ops.Warp, (x, *theta), (channels, *size), **details)

    def concat(self, x: str) -> str:
        size = self.shapes[x][1:]
        parts = [
            self.tensor((BLOCK * pick(self.rng, (1, 2, 3)), *size)) for _ in range(pick(self.rng, (1, 2)))
        ]
        parts.insert(
            self.rng.integers(len(parts) + 1) if self.shapes[x].channels % BLOCK == 0 else len(parts), x
        )
        return self.add(ops.Concat, tuple(parts), (sum(self.shapes[part].channels for part in parts), *size))

    def slice(self, x: str) -> str:
        channels, height, width = self.shapes[x]
        start = BLOCK * int(self.rng.integers(blocks_of(channels)))
        return self.add(
            ops.Slice, (x,), (self.rng.integers(channels - start) + 1, height, width), start=start
        )

    def upsample(self, x: str) -> str:
        channels, height, width = self.shapes[x]
        down, across = pick(self.rng, ((2, 2), (1, 2), (3, 1), (2, 3)))
        return self.add(ops.Upsample, (x,), (channels, height * down, width * across))

    def transpose(self, x: str) -> str:
        return self.add(ops.Transpose, (x,), self.shapes[x][::-1])

    def gather(self, x: str) -> str:
        """Strided, reversed, regrouped or shuffled. Only the last block may come from a padded one."""
        rng, (channels, height, width) = self.rng, self.shapes[x]
        sources = (x, self.tensor(self.shapes[x]))[: pick(rng, (1, 1, 2))]
        each = np.arange(len(sources) * blocks_of(channels) * height * width)
        picked = np.concatenate(list(each.reshape(len(sources), -1, height, width)), axis=pick(rng, (1, 2)))
        picked = picked[:, :: pick(rng, (1, 1, 2, -1)), :: pick(rng, (1, 1, 2, 3, -1))]
        if rng.random() < 0.3:
            picked = picked.swapaxes(1, 2)
        if rng.random() < 0.2:
            picked = picked.take(rng.integers(picked.shape[2], size=pick(rng, SIDES)), axis=2)
        if channels % BLOCK == 0 and rng.random() < 0.6:
            picked = picked.transpose(rng.permutation(3))
            channels = BLOCK * len(picked)
        return self.add(ops.Gather, sources, (channels, *picked.shape[1:]), words=picked)


STEPS: tuple[Callable[[_Builder, str], str], ...] = (
    *(_Builder.conv, _Builder.depthwise) * 3,
    *(_Builder.pair, _Builder.conv) * 2,
    *(_Builder.max_pool, _Builder.mat_mul, _Builder.reduce, _Builder.warp),
    *(_Builder.concat, _Builder.slice, _Builder.upsample, _Builder.transpose, _Builder.gather),
)


def random_graph(rng: Generator) -> Graph:
    """What a plan needs. Biases are zero and a warp counts in pixels, until `with_stages`."""
    builder, large = _Builder(rng), rng.random() < LARGE_SHARE
    sides = LARGE_SIDES if large else SIDES
    chain = [builder.input((pick(rng, CHANNELS), pick(rng, sides), pick(rng, sides)))]
    for _ in range(rng.integers(1, 4) if large else rng.integers(2, 8)):
        source = chain[-1] if rng.random() < 0.85 else pick(rng, chain)
        chain.append(pick(rng, STEPS)(builder, source))
        channels, height, width = builder.shapes[chain[-1]]
        if blocks_of(channels) * height * width > MOST_WORDS or channels > MOST_TERMS // 4:
            break
    used = {source for op in builder.ops for source in op.sources}
    outputs = [op.name for op in builder.ops if op.name not in used or (op.sources and rng.random() < 0.15)]
    return Graph(builder.inputs, tuple(builder.ops), tuple(outputs))


def _as_winograd(rng: Generator, op: ops.Conv) -> ops.WinogradConv:
    """Any 4x4 weights will do, but the plan counts on which of them are zero."""
    values = weights(rng, (*op.weights.shape[:2], 4, 4)) * op.weights.any(axis=(2, 3), keepdims=True)
    own = {field.name: getattr(op, field.name) for field in fields(op)}
    return replace(ops.WinogradConv(**own), weights=values)


def with_stages(
    rng: Generator, graph: Graph, inputs: dict[str, Array], winograd: Collection[str]
) -> QuantizedGraph:
    tables = [None] * 4 + [random_table(rng) for _ in range(2)]
    tensors, fitted, stages = dict(inputs), [], {}
    for op in graph.ops:
        sources = [tensors[name] for name in op.sources]
        if isinstance(op, ops.Conv) and op.name in winograd:
            op = _as_winograd(rng, op)
        if isinstance(op, ops.Warp):
            op = replace(op, offsets=np.rint(op.offsets * PIXEL).astype(np.int64))
        if isinstance(op, Layer):
            op, stages[op.name] = fit_stage(rng, op, accumulate(op, sources), pick(rng, tables))
            tensors[op.name] = evaluate_layer(op, stages[op.name], sources)[0]
        else:
            tensors[op.name] = evaluate_view(op, sources)
        fitted.append(op)
    bits = {name: np.zeros(shape.channels, np.int64) for name, shape in graph.shapes.items()}
    return QuantizedGraph(graph.inputs, tuple(fitted), graph.outputs, stages, bits, bits)


def random_inputs(rng: Generator, graph: Graph) -> dict[str, Array]:
    return {name: words(rng, shape).astype(np.int16) for name, shape in graph.inputs.items()}

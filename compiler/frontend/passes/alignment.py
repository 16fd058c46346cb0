"""Moves channels so that every Concat and Slice falls on whole blocks."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from accelc.compiler.frontend.builder import Names
from accelc.compiler.frontend.model import ImportedModel
from accelc.compiler.frontend.passes.editing import live_ops
from accelc.golden.graph import (
    Add,
    Array,
    Concat,
    Constant,
    Conv,
    Depthwise,
    Graph,
    Layer,
    MatMul,
    Move,
    Op,
    Reduce,
    Shape,
    Slice,
    Warp,
)
from accelc.golden.widths import BLOCK


def align_channels(model: ImportedModel) -> ImportedModel:
    """Needs nothing. Leaves every Concat source but the last in whole blocks, and every Slice at a block.

    Producers gain channels of zero weights, and readers gain zero weights for them. Where channels cannot
    move, as in the graph's inputs and outputs or around a MatMul, a selecting Conv stands between.
    """
    graph = model.graph
    aligner = Aligner(graph)
    for op in graph.ops:
        aligner.move(op)
    ports = tuple(replace(port, tensor=aligner.compact(port.tensor)) for port in model.outputs)
    outputs = tuple(dict.fromkeys(port.tensor for port in ports))
    return replace(model, graph=Graph(graph.inputs, live_ops(aligner.ops, outputs), outputs), outputs=ports)


# Their channels, and those of their sources, must stay where they are.
Rigid = MatMul | Reduce | Move


def followers(op: Op, shapes: dict[str, Shape]) -> list[str]:
    """The sources whose channels move with the operation's own."""
    if isinstance(op, Conv | Rigid):
        return []
    if isinstance(op, Concat | Slice | Warp):
        return list(op.sources[:1] if isinstance(op, Warp) else op.sources)
    return [name for name in op.sources if shapes[name].channels == op.shape.channels]


def find_cuts(graph: Graph) -> dict[str, set[int]]:
    """For each tensor, the channels that must start a block. Its channel count asks for a full last block."""
    shapes = graph.shapes
    links: dict[str, list[tuple[str, int]]] = defaultdict(list)
    pending: list[tuple[str, int]] = []

    def link(whole: str, part: str, start: int) -> None:
        links[whole].append((part, -start))
        links[part].append((whole, start))
        pending.append((whole, start))

    for op in graph.ops:
        if isinstance(op, Slice):
            link(op.sources[0], op.name, op.start)
        elif isinstance(op, Concat):
            start = 0
            for source in op.sources:
                link(op.name, source, start)
                start += shapes[source].channels
        else:
            for source in followers(op, shapes):
                link(op.name, source, 0)
    cuts: dict[str, set[int]] = defaultdict(set)
    while pending:
        name, cut = pending.pop()
        if 0 < cut <= shapes[name].channels and cut not in cuts[name]:
            cuts[name].add(cut)
            pending += [(other, cut + shift) for other, shift in links[name]]
    return cuts


def places_of(channels: int, cuts: set[int]) -> Array:
    """Where each channel goes, and then the new channel count."""
    places = np.arange(channels + 1)
    for cut in sorted(cuts):
        places[cut:] += -places[cut] % BLOCK
    return places


def scatter(array: Array, places: Array, axis: int = 0) -> Array:
    if places[-1] == array.shape[axis]:
        return array
    result = np.zeros((*array.shape[:axis], places[-1], *array.shape[axis + 1 :]), array.dtype)
    result.swapaxes(0, axis)[places[:-1]] = array.swapaxes(0, axis)
    return result


class Aligner:
    def __init__(self, graph: Graph) -> None:
        self.fixed = {*graph.inputs, *(op.name for op in graph.ops if isinstance(op, Rigid))}
        self.shapes = graph.shapes
        self.names = Names(self.shapes)
        cuts = find_cuts(graph)
        self.places = {name: places_of(shape.channels, cuts[name]) for name, shape in self.shapes.items()}
        self.ops: list[Op] = []
        self.copies: dict[str, str] = {}

    def moved_shape(self, name: str) -> Shape:
        return self.shapes[name]._replace(channels=int(self.places[name][-1]))

    def copy(self, name: str) -> str:
        """A fixed tensor with its channels moved, or another tensor with its channels back in place."""
        shape, places = self.shapes[name], self.places[name]
        if self.moved_shape(name) == shape:
            return name
        if name not in self.copies:
            copy = self.copies[name] = self.names.fresh(f"{name}.aligned")
            is_fixed = name in self.fixed
            if not is_fixed and places[-2] == shape.channels - 1:
                self.ops.append(Slice(name=copy, sources=(name,), shape=shape, start=0))
                return copy
            identity = np.eye(shape.channels, dtype=np.float32)[:, :, None, None]
            weights = scatter(identity, places, 0 if is_fixed else 1)
            shape, bias = shape._replace(channels=len(weights)), np.zeros(len(weights), np.float32)
            self.ops.append(Conv(name=copy, sources=(name,), shape=shape, weights=weights, bias=bias))
        return self.copies[name]

    def moved(self, name: str) -> str:
        return self.copy(name) if name in self.fixed else name

    def compact(self, name: str) -> str:
        return name if name in self.fixed else self.copy(name)

    def move(self, op: Op) -> None:
        places, linked = self.places[op.name], followers(op, self.shapes)
        if isinstance(op, Constant):
            op = replace(op, values=scatter(op.values, places))
        elif not isinstance(op, Conv):
            if isinstance(op, Slice):
                op = replace(op, start=int(self.places[op.sources[0]][op.start]))
            sources = [self.moved(name) for name in linked] + [
                self.compact(name) for name in op.sources[len(linked) :]
            ]
            op = replace(op, sources=tuple(sources))
        elif op.sources[0] not in self.fixed:
            op = replace(op, weights=scatter(op.weights, self.places[op.sources[0]], 1))
        if isinstance(op, Rigid):
            self.ops.append(op)
            return
        if isinstance(op, Layer):
            bias = scatter(op.bias, places)
            if op.activation.name in ("log", "power"):
                # At zero, the added channels would be infinite.
                bias = np.where(scatter(np.ones_like(op.bias), places), bias, np.float32(1))
            op = replace(op, bias=bias)
        if isinstance(op, Conv | Depthwise | Add):
            op = replace(op, weights=scatter(op.weights, places))
        self.ops.append(replace(op, shape=self.moved_shape(op.name)))

"""Moves channels so that every Concat and Slice falls on whole blocks."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from accelc.compiler.frontend.builder import Names
from accelc.compiler.frontend.model import ImportedModel
from accelc.compiler.frontend.passes.editing import live_ops
from accelc.golden.graph import Add, Array, Concat, Conv, Depthwise, Graph, Layer, Op, Shape, Slice, Warp
from accelc.golden.widths import BLOCK


def align_channels(model: ImportedModel) -> ImportedModel:
    """Needs nothing. Leaves every Concat source but the last in whole blocks, and every Slice at a block.

    Producers gain channels of zero weights, and readers gain zero weights for them. Only the graph's inputs
    and outputs and a warp's coefficients cannot move, so a selecting Conv stands next to those.
    """
    graph = model.graph
    aligner = Aligner(graph)
    for op in graph.ops:
        aligner.move(op)
    ports = tuple(replace(port, tensor=aligner.compact(port.tensor)) for port in model.outputs)
    outputs = tuple(dict.fromkeys(port.tensor for port in ports))
    return replace(model, graph=Graph(graph.inputs, live_ops(aligner.ops, outputs), outputs), outputs=ports)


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
        elif not isinstance(op, Conv):
            for source in op.sources[:1] if isinstance(op, Warp) else op.sources:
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
        self.inputs = graph.inputs
        self.shapes = graph.shapes
        self.names = Names(self.shapes)
        cuts = find_cuts(graph)
        self.places = {name: places_of(shape.channels, cuts[name]) for name, shape in self.shapes.items()}
        self.ops: list[Op] = []
        self.copies: dict[str, str] = {}

    def moved_shape(self, name: str) -> Shape:
        return self.shapes[name]._replace(channels=int(self.places[name][-1]))

    def copy(self, name: str) -> str:
        """An input with its channels moved, or another tensor with its channels back in place."""
        shape, places = self.shapes[name], self.places[name]
        if self.moved_shape(name) == shape:
            return name
        if name not in self.copies:
            copy = self.copies[name] = self.names.fresh(f"{name}.aligned")
            is_input = name in self.inputs
            if not is_input and places[-2] == shape.channels - 1:
                self.ops.append(Slice(name=copy, sources=(name,), shape=shape, start=0))
                return copy
            identity = np.eye(shape.channels, dtype=np.float32)[:, :, None, None]
            weights = scatter(identity, places, 0 if is_input else 1)
            shape, bias = shape._replace(channels=len(weights)), np.zeros(len(weights), np.float32)
            self.ops.append(Conv(name=copy, sources=(name,), shape=shape, weights=weights, bias=bias))
        return self.copies[name]

    def moved(self, name: str) -> str:
        return self.copy(name) if name in self.inputs else name

    def compact(self, name: str) -> str:
        return name if name in self.inputs else self.copy(name)

    def move(self, op: Op) -> None:
        places, source = self.places[op.name], op.sources[0]
        if isinstance(op, Warp):
            op = replace(op, sources=(self.moved(source), *map(self.compact, op.sources[1:])))
        elif not isinstance(op, Conv):
            op = replace(op, sources=tuple(map(self.moved, op.sources)))
        elif source not in self.inputs:
            op = replace(op, weights=scatter(op.weights, self.places[source], 1))
        if isinstance(op, Slice):
            op = replace(op, start=int(self.places[source][op.start]))
        if isinstance(op, Layer):
            op = replace(op, bias=scatter(op.bias, places))
        if isinstance(op, Conv | Depthwise | Add):
            op = replace(op, weights=scatter(op.weights, places))
        self.ops.append(replace(op, shape=self.moved_shape(op.name)))

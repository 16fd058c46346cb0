"""One number for each channel that holds values of its own, and which of them must share a format."""

from typing import NamedTuple

import numpy as np

from accelc.golden.graph import Array, Gather, Graph, MatMul, Move, Reduce, Shape, View
from accelc.golden.views import select_channels
from accelc.golden.widths import BLOCK
from accelc.hw.layout import blocks_of


class Pairs(NamedTuple):
    """Channel numbers: values pass from each of `sources` to the same place in `targets`."""

    sources: Array
    targets: Array


class Channels:
    """A view's channels keep their source's numbers, so an array by number describes every tensor at once."""

    def __init__(self, graph: Graph) -> None:
        views, shapes = {op.name: op for op in graph.ops if isinstance(op, View)}, graph.shapes
        self.count = 0
        self.numbers: dict[str, Array] = {}
        for name, shape in shapes.items():
            if view := views.get(name):
                self.numbers[name] = select_channels(view, [self.numbers[source] for source in view.sources])
            else:
                self.numbers[name] = np.arange(self.count, self.count + shape.channels)
                self.count += shape.channels

        self.moved = {op.name: self._moved(op, shapes) for op in graph.ops if isinstance(op, Move)}
        # These have no weights that could absorb their sources' formats.
        summed = (self[name] for op in graph.ops if isinstance(op, MatMul | Reduce) for name in op.sources)
        self._ties = [*self.moved.values(), *(Pairs(each, np.full_like(each, each[0])) for each in summed)]
        self._classes = self._tied_classes()

    def __getitem__(self, tensor: str) -> Array:
        return self.numbers[tensor]

    def _moved(self, op: Move, shapes: dict[str, Shape]) -> Pairs:
        if not isinstance(op, Gather):
            source, own = self[op.sources[0]], self[op.name]
            # Everything meets everything. The first of each side stands for the others.
            return Pairs(
                np.concatenate([source, np.full_like(own, source[0])]),
                np.concatenate([np.full_like(source, own[0]), own]),
            )
        sizes = [
            (blocks_of(shapes[name].channels), shapes[name].height * shapes[name].width)
            for name in op.sources
        ]
        ends = np.cumsum([pixels for blocks, pixels in sizes for _ in range(blocks)])
        meets = np.zeros((len(op.words), len(ends)), bool)
        meets[np.arange(len(op.words))[:, None, None], np.searchsorted(ends, op.words, "right")] = True
        own_blocks, source_blocks = np.nonzero(meets)
        sources = np.concatenate([self._by_block(name) for name in op.sources])[source_blocks]
        targets = self._by_block(op.name)[own_blocks]
        assert (sources[targets >= 0] >= 0).all(), "the frontend gathers no pad lanes"
        return Pairs(sources[targets >= 0], targets[targets >= 0])

    def _by_block(self, tensor: str) -> Array:
        numbers = self[tensor]
        return np.pad(numbers, (0, -len(numbers) % BLOCK), constant_values=-1).reshape(-1, BLOCK)

    def _tied_classes(self) -> Array:
        """For each channel, the lowest number that a chain of ties leads to."""
        classes, before = np.arange(self.count), np.empty(0, int)
        while not np.array_equal(classes, before):
            before = classes.copy()
            for one, other in self._ties:
                np.minimum.at(classes, one, classes[other])
                np.minimum.at(classes, other, classes[one])
        return classes

    def shared(self, bits: Array) -> Array:
        """Tied channels take the coarsest of their formats."""
        least = bits.copy()
        np.minimum.at(least, self._classes, bits)
        return least[self._classes]

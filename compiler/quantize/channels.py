"""One number for each channel that holds values of its own."""

import numpy as np

from accelc.golden.graph import Array, Graph, View
from accelc.golden.views import select_channels


class Channels:
    """A view's channels keep their source's numbers, so an array by number describes every tensor at once."""

    def __init__(self, graph: Graph) -> None:
        views = {op.name: op for op in graph.ops if isinstance(op, View)}
        self.count = 0
        self.numbers: dict[str, Array] = {}
        for name, shape in graph.shapes.items():
            if view := views.get(name):
                self.numbers[name] = select_channels(view, [self.numbers[source] for source in view.sources])
            else:
                self.numbers[name] = np.arange(self.count, self.count + shape.channels)
                self.count += shape.channels

    def __getitem__(self, tensor: str) -> Array:
        return self.numbers[tensor]

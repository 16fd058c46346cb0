"""What a float graph computes."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from accelc.golden.accumulators import Piece, pieces
from accelc.golden.activations import activate
from accelc.golden.graph import Array, Graph, Layer
from accelc.golden.threads import one_thread
from accelc.golden.views import evaluate_view

Observer = Callable[[Layer, Piece], None]
"""Sees each piece of a layer's biased sums, before the activation."""


@one_thread()
@np.errstate(all="ignore")
def evaluate_float_layer(op: Layer, sources: Sequence[Array], observe: Observer | None = None) -> Array:
    result = np.empty(op.shape, sources[0].dtype)
    bias = op.bias.astype(result.dtype)[:, None]
    for piece in pieces(op, sources):
        channels, rows, sums = piece
        sums += bias[channels]
        values = activate(op.activation, sums)
        result[channels, rows] = values.reshape(len(values), -1, op.shape.width)
        if observe:
            observe(op, piece)
    return result


def float_tensors(
    graph: Graph, inputs: Mapping[str, Array], observe: Observer | None = None
) -> Iterator[tuple[str, Array]]:
    """Every tensor in running order, inputs first, holding on to none after its last use."""
    precision = np.result_type(np.float32, *(inputs[name] for name in graph.inputs))
    live = {name: np.asarray(inputs[name], precision).reshape(shape) for name, shape in graph.inputs.items()}
    yield from live.items()
    last_reader = {name: op for op in graph.ops for name in op.sources}
    for op in graph.ops:
        sources = [live[name] for name in op.sources]
        live[op.name] = (
            evaluate_float_layer(op, sources, observe)
            if isinstance(op, Layer)
            else evaluate_view(op, sources).astype(precision, copy=False)
        )
        yield op.name, live[op.name]
        for name in set(op.sources):
            if last_reader[name] is op:
                del live[name]


def evaluate_float(graph: Graph, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """Every tensor, in float32, or in float64 if an input is."""
    return dict(float_tensors(graph, inputs))


def float_outputs(graph: Graph, inputs: Mapping[str, Array]) -> dict[str, Array]:
    return {name: values for name, values in float_tensors(graph, inputs) if name in graph.outputs}

"""The golden model: the words that a quantized graph computes, which the RTL must equal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from accelc.golden.accumulators import pieces
from accelc.golden.graph import Array, Layer, OutputStage, QuantizedGraph
from accelc.golden.output_stage import finish, saturate
from accelc.golden.threads import one_thread
from accelc.golden.views import evaluate_view


@dataclass(frozen=True, eq=False)
class Evaluation:
    tensors: dict[str, Array]
    """int16, the inputs included."""
    layer_saturations: dict[str, int]

    @property
    def saturations(self) -> int:
        return sum(self.layer_saturations.values())


def to_words(values: Array, fraction_bits: Array) -> tuple[Array, int]:
    """Real [channels, height, width] values as the nearest words, and how many did not fit."""
    return saturate(np.rint(values * np.exp2(fraction_bits, dtype=np.float64)[:, None, None]))


def to_real(words: Array, fraction_bits: Array) -> Array:
    return np.ldexp(words.astype(np.float32), -fraction_bits.astype(np.int32)[:, None, None])


@one_thread()
def evaluate_layer(op: Layer, stage: OutputStage, sources: Sequence[Array]) -> tuple[Array, int]:
    """One layer's words, and its count of saturations."""
    result, saturations = np.empty(op.shape, np.int16), 0
    for channels, rows, sums in pieces(op, sources):
        words, count = finish(sums, op.bias, stage, channels)
        result[channels, rows] = words.reshape(len(words), -1, op.shape.width)
        saturations += count
    return result, saturations


def evaluate(graph: QuantizedGraph, inputs: Mapping[str, Array]) -> Evaluation:
    tensors = {
        name: np.asarray(inputs[name]).astype(np.int16, casting="same_kind").reshape(shape)
        for name, shape in graph.inputs.items()
    }
    saturations = {}
    for op in graph.ops:
        sources = [tensors[name] for name in op.sources]
        if isinstance(op, Layer):
            tensors[op.name], saturations[op.name] = evaluate_layer(op, graph.stages[op.name], sources)
        else:
            tensors[op.name] = evaluate_view(op, sources)
    return Evaluation(tensors, saturations)

"""Signal to quantization noise, of a model's outputs and of each layer."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from accelc.compiler.inputs.samples import Sample
from accelc.compiler.interface import Interface
from accelc.compiler.quantize.trial import Sqnr
from accelc.golden.graph import Array, Graph, Layer, QuantizedGraph
from accelc.golden.model import evaluate, to_real
from accelc.golden.reference import float_outputs, float_tensors

# The least rounding can change which rows these give, so comparing their results says nothing.
DISCRETE_OPS = frozenset({"ArgMax", "ArgMin", "Compress", "NonMaxSuppression", "NonZero", "TopK"})


class LayerAccuracy(NamedTuple):
    name: str
    sqnr_db: float
    lost_db: float
    """How far below its worst source."""
    saturations: int


class Accuracy(NamedTuple):
    outputs: dict[str, float]
    saturations: int


def layer_accuracy(
    graph: Graph, quantized: QuantizedGraph, interface: Interface, samples: Iterable[Sample]
) -> list[LayerAccuracy]:
    """Golden against the float graph, in running order."""
    ratios: dict[str, Sqnr] = defaultdict(Sqnr)
    saturations: Counter[str] = Counter()
    for sample in samples:
        result = evaluate(quantized, interface.words(quantized, sample))
        saturations.update(result.layer_saturations)
        for name, expected in float_tensors(graph, interface.tensors(sample.inputs)):
            ratios[name].add(expected, to_real(result.tensors[name], quantized.fraction_bits[name]))
    rows = []
    for op in graph.ops:
        if isinstance(op, Layer):
            db = ratios[op.name].db
            lost = min(ratios[source].db for source in op.sources) - db
            rows.append(LayerAccuracy(op.name, db, lost, saturations[op.name]))
    return rows


def output_accuracy(
    reference: Callable[[Mapping[str, Array]], Mapping[str, Array]],
    quantized: QuantizedGraph,
    interface: Interface,
    samples: Iterable[Sample],
) -> Accuracy:
    """Golden against `reference`, on each of the interface's outputs that is float."""
    ratios: dict[str, Sqnr] = defaultdict(Sqnr)
    saturations = 0
    for sample in samples:
        result = evaluate(quantized, interface.words(quantized, sample))
        saturations += result.saturations
        expected = reference(sample.inputs)
        for name, found in interface.finish(quantized, result.tensors, sample).items():
            if expected[name].dtype.kind == "f":
                ratios[name].add(expected[name], found)
    return Accuracy({name: ratio.db for name, ratio in ratios.items()}, saturations)


def accuracy_before_tail(
    graph: Graph, quantized: QuantizedGraph, interface: Interface, samples: Iterable[Sample]
) -> Accuracy:
    """Golden against the float graph, on what the accelerator hands to the CPU."""

    def reference(inputs: Mapping[str, Array]) -> dict[str, Array]:
        kept = float_outputs(graph, interface.tensors(inputs))
        return {port.name: port.from_tensor(kept[port.tensor]) for port in interface.outputs}

    cut = Interface(interface.inputs, interface.outputs, tuple(port.name for port in interface.outputs))
    return output_accuracy(reference, quantized, cut, samples)

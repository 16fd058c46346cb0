"""Signal to quantization noise, of a model's outputs and of each layer."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from accelc.compiler.chain import Part, before_tail, finish_in_float, run_chain
from accelc.compiler.inputs.samples import Sample
from accelc.compiler.quantize.trial import Sqnr
from accelc.golden.graph import Array, Graph, Layer
from accelc.golden.model import evaluate, to_real
from accelc.golden.reference import float_tensors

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
    graphs: Sequence[Graph], parts: Sequence[Part], samples: Iterable[Sample]
) -> list[list[LayerAccuracy]]:
    """For each program, in running order: golden against the float graphs, both from the model's input."""
    ratios: list[dict[str, Sqnr]] = [defaultdict(Sqnr) for _ in parts]
    saturations: list[Counter[str]] = [Counter() for _ in parts]
    for sample in samples:
        exact = sample
        for index, (graph, part) in enumerate(zip(graphs, before_tail(parts), strict=True)):
            interface, outputs = part.interface, {}
            exact, sample = interface.begin(exact), interface.begin(sample)
            result = evaluate(part.graph, interface.words(part.graph, sample))
            saturations[index].update(result.layer_saturations)
            for name, expected in float_tensors(graph, interface.tensors(exact.inputs)):
                ratios[index][name].add(
                    expected, to_real(result.tensors[name], part.graph.fraction_bits[name])
                )
                if name in graph.outputs:
                    outputs[name] = expected
            exact, sample = interface.finish(outputs, exact), part.finish(result.tensors, sample)
    return list(map(_layer_rows, graphs, ratios, saturations))


def _layer_rows(graph: Graph, ratios: Mapping[str, Sqnr], saturations: Counter[str]) -> list[LayerAccuracy]:
    rows = []
    for op in graph.ops:
        if isinstance(op, Layer):
            db = ratios[op.name].db
            lost = min(ratios[source].db for source in op.sources) - db
            rows.append(LayerAccuracy(op.name, db, lost, saturations[op.name]))
    return rows


def output_accuracy(
    reference: Callable[[Mapping[str, Array]], Mapping[str, Array]],
    parts: Sequence[Part],
    samples: Iterable[Sample],
) -> Accuracy:
    """Golden against `reference`, on each of the chain's outputs that is float."""
    ratios: dict[str, Sqnr] = defaultdict(Sqnr)
    saturations = 0
    for sample in samples:
        outputs, count = run_chain(parts, sample)
        saturations += count
        expected = reference(sample.inputs)
        for name, found in outputs.items():
            if expected[name].dtype.kind == "f":
                ratios[name].add(expected[name], found)
    return Accuracy({name: ratio.db for name, ratio in ratios.items()}, saturations)


def accuracy_before_tail(
    graphs: Sequence[Graph], parts: Sequence[Part], samples: Iterable[Sample]
) -> Accuracy:
    """Golden against the float graphs, on what the accelerator hands to the CPU."""
    cut = before_tail(parts)

    def reference(inputs: Mapping[str, Array]) -> dict[str, Array]:
        sample = Sample("", dict(inputs))
        for graph, part in zip(graphs, cut, strict=True):
            sample = finish_in_float(part.interface, graph, part.interface.begin(sample))
        return sample.inputs

    return output_accuracy(reference, cut, samples)

"""The error of a quantized graph, measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from accelc.golden.graph import Array, Graph, QuantizedGraph
from accelc.golden.model import evaluate, to_real, to_words
from accelc.golden.reference import float_outputs

EXACT_DB = 200.0
"""Stands for no error at all, and its negative for no signal: JSON has no infinity."""


@dataclass
class Sqnr:
    signal: float = 0
    noise: float = 0

    def add(self, expected: Array, found: Array) -> None:
        kept = np.isfinite(expected)
        expected, found = expected[kept].astype(np.float64), found[kept]
        self.signal += float(np.square(expected).sum())
        self.noise += float(np.square(expected - found).sum())

    @property
    def db(self) -> float:
        if self.noise == 0:
            return EXACT_DB
        if self.signal == 0 or not np.isfinite(self.noise):
            return -EXACT_DB
        return float(np.clip(10 * np.log10(self.signal / self.noise), -EXACT_DB, EXACT_DB))


class Trial:
    def __init__(self, graph: Graph, samples: Sequence[Mapping[str, Array]]) -> None:
        self.samples = [
            {name: np.asarray(sample[name], np.float32) for name in graph.inputs} for sample in samples
        ]
        self.expected = [float_outputs(graph, sample) for sample in self.samples]

    def worst_sqnr_db(self, quantized: QuantizedGraph) -> float:
        bits, ratios = quantized.fraction_bits, {name: Sqnr() for name in quantized.outputs}
        for sample, expected in zip(self.samples, self.expected, strict=True):
            found = evaluate(
                quantized, {name: to_words(sample[name], bits[name])[0] for name in sample}
            ).tensors
            for name, ratio in ratios.items():
                ratio.add(expected[name], to_real(found[name], bits[name]))
        return min((ratio.db for ratio in ratios.values()), default=EXACT_DB)

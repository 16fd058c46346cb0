"""The CPU's share of a frame: from the model's inputs to words, and from words to the model's outputs."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from accelc.compiler.frontend.model import ImportedModel, InputPort, OutputPort
from accelc.compiler.inputs.samples import Sample
from accelc.errors import InputError
from accelc.golden.graph import Array, QuantizedGraph
from accelc.golden.model import to_real, to_words
from accelc.golden.output_stage import WORD_MIN


@dataclass(frozen=True)
class Interface:
    inputs: tuple[InputPort, ...]
    outputs: tuple[OutputPort, ...]
    """What the accelerator leaves: outputs of the model, and inputs of its tail."""
    output_names: tuple[str, ...]
    """The model's own."""
    tail: bytes | None = None

    @classmethod
    def of(cls, model: ImportedModel) -> "Interface":
        return cls(model.inputs, model.outputs, model.output_names, model.tail)

    def tensors(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The graph's inputs, from the model's."""
        return {port.tensor: port.to_tensor(inputs[port.name]) for port in self.inputs}

    def words(self, graph: QuantizedGraph, sample: Sample) -> dict[str, Array]:
        """Values that do not fit are clipped."""
        tensors = self.tensors(sample.inputs)
        return {name: to_words(values, graph.fraction_bits[name])[0] for name, values in tensors.items()}

    def checked_words(self, graph: QuantizedGraph, sample: Sample) -> dict[str, Array]:
        for port in self.inputs:
            limits = np.ldexp(float(-WORD_MIN), -graph.fraction_bits[port.tensor])
            peaks = np.abs(port.to_tensor(sample.inputs[port.name])).max(axis=(1, 2))
            if (peaks > limits).any():
                channel = np.argmax(peaks / limits)
                raise InputError(
                    f"{sample.name} reaches a magnitude of {peaks[channel]:.6g}, but this build's input "
                    f"{port.name!r} holds only -{limits[channel]:g}..{limits[channel]:g}: scale it as the "
                    "model expects, or compile with --calib and inputs like this one"
                )
        return self.words(graph, sample)

    def finish(self, graph: QuantizedGraph, words: Mapping[str, Array], sample: Sample) -> dict[str, Array]:
        """The model's own outputs."""
        values = {
            port.name: port.from_tensor(to_real(words[port.tensor], graph.fraction_bits[port.tensor]))
            for port in self.outputs
        }
        if self.tail is not None:
            from accelc.compiler.frontend.tail import run_tail

            values |= run_tail(self.tail, sample.inputs | values)
        return {name: values[name] for name in self.output_names}

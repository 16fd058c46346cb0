"""The CPU's share around one program: from ONNX values to words, and from words to ONNX values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from accelc.compiler.frontend.model import ImportedModel, InputPort, OutputPort
from accelc.compiler.inputs.samples import Sample
from accelc.errors import InputError
from accelc.golden.graph import Array, QuantizedGraph
from accelc.golden.model import to_words
from accelc.golden.output_stage import WORD_MIN


def _run_on_cpu(model: bytes, values: Mapping[str, Array]) -> dict[str, Array]:
    from accelc.compiler.frontend.tail import run_tail

    return run_tail(model, values)


@dataclass(frozen=True)
class Interface:
    inputs: tuple[InputPort, ...]
    """The model's own. Only the first program has any."""
    outputs: tuple[OutputPort, ...]
    """What the accelerator leaves: outputs of the model, and values that the CPU or a later program reads."""
    output_names: tuple[str, ...]
    """The model's own after the last program. After others, every value that is still needed."""
    tail: bytes | None = None
    head: bytes | None = None
    handed: tuple[InputPort, ...] = ()
    """The inputs that come from the head or from an earlier program."""

    @classmethod
    def of(cls, model: ImportedModel) -> "Interface":
        own = tuple(port for port in model.inputs if port.name not in model.handed)
        handed = tuple(port for port in model.inputs if port.name in model.handed)
        return cls(own, model.outputs, model.output_names, model.tail, model.head, handed)

    def begin(self, sample: Sample) -> Sample:
        """Adds the head's results. `tensors`, `words` and `finish` need them."""
        if self.head is None:
            return sample
        values = sample.inputs | _run_on_cpu(self.head, sample.inputs)
        for port in self.handed:
            if values[port.name].shape != port.shape:
                raise InputError(
                    f"onnxruntime gives {port.name!r} the shape {list(values[port.name].shape)}, where the "
                    f"model implies {list(port.shape)}: replace the node that makes it, and export again"
                )
        return replace(sample, inputs=values)

    def tensors(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """The graph's inputs, from ONNX values."""
        return {port.tensor: port.to_tensor(inputs[port.name]) for port in (*self.inputs, *self.handed)}

    def counted_words(self, graph: QuantizedGraph, sample: Sample) -> tuple[dict[str, Array], int]:
        """Values that do not fit are clipped. Handed ones are counted, as is a NaN, which becomes 0."""
        tensors, words, saturations = self.tensors(sample.inputs), {}, 0
        for port in self.inputs:
            words[port.tensor], _ = to_words(tensors[port.tensor], graph.fraction_bits[port.tensor])
        for port in self.handed:
            undefined = np.isnan(tensors[port.tensor])
            values = np.where(undefined, 0, tensors[port.tensor])
            words[port.tensor], count = to_words(values, graph.fraction_bits[port.tensor])
            saturations += count + int(np.count_nonzero(undefined))
        return words, saturations

    def words(self, graph: QuantizedGraph, sample: Sample) -> dict[str, Array]:
        return self.counted_words(graph, sample)[0]

    def check_range(self, graph: QuantizedGraph, sample: Sample) -> None:
        """Refuses an input of the model that its format cannot hold."""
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

    def values(self, tensors: Mapping[str, Array], sample: Sample) -> dict[str, Array]:
        """The ONNX values that the CPU holds after the program, from the graph's real outputs."""
        return sample.inputs | {port.name: port.from_tensor(tensors[port.tensor]) for port in self.outputs}

    def finish(self, tensors: Mapping[str, Array], sample: Sample) -> Sample:
        """A sample of the values in `output_names`."""
        values = self.values(tensors, sample)
        if self.tail is not None:
            values |= _run_on_cpu(self.tail, values)
        return replace(sample, inputs={name: values[name] for name in self.output_names})

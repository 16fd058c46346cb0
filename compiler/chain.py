"""Runs a model's programs in turn, with the CPU's work between them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from accelc.compiler.inputs.samples import Sample
from accelc.compiler.interface import Interface
from accelc.golden.graph import Array, Graph, QuantizedGraph
from accelc.golden.model import evaluate, to_real
from accelc.golden.reference import float_outputs


@dataclass(frozen=True, eq=False)
class Part:
    """One program's share of a model."""

    interface: Interface
    graph: QuantizedGraph
    last_frame: dict[str, Array] = field(default_factory=dict, kw_only=True, repr=False)
    """The input and output words of golden's latest run. The board's self-test gets those of `compile`'s."""

    def finish(self, words: Mapping[str, Array], sample: Sample) -> Sample:
        bits = self.graph.fraction_bits
        real = {
            port.tensor: to_real(words[port.tensor], bits[port.tensor]) for port in self.interface.outputs
        }
        return self.interface.finish(real, sample)


AnyPart = TypeVar("AnyPart", bound=Part)
Computed = tuple[Mapping[str, Array], int]
"""Words by name, and a count of saturations."""


def on_golden(part: Part, words: Mapping[str, Array]) -> Computed:
    result = evaluate(part.graph, words)
    part.last_frame.update({name: result.tensors[name] for name in (*part.graph.inputs, *part.graph.outputs)})
    return result.tensors, result.saturations


def run_chain(
    parts: Iterable[AnyPart],
    sample: Sample,
    accelerator: Callable[[AnyPart, Mapping[str, Array]], Computed] = on_golden,
) -> tuple[dict[str, Array], int]:
    """The last part's `output_names`, and a count of saturations."""
    saturations = 0
    for part in parts:
        sample = part.interface.begin(sample)
        words, clipped = part.interface.counted_words(part.graph, sample)
        tensors, saturated = accelerator(part, words)
        saturations += clipped + saturated
        sample = part.finish(tensors, sample)
    return sample.inputs, saturations


def finish_in_float(interface: Interface, graph: Graph, begun: Sample) -> Sample:
    return interface.finish(float_outputs(graph, interface.tensors(begun.inputs)), begun)


def before_tail(parts: Sequence[AnyPart]) -> list[AnyPart]:
    """The same chain, ending with what the programs hand to the tail."""
    *earlier, last = parts
    returned = {port.name for part in earlier for port in part.interface.outputs}
    names = [name for name in (earlier[-1].interface.output_names if earlier else ()) if name in returned]
    names += [port.name for port in last.interface.outputs]
    return [*earlier, replace(last, interface=replace(last.interface, output_names=tuple(names), tail=None))]

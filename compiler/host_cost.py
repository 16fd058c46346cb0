"""What each operator on the CPU costs: the values that pass through it, and its time on this computer."""

import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import onnx

from accelc.compiler.frontend.host import runs_nowhere
from accelc.compiler.frontend.model import ImportedModel
from accelc.compiler.frontend.source import Node, make_model
from accelc.compiler.frontend.tail import RuntimeFailure, Session
from accelc.compiler.inputs.samples import Sample
from accelc.compiler.interface import Interface
from accelc.compiler.listings import table
from accelc.golden.graph import Array
from accelc.golden.reference import float_outputs

# The first run of a node also allocates, so the fastest counts.
TIMED_RUNS = 3


class HostCost(NamedTuple):
    after_program: int
    """0 before the first."""
    node: str
    op_type: str
    reason: str | None
    """None if the accelerator was not asked: the node goes along with those that it refused."""
    values_in: int
    values_out: int
    measured_ms: float


def _type_of(value: Any) -> onnx.TypeProto:
    if isinstance(value, list):
        return onnx.helper.make_sequence_type_proto(_type_of(value[0] if value else np.float32(0)))
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(value.dtype), None)


def _count(value: Any) -> int:
    return sum(map(_count, value)) if isinstance(value, list) else int(np.size(value))


def _node_costs(
    serialized: bytes, feeds: Mapping[str, Array], place: int, labels: Iterator[tuple[str, str | None]]
) -> Iterator[HostCost]:
    """Runs the nodes one by one, each in a session of its own."""
    model, values = onnx.load_from_string(serialized), dict(feeds)
    opsets = {entry.domain: entry.version for entry in model.opset_import}
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    types = {declared.name: declared.type for declared in model.graph.input}
    for node in map(Node, model.graph.node):
        fed = {
            name: types.get(name) or _type_of(values[name]) for name in node.needs if name not in constants
        }
        read = {name: constants[name] for name in node.needs if name in constants}
        alone = make_model([node.proto], fed, read, list(filter(None, node.outputs)), opsets)
        session, seconds = Session(alone.SerializeToString()), []
        for _ in range(TIMED_RUNS):
            start = time.perf_counter()
            results = session.run(values)
            seconds.append(time.perf_counter() - start)
        values |= results
        sizes = _count([values[name] for name in fed]), _count(list(results.values()))
        label, reason = next(labels)
        yield HostCost(place, label, node.proto.op_type, reason, *sizes, 1e3 * min(seconds))


def measure_host(programs: Sequence[ImportedModel], sample: Sample) -> list[HostCost]:
    """In running order, on the float values that one input gives."""
    costs: list[HostCost] = []
    if all(program.head is None and program.tail is None for program in programs):
        return costs
    try:
        for place, program in enumerate(programs):
            interface, labels = Interface.of(program), iter(program.host_nodes)
            if program.head:
                costs += _node_costs(program.head, sample.inputs, place, labels)
            sample = interface.begin(sample)
            tensors = float_outputs(program.graph, interface.tensors(sample.inputs))
            if program.tail:
                costs += _node_costs(program.tail, interface.values(tensors, sample), place + 1, labels)
            else:
                sample = interface.finish(tensors, sample)
    except RuntimeFailure as failure:
        raise runs_nowhere(failure) from failure
    return costs


def describe_host_costs(costs: Sequence[HostCost]) -> str:
    """A row for each node that the accelerator refused, and one for those that go along at each place."""
    rows: list[list[str | float]] = []
    for place, found in groupby(costs, key=lambda cost: cost.after_program):
        here = list(found)
        others = [cost for cost in here if not cost.reason]
        for group in filter(None, [*([cost] for cost in here if cost.reason), others]):
            rows.append(
                [
                    f"after program {place}" if place else "before program 1",
                    group[0].node if len(group) == 1 else f"{len(group)} other nodes",
                    sum(cost.values_in for cost in group),
                    sum(cost.values_out for cost in group),
                    1e3 * sum(cost.measured_ms for cost in group),
                ]
            )
    return table(["runs", "node", "values in", "values out", "microseconds"], rows) if rows else ""

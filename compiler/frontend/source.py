"""The ONNX model after constant folding: its nodes, and what is known of each value."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import onnx

from accelc.compiler.frontend.limits import FIRST_OPSET
from accelc.compiler.frontend.model import Dimensions
from accelc.compiler.frontend.onnx_file import all_nodes, subgraphs
from accelc.golden.graph import Array

ONE_AXIS_SOFTMAX_OPSET = 13
"""Before it, a softmax took its axis and all later ones together."""
FLOAT_TYPES = (
    onnx.TensorProto.FLOAT,
    onnx.TensorProto.FLOAT16,
    onnx.TensorProto.BFLOAT16,
    onnx.TensorProto.DOUBLE,
)


def captured_names(graph: onnx.GraphProto) -> list[str]:
    """The values that a subgraph reads from the graphs around it."""
    own = {value.name for value in (*graph.input, *graph.initializer)}
    own.update(name for node in graph.node for name in node.output)
    read = [name for node in graph.node for name in Node(node).needs] + [v.name for v in graph.output]
    return [name for name in read if name not in own]


class Node:
    def __init__(self, proto: onnx.NodeProto) -> None:
        self.proto = proto
        self.domain: str = "" if proto.domain == "ai.onnx" else proto.domain
        self.op_type: str = f"{self.domain}.{proto.op_type}" if self.domain else proto.op_type
        self.inputs: tuple[str, ...] = tuple(proto.input)
        """An optional input that is left out has an empty name."""
        self.outputs: tuple[str, ...] = tuple(proto.output)
        captured = [name for graph in subgraphs(proto) for name in captured_names(graph)]
        self.needs = tuple(name for name in dict.fromkeys((*self.inputs, *captured)) if name)

    @cached_property
    def attributes(self) -> dict[str, Any]:
        values = {entry.name: onnx.helper.get_attribute_value(entry) for entry in self.proto.attribute}
        return {k: v.decode(errors="replace") if isinstance(v, bytes) else v for k, v in values.items()}

    def __str__(self) -> str:
        return f"{self.op_type} node {self.proto.name or ''.join(self.outputs[:1])!r}"


@dataclass
class Source:
    opsets: dict[str, int]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    nodes: list[Node] = field(default_factory=list)
    """In running order. None of them computes a constant."""
    producers: dict[str, Node] = field(default_factory=dict)
    constants: dict[str, Array] = field(default_factory=dict)
    types: dict[str, onnx.TypeProto] = field(default_factory=dict)
    shapes: dict[str, Dimensions] = field(default_factory=dict)
    """Only where every size is known."""

    @cached_property
    def readers(self) -> dict[str, list[Node]]:
        """Only for a source that has all its nodes."""
        readers = defaultdict(list)
        for node in self.nodes:
            for name in node.needs:
                readers[name].append(node)
        return readers

    def element_type(self, name: str) -> int:
        return self.types[name].tensor_type.elem_type if name in self.types else onnx.TensorProto.UNDEFINED

    def is_float(self, name: str) -> bool:
        return self.element_type(name) in FLOAT_TYPES

    def variables(self, node: Node) -> list[str]:
        return [name for name in node.needs if name not in self.constants]

    def makers(self, names: Iterable[str]) -> list[Node]:
        return [self.producers[name] for name in names if name in self.producers]

    def softmax_axes(self, node: Node) -> range:
        rank, is_old = len(self.shapes[node.inputs[0]]), self.opsets[""] < ONE_AXIS_SOFTMAX_OPSET
        first = node.attributes.get("axis", 1 if is_old else -1) % max(rank, 1)
        return range(first, rank if is_old else first + 1)

    def remainder(self, nodes: list[Node], inputs: Iterable[str]) -> "Source":
        """The same outputs, from these nodes and values."""
        given = dict.fromkeys(inputs)
        producers = {name: node for node in nodes for name in node.outputs if name and name not in given}
        return replace(self, inputs=tuple(given), nodes=nodes, producers=producers)

    def extract(
        self, nodes: Sequence[Node], inputs: Iterable[str], outputs: Sequence[str]
    ) -> onnx.ModelProto:
        """A model of these nodes, with the constants that they read."""
        fed = {name: self.types[name] for name in inputs}
        read = dict.fromkeys([*(name for node in nodes for name in node.needs), *outputs])
        constants = {
            name: self.constants[name] for name in read if name in self.constants and name not in fed
        }
        model = make_model([node.proto for node in nodes], fed, constants, outputs, self.opsets)
        # A node may be here for only some of its outputs, and ONNX lets nothing define a name twice.
        for proto in model.graph.node:
            proto.output[:] = [f"{name} (unused)" if name in fed else name for name in proto.output]
        return model


def make_model(
    nodes: Sequence[onnx.NodeProto],
    inputs: dict[str, onnx.TypeProto],
    constants: dict[str, Array],
    outputs: Sequence[str],
    opsets: dict[str, int],
) -> onnx.ModelProto:
    graph = onnx.helper.make_graph(
        nodes,
        "accelc",
        [onnx.helper.make_value_info(name, declared) for name, declared in inputs.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [onnx.numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    # onnxruntime refuses repeated node names, which files have and which rewriting one node as several makes.
    for index, node in enumerate(graph.node):
        node.name = f"{index}:{node.name}"
    # onnxruntime trails onnx, so the model claims the oldest opset and format that mean the same.
    standard = [node for node in all_nodes(graph) if onnx.defs.has(node.op_type, opsets[""], node.domain)]
    versions = [onnx.defs.get_schema(n.op_type, opsets[""]).since_version for n in standard if not n.domain]
    oldest = opsets | {"": max([FIRST_OPSET, *versions])}
    imports = [onnx.helper.make_opsetid(domain, version) for domain, version in oldest.items()]
    return onnx.helper.make_model(graph, opset_imports=imports, ir_version=10)

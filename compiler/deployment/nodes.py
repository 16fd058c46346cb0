"""Lowers a head or a tail to the arena's steps, and says which of its nodes have none."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import onnx

from accelc.compiler.deployment.arena import Arena, Unsupported, View
from accelc.golden.graph import Array

STANDARD = ("", "ai.onnx")

Values = dict[str, View]


@dataclass
class Node:
    arena: Arena
    operands: list[View | Array | None]
    attributes: dict[str, Any]
    """Reading one removes it, so that one which is never read refuses the node."""
    opset: int
    output_count: int

    def attribute(self, name: str, default: Any = None) -> Any:
        return self.attributes.pop(name, default)

    def require(self, name: str, *allowed: Any) -> None:
        if (value := self.attribute(name, allowed[0])) not in allowed:
            raise Unsupported(f"its {name} is {value}")

    def given(self, index: int) -> View | Array | None:
        return self.operands[index] if index < len(self.operands) else None

    def view(self, index: int = 0) -> View:
        operand = self.operands[index]
        assert operand is not None
        return self.arena.view(operand)

    def views(self) -> list[View]:
        return [self.view(index) for index in range(len(self.operands))]

    def setting(self, index: int, name: str, default: Any = None) -> Any:
        """An attribute of early opsets, and a constant input of later ones."""
        operand = self.given(index)
        if isinstance(operand, View):
            raise Unsupported(f"its {name} is computed from the input")
        return self.attribute(name, default) if operand is None else operand.tolist()


Rule = Callable[[Node], View | list[View]]


def lower_model(
    serialized: bytes, arena: Arena, values: Values, rules: dict[str, Rule], any_type: frozenset[str]
) -> dict[str, str]:
    """Adds the model's outputs to `values`. Returns a reason for each operator that was refused."""
    model = onnx.load_from_string(serialized)
    opset = max((entry.version for entry in model.opset_import if entry.domain in STANDARD), default=0)
    known: dict[str, View | Array | None] = {"": None}
    for declared in model.graph.input:
        if declared.name in values:
            view = values[declared.name]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.type.tensor_type.elem_type).name
            known[declared.name] = View(view.offset, view.shape, view.strides, dtype)
    known |= {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    refused: dict[str, str] = {}
    for proto in model.graph.node:
        if proto.op_type not in rules or proto.domain not in STANDARD:
            refused.setdefault(proto.op_type, "")
        elif all(name in known for name in proto.input):
            attributes = {item.name: onnx.helper.get_attribute_value(item) for item in proto.attribute}
            node = Node(arena, [known[name] for name in proto.input], attributes, opset, len(proto.output))
            try:
                results = _lower(node, rules[proto.op_type], proto.op_type in any_type)
            except Unsupported as reason:
                refused.setdefault(proto.op_type, str(reason))
            else:
                known.update(zip(proto.output, results, strict=False))
    for declared in model.graph.output:
        try:
            if (found := known.get(declared.name)) is not None:
                values[declared.name] = arena.view(found)
        except Unsupported as reason:
            refused[f"the output {declared.name!r}"] = str(reason)
    return refused


def _lower(node: Node, rule: Rule, takes_any_type: bool) -> list[View]:
    for operand in node.operands:
        if isinstance(operand, View) and operand.dtype != "float32" and not takes_any_type:
            raise Unsupported(f"it computes in {operand.dtype}")
    result = rule(node)
    results = result if isinstance(result, list) else [result]
    if node.attributes:
        raise Unsupported(f"it has the attribute {next(iter(node.attributes))}")
    if len(results) < node.output_count:
        raise Unsupported(f"it has {node.output_count} outputs")
    return results

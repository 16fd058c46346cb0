"""Replaces ONNX nodes by others that mean the same, and that the converters read better."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

from accelc.compiler.frontend.limits import MAX_SMALL_VALUES
from accelc.compiler.frontend.source import Node, Source
from accelc.golden.graph import Array

RESHAPES = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze")


class Rewriter:
    """Hands new nodes and constants to the folder, in place of the node that it is reading."""

    def __init__(
        self, source: Source, add: Callable[[Node], None], define: Callable[[str, Array], None]
    ) -> None:
        self.source, self.add, self.define = source, add, define
        self.count = 0
        self.label = ""

    def rewrite(self, node: Node) -> bool:
        """Whether other nodes have been added in this one's place."""
        if not self.source.variables(node):
            return False
        self.label = node.proto.name or "".join(node.outputs[:1])
        return self.replace(node)

    def replace(self, node: Node) -> bool:
        raise NotImplementedError

    def fresh(self) -> str:
        self.count += 1
        return f"accelc::{type(self).__name__}{self.count}"

    def emit(self, op_type: str, inputs: Sequence[str | Array], output: str = "", **attributes: Any) -> str:
        """Arrays become constants of the first variable operand's type."""
        like = next(name for name in inputs if isinstance(name, str))
        element = self.source.element_type(like) or onnx.TensorProto.FLOAT
        names = []
        for operand in inputs:
            names.append(operand if isinstance(operand, str) else self.fresh())
            if not isinstance(operand, str):
                self.define(names[-1], np.asarray(operand, onnx.helper.tensor_dtype_to_np_dtype(element)))
        output = output or self.fresh()
        self.add(Node(onnx.helper.make_node(op_type, names, [output], self.label, **attributes)))
        return output


class Respeller(Rewriter):
    def replace(self, node: Node) -> bool:
        if node.op_type in ("ImageScaler", "Affine"):
            return self.scale_and_shift(node)
        if node.op_type == "SequenceAt":
            return self.slice_of_split(node)
        return node.op_type in ("Gemm", "MatMul") and self.split_product(node)

    def scale_and_shift(self, node: Node) -> bool:
        """Operators that ONNX withdrew, but that onnxruntime still runs and Core ML conversions hold."""
        scale, shift = ("scale", "bias") if node.op_type == "ImageScaler" else ("alpha", "beta")
        if not node.attributes.keys() <= {scale, shift}:
            return False
        offsets = np.array(node.attributes.get(shift, 0))
        scaled = self.emit("Mul", [node.inputs[0], np.array(node.attributes.get(scale, 1))])
        self.emit("Add", [scaled, offsets[:, None, None] if offsets.ndim else offsets], node.outputs[0])
        return True

    def slice_of_split(self, node: Node) -> bool:
        """torch's exporter spells `split`, `chunk` and `unbind` through a sequence, unless it optimizes."""
        source, (sequence, position) = self.source, node.inputs
        split = source.producers.get(sequence)
        if not split or split.op_type != "SplitToSequence" or position not in source.constants:
            return False
        whole, *given = filter(None, split.inputs)
        if whole not in source.shapes or not source.constants.keys() >= {*given}:
            return False
        shape, axis = source.shapes[whole], split.attributes.get("axis", 0)
        lengths, index = (
            source.constants[given[0]] if given else np.array(1),
            source.constants[position].item(),
        )
        if not -len(shape) <= axis < len(shape) or lengths.min(initial=1) < 1:
            return False
        starts = np.cumsum([0, *lengths[:-1]]) if lengths.ndim else np.arange(0, shape[axis], int(lengths))
        if not -len(starts) <= index < len(starts):
            return False
        limits = [self.fresh() for _ in range(4)]
        bounds = starts[index], [*starts[1:], shape[axis]][index], axis
        for name, value in zip(limits, (*([bound] for bound in bounds), np.delete(shape, axis)), strict=True):
            self.define(name, np.array(value, np.int64))
        if given or split.attributes.get("keepdims", 1):
            self.emit("Slice", [whole, *limits[:3]], node.outputs[0])
        else:
            self.emit("Reshape", [self.emit("Slice", [whole, *limits[:3]]), limits[3]], node.outputs[0])
        return True

    def joined_parts(self, name: str) -> Sequence[str]:
        """The values that lie end to end in this one, if a Concat made it."""
        maker = self.source.producers.get(name)
        while maker and maker.op_type in RESHAPES:
            maker = self.source.producers.get(maker.inputs[0])
        if not maker or maker.op_type != "Concat" or maker.outputs[0] not in self.source.shapes:
            return ()
        shape = self.source.shapes[maker.outputs[0]]
        is_flat = shape[maker.attributes["axis"]] == np.prod(shape)
        return maker.inputs if is_flat and self.source.constants.keys().isdisjoint(maker.inputs) else ()

    def split_product(self, node: Node) -> bool:
        """Flattened maps of different sizes cannot be joined, but their products can be added."""
        source, attributes = self.source, node.attributes
        matrix = source.constants.get("".join(node.inputs[1:2]))
        if matrix is None or matrix.ndim != 2 or attributes.get("transA"):
            return False
        parts, axis = self.joined_parts(node.inputs[0]), 1 if attributes.get("transB") else 0
        shape = (1, matrix.shape[axis])
        if not parts or source.shapes.get(node.inputs[0]) != shape:
            return False
        sizes = [np.prod(source.shapes[part]) for part in parts]
        if max(sizes) <= MAX_SMALL_VALUES or not min(sizes):
            return False
        products: list[str] = []
        for part, rows in zip(parts, np.split(matrix, np.cumsum(sizes[:-1], dtype=int), axis), strict=True):
            # Before opset 11, Gemm cannot leave out its bias.
            biases = [np.zeros(1) if products else bias for bias in node.inputs[2:] if bias]
            products.append(
                self.emit(node.op_type, [self.emit("Flatten", [part], axis=0), rows, *biases], **attributes)
            )
        self.emit("Sum", products, node.outputs[0])
        return True

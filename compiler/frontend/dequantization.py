"""Reads a quantized file as the float model that it stands for: each activation quantizer clips to its range.

Integer activations become floats that are never rounded. A quantizer that is undone at once is one Clip.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import onnx

from accelc.compiler.frontend.respelling import Rewriter
from accelc.compiler.frontend.source import Node, Source
from accelc.golden.graph import Array

CLIP_INPUTS_OPSET = 11
INTEGER_RANGES = {
    "uint2": (0, 3),
    "int2": (-2, 1),
    "uint4": (0, 15),
    "int4": (-8, 7),
    "uint8": (0, 255),
    "int8": (-128, 127),
    "uint16": (0, 65535),
    "int16": (-32768, 32767),
}


class Form(NamedTuple):
    """Where a QOperator node has its inputs. Each operand, and the output, is followed by scale and zero."""

    op_type: str
    operands: tuple[int, ...]
    output_scale: int
    bias: int | None = None


FORMS = {
    "QLinearConv": Form("Conv", (0, 3), 6, bias=8),
    "QLinearMatMul": Form("MatMul", (0, 3), 6),
    "com.microsoft.QGemm": Form("Gemm", (0, 3), 7, bias=6),
    "com.microsoft.QLinearAdd": Form("Add", (0, 3), 6),
    "com.microsoft.QLinearMul": Form("Mul", (0, 3), 6),
    "com.microsoft.QLinearAveragePool": Form("AveragePool", (0,), 3),
    "com.microsoft.QLinearGlobalAveragePool": Form("GlobalAveragePool", (0,), 3),
    "com.microsoft.QLinearLeakyRelu": Form("LeakyRelu", (0,), 3),
    "com.microsoft.QLinearSigmoid": Form("Sigmoid", (0,), 3),
    "com.microsoft.QLinearSoftmax": Form("Softmax", (0,), 3),
    "com.microsoft.QLinearConcat": Form("Concat", (), 0),
}
INTEGER_PRODUCTS = {"ConvInteger": "Conv", "MatMulInteger": "MatMul"}
QUANTIZERS = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear")
QUANTIZED_OPERATORS = (*QUANTIZERS, *INTEGER_PRODUCTS, *FORMS)


class Grid(NamedTuple):
    """real = (integer - zero) * scale. Both broadcast to the tensor."""

    scale: Array
    zero: Array


class NotStatic(Exception):
    """The node's quantization is not a constant grid of integers, so the node stays as it is."""


class Dequantizer(Rewriter):
    def __init__(
        self, source: Source, add: Callable[[Node], None], define: Callable[[str, Array], None]
    ) -> None:
        super().__init__(source, add, define)
        self.origins: dict[str, tuple[str, Grid, tuple[int, int]]] = {}
        """For each quantized value: the real one, its grid and the range of its integers."""

    def replace(self, node: Node) -> bool:
        """Adds float nodes in this one's place, if it has to do with quantized activations."""
        kind = node.op_type.removeprefix("com.microsoft.")
        try:
            if kind in QUANTIZERS:
                self.quantizer(node, kind)
            elif node.op_type in FORMS:
                self.operator(node, FORMS[node.op_type])
            elif node.op_type in INTEGER_PRODUCTS:
                self.integer_product(node)
            else:
                return node.op_type in ("Pad", "Clip", "Concat") and self.float_constants(node)
        except NotStatic:
            return False
        return True

    def given(self, node: Node, index: int, default: Array | None = None) -> Array:
        name = node.inputs[index] if index < len(node.inputs) else ""
        constant = self.source.constants.get(name) if name else default
        if constant is None:
            raise NotStatic
        return constant

    def grid(self, name: str, scale: Array, zero: Array, axis: int) -> Grid:
        def along_axis(array: Array) -> Array:
            if array.size == 1:
                return array.astype(np.float64).reshape(())
            if array.ndim > 1 or name not in self.source.shapes:
                raise NotStatic
            rank = len(self.source.shapes[name])
            return array.astype(np.float64).reshape(-1, *[1] * (rank - 1 - axis % rank))

        return Grid(along_axis(scale), along_axis(zero))

    def clip(self, name: str, low: float, high: float, output: str) -> str:
        if self.source.opsets[""] < CLIP_INPUTS_OPSET:
            return self.emit("Clip", [name], output, min=float(low), max=float(high))
        return self.emit("Clip", [name, np.array(low), np.array(high)], output)

    def quantize(self, name: str, scale: Array, zero: Array, axis: int, output: str) -> None:
        if zero.dtype.name not in INTEGER_RANGES:
            raise NotStatic
        grid, (low, high) = self.grid(name, scale, zero, axis), INTEGER_RANGES[zero.dtype.name]
        self.origins[output] = name, grid, (low, high)
        self.clip(self.emit("Add", [self.emit("Div", [name, grid.scale]), grid.zero]), low, high, output)

    def dequantize(self, name: str, grid: Grid, output: str = "") -> str | Array:
        if name in self.source.constants:
            return (self.source.constants[name].astype(np.float64) - grid.zero) * grid.scale
        if name in self.origins and not grid.scale.ndim and not grid.zero.ndim:
            real, quantized_on, bounds = self.origins[name]
            if all(map(np.array_equal, grid, quantized_on)):
                low, high = sorted((np.array(bounds) - grid.zero) * grid.scale)
                return self.clip(real, low, high, output)
        if not self.source.is_float(name):
            name = self.emit("Cast", [name], to=onnx.TensorProto.FLOAT)
        return self.emit("Mul", [self.emit("Sub", [name, grid.zero]), grid.scale], output)

    def quantizer(self, node: Node, kind: str) -> None:
        name, attributes = node.inputs[0], node.attributes
        if kind == "DynamicQuantizeLinear":
            # Its range follows the data, so it never clips.
            self.emit("Identity", [name], node.outputs[0])
            self.define(node.outputs[1], np.ones((), np.float32))
            self.define(node.outputs[2], np.zeros((), np.uint8))
            return
        if attributes.get("block_size"):
            raise NotStatic
        element = onnx.helper.tensor_dtype_to_np_dtype(
            attributes.get("output_dtype") or onnx.TensorProto.UINT8
        )
        scale, zero, axis = (
            self.given(node, 1),
            self.given(node, 2, np.zeros((), element)),
            attributes.get("axis", 1),
        )
        if kind == "QuantizeLinear":
            self.quantize(name, scale, zero, axis, node.outputs[0])
        else:
            self.dequantize(name, self.grid(name, scale, zero, axis), node.outputs[0])

    def operator(self, node: Node, form: Form) -> None:
        attributes = dict(node.attributes)
        if attributes.pop("channels_last", 0):
            raise NotStatic
        opset = attributes.pop("opset", self.source.opsets[""])
        if form.op_type == "Softmax" and has_single_axis_softmax(opset) != has_single_axis_softmax(
            self.source.opsets[""]
        ):
            raise NotStatic
        operands, scales = [], []
        for place, index in enumerate(form.operands or range(2, len(node.inputs), 3)):
            # A grid for each output channel belongs to the second operand, the weights.
            axis = -2 if not place else 0 if form.op_type == "Conv" or attributes.get("transB") else -1
            scales.append(self.given(node, index + 1))
            grid = self.grid(node.inputs[index], scales[-1], self.given(node, index + 2, np.zeros(())), axis)
            operands.append(self.dequantize(node.inputs[index], grid))
        if form.bias and any(node.inputs[form.bias : form.bias + 1]):
            unit = attributes.get("alpha", 1) * scales[0].ravel() * scales[1].ravel()
            operands.append(self.given(node, form.bias) * unit)
        if not any(node.inputs[form.output_scale : form.output_scale + 1]):
            self.emit(form.op_type, operands, node.outputs[0], **attributes)
            return
        scale, zero = self.given(node, form.output_scale), self.given(node, form.output_scale + 1)
        self.quantize(self.emit(form.op_type, operands, **attributes), scale, zero, 1, node.outputs[0])

    def integer_product(self, node: Node) -> None:
        op_type = INTEGER_PRODUCTS[node.op_type]
        operands = []
        for index, axis in enumerate((-2, 0 if op_type == "Conv" else -1)):
            grid = self.grid(node.inputs[index], np.ones(()), self.given(node, index + 2, np.zeros(())), axis)
            operands.append(self.dequantize(node.inputs[index], grid))
        self.emit(op_type, operands, node.outputs[0], **node.attributes)

    def float_constants(self, node: Node) -> bool:
        """Converts the small integers that a node uses beside activations that have become floats."""
        constants = self.source.constants
        small = {
            name for name in node.needs if name in constants and constants[name].dtype.name in INTEGER_RANGES
        }
        if not small or not all(map(self.source.is_float, self.source.variables(node))):
            return False
        inputs = [constants[name] if name in small else name for name in node.inputs]
        self.emit(node.op_type, inputs, node.outputs[0], **node.attributes)
        return True


def has_single_axis_softmax(opset: int) -> bool:
    """From opset 13 on, Softmax no longer flattens the axes after its own."""
    return opset >= 13

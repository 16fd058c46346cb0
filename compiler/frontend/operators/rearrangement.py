"""Operators that only move values."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx

from accelc.compiler.frontend.builder import Builder
from accelc.compiler.frontend.folding import RESHAPES, invalid
from accelc.compiler.frontend.limits import Limit
from accelc.compiler.frontend.placement import arrange, settle
from accelc.compiler.frontend.registry import Call, converts
from accelc.compiler.frontend.source import make_model
from accelc.compiler.frontend.tail import RuntimeFailure, Session
from accelc.compiler.frontend.values import FILLED, Value
from accelc.golden.graph import Array, Concat, Shape

FREE = "nothing: the next layer, or the CPU at an output, reads the values where they are"
SELECTION = "Slice, or weights of 0 and 1 that fold into the next convolution"

TO_FLOAT = Limit("the result must be a float")
NOT_TRAINING = Limit("`training_mode` must be false")


@converts(*RESHAPES, becomes=FREE, delegated=("allowzero", "axes", "axis"), moves_only=True)
def reshape(call: Call) -> Value:
    x = call.value()
    if x.size != np.prod(call.shape):
        raise invalid(call.node, f"{list(x.shape)} cannot become {list(call.shape)}")
    return x.reshaped(call.shape)


@converts("Transpose", becomes=FREE, moves_only=True)
def transpose(call: Call, *, perm: Sequence[int] | None = None) -> Value:
    x = call.value()
    return x.transposed(perm or range(len(x.shape))[::-1])


@converts(
    "Cast",
    becomes="nothing",
    limits=(TO_FLOAT,),
    delegated=("to",),
    inert=("saturate", "round_mode"),
    moves_only=True,
)
def cast(call: Call) -> Value:
    TO_FLOAT.require(call.source.is_float(call.node.outputs[0]))
    return call.value()


@converts("Dropout", becomes="nothing", limits=(NOT_TRAINING,), inert=("ratio", "seed"))
def dropout(call: Call) -> Value:
    NOT_TRAINING.require(not call.optional(2))
    return call.value()


@converts("SpaceToDepth", becomes="a strided Conv that folds into the next convolution", moves_only=True)
def space_to_depth(call: Call, *, blocksize: int) -> Value:
    batch, _, height, width = call.shape
    x = call.value()
    split = x.reshaped((batch, x.shape[1], height, blocksize, width, blocksize))
    return split.transposed((0, 3, 5, 1, 2, 4)).reshaped(call.shape)


def run_on(call: Call, numbers: Array, omit: int | None = None) -> list[Array]:
    """What onnxruntime makes of these numbers in place of the node's first input."""
    node = onnx.NodeProto()
    node.CopyFrom(call.node.proto)
    constants = {}
    for index in range(1, len(node.input)):
        if index == omit:
            node.input[index] = ""
        elif node.input[index]:
            constants[node.input[index]] = call.constant(index)
    element = onnx.helper.np_dtype_to_tensor_dtype(numbers.dtype)
    inputs = {node.input[0]: onnx.helper.make_tensor_type_proto(element, numbers.shape)}
    opset = onnx.defs.get_schema(node.op_type, call.opset).since_version
    model = make_model([node], inputs, constants, node.output, {"": max(opset, 7)})
    try:
        return list(Session(model.SerializeToString()).run({node.input[0]: numbers}).values())
    except RuntimeFailure as error:
        raise invalid(call.node, str(error)) from error


@converts(
    "Slice",
    "Split",
    "Gather",
    "Tile",
    "Expand",
    becomes=SELECTION,
    delegated=("axes", "axis", "starts", "ends", "split", "num_outputs"),
    moves_only=True,
)
def pick(call: Call) -> list[Value]:
    x = call.value()
    return [x.picking(picks.astype(np.int32)) for picks in run_on(call, x.positions().astype(np.float64))]


@converts(
    "Pad", becomes="the padding of the next layer, or a copy", delegated=("mode", "pads"), moves_only=True
)
def pad(call: Call, *, value: float = 0) -> Value:
    x, given = settle(call.builder, call.value()), call.optional(2)
    # Counting from 1 leaves 0 for padding, which is also the default fill.
    (numbers,) = run_on(without_value(call), x.positions().astype(np.float64) - FILLED, omit=2)
    padded = x.picking(numbers.astype(np.int32) + FILLED)
    return replace(padded, fill=value if given is None else float(given.item()))


def without_value(call: Call) -> Call:
    proto = onnx.NodeProto()
    proto.CopyFrom(call.node.proto)
    for attribute in proto.attribute:
        if attribute.name == "value":
            attribute.f = 0
    return replace(call, node=type(call.node)(proto))


@converts("Concat", becomes="Concat", moves_only=True)
def concat(call: Call, *, axis: int) -> Value:
    sizes = [np.prod(call.source.shapes[name]) for name in call.node.inputs]
    return concatenate(call.builder, [call.value(index) for index in np.flatnonzero(sizes)], axis)


def concatenate(builder: Builder, parts: Sequence[Value], axis: int) -> Value:
    if len({part.tensor for part in parts}) == 1 and not any(
        part.is_whole or part.is_padded for part in parts
    ):
        return parts[0].picking(np.concatenate([part.positions() for part in parts], axis))
    parts = [settle(builder, part) for part in parts]
    if len(parts) == 1:
        return parts[0]
    if len({part.tensor.shape[1:] for part in parts}) > 1:
        parts = [Value(arrange(builder, part, Shape(part.size, 1, 1)), part.shape) for part in parts]
    tensors = [part.tensor for part in parts]
    shape = Shape(sum(tensor.shape.channels for tensor in tensors), *tensors[0].shape[1:])
    starts = np.cumsum([0] + [tensor.size for tensor in tensors]).tolist()
    positions = np.concatenate(
        [part.positions() + start for part, start in zip(parts, starts, strict=False)], axis
    )
    return settle(builder, Value(builder.add(Concat, tensors, shape), shape).picking(positions))

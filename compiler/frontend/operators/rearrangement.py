"""Operators that only move values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import onnx

from accelc.compiler.frontend.inference import invalid
from accelc.compiler.frontend.limits import Limit, Unsupported
from accelc.compiler.frontend.placement import FINITE_PADDING, settle, unfold
from accelc.compiler.frontend.registry import Call, converts
from accelc.compiler.frontend.respelling import RESHAPES
from accelc.compiler.frontend.source import make_model
from accelc.compiler.frontend.tail import RuntimeFailure, Session
from accelc.compiler.frontend.values import FILLED, Value
from accelc.golden.graph import Array

FREE = "nothing, if the next layer or the CPU can read the values where they are. Otherwise a [move](#moves)"
SELECTION = "Slice, weights of 0 and 1 that fold into a convolution, or a [move](#moves)"

TO_FLOAT = Limit("the result must be a float")
NOT_TRAINING = Limit("`training_mode` must be false")


@converts(*RESHAPES, becomes=FREE, delegated=("allowzero", "axes", "axis"), moves_only=True)
def reshape(call: Call) -> Value:
    return reshaped(call, call.value(), call.shape)


def reshaped(call: Call, x: Value, shape: Sequence[int]) -> Value:
    if x.size != np.prod(shape):
        raise invalid(call.node, f"{list(x.shape)} cannot become {list(shape)}")
    return x.reshaped(shape)


@converts("Transpose", becomes=FREE, moves_only=True)
def transpose(call: Call, *, perm: Sequence[int] | None = None) -> Value:
    x = call.value()
    if perm and sorted(perm) != list(range(len(x.shape))):
        raise invalid(call.node, f"{perm} is no order of {len(x.shape)} axes")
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


BLOCK_MODES = {"mode": ("DCR", "CRD")}


@converts(
    "SpaceToDepth",
    becomes="a strided Conv that folds into the next convolution",
    choices=BLOCK_MODES,
    moves_only=True,
)
def space_to_depth(call: Call, *, blocksize: int, mode: str = "DCR") -> Value:
    batch, _, height, width = call.shape
    x = call.value()
    split = reshaped(call, x, (batch, x.shape[1], height, blocksize, width, blocksize))
    return split.transposed((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)).reshaped(call.shape)


@converts(
    "DepthToSpace",
    becomes="nothing at an output, otherwise a Gather. On a large map, "
    "the columns take an Upsample, a Multiply by a mask and a Conv",
    choices=BLOCK_MODES,
    moves_only=True,
)
def depth_to_space(call: Call, *, blocksize: int, mode: str = "DCR") -> Value:
    x, channels = call.value(), call.shape[1]
    depth = (blocksize, blocksize, channels) if mode == "DCR" else (channels, blocksize, blocksize)
    split = reshaped(call, x, (x.shape[0], *depth, *x.shape[2:]))
    return split.transposed((0, 3, 4, 1, 5, 2) if mode == "DCR" else (0, 1, 4, 2, 5, 3)).reshaped(call.shape)


def run_on(
    call: Call, numbers: Array, overrides: Mapping[str, float], omit: int | None = None
) -> list[Array]:
    """What onnxruntime makes of these numbers in place of the node's first input."""
    node, constants = call.node, {}
    names = ["numbers"]
    for index, name in enumerate(node.inputs[1:], 1):
        names.append(f"input{index}" if name and index != omit else "")
        if names[-1]:
            constants[names[-1]] = call.constant(index)
    proto = onnx.helper.make_node(
        node.op_type, names, [f"output{index}" for index in range(len(node.outputs))]
    )
    proto.attribute.extend(entry for entry in node.proto.attribute if entry.name not in overrides)
    proto.attribute.extend(onnx.helper.make_attribute(*entry) for entry in overrides.items())
    element = onnx.helper.np_dtype_to_tensor_dtype(numbers.dtype)
    inputs = {"numbers": onnx.helper.make_tensor_type_proto(element, numbers.shape)}
    model = make_model([proto], inputs, constants, proto.output, {"": call.opset})
    try:
        return list(Session(model.SerializeToString()).run({"numbers": numbers}).values())
    except RuntimeFailure as error:
        raise Unsupported(str(error)) from error


@converts(
    "Slice",
    "Split",
    "Gather",
    "GatherElements",
    "GatherND",
    "Tile",
    "Expand",
    becomes=SELECTION,
    delegated=("axes", "axis", "batch_dims", "starts", "ends", "split", "num_outputs"),
    moves_only=True,
)
def pick(call: Call) -> list[Value]:
    x = call.value()
    x = unfold(call.builder, settle(call.builder, x) if x.is_padded else x)
    return [x.picking(picks) for picks in run_on(call, x.positions(), {})]


@converts(
    "Pad",
    becomes="the padding of the next layer, or a copy. A Gather for `edge`, `reflect` and `wrap`",
    limits=(FINITE_PADDING,),
    delegated=("mode", "pads"),
    moves_only=True,
)
def pad(call: Call, *, value: float = 0) -> Value:
    x, given = unfold(call.builder, settle(call.builder, call.value())), call.optional(2)
    # Counting from 1 leaves 0 for the padding. Old opsets pad only floats.
    zero_fill = {"value": 0.0} if value else {}
    (numbers,) = run_on(call, x.positions().astype(np.float64) - FILLED, zero_fill, omit=2)
    padded = x.picking(numbers.astype(np.int32) + FILLED)
    return replace(padded, fill=value if given is None else float(given.item()))

"""The types and shapes of one node's outputs. Where onnx and onnxruntime differ, they are onnxruntime's."""

import numpy as np
import onnx
from onnx.shape_inference import InferenceError, infer_node_outputs

from accelc.compiler.frontend.onnx_file import subgraphs
from accelc.compiler.frontend.source import Node, Source
from accelc.errors import InputError

# Before this opset, onnx's inference counted a last ceil_mode window that starts in the padding.
CORRECT_POOL_OPSET = 22
RESIZE_MODES_OPSET = 11
# Constants that decide shapes are short.
MAX_SHAPE_VALUES = 1024


def invalid(node: Node, cause: str) -> InputError:
    return InputError(f"{node} is not valid ({cause}): check --input-shape, or export the model again")


def has_modes(resize: Node, opset: int) -> bool:
    """Whether it has coordinate modes, and a region before its scales."""
    return resize.op_type == "Resize" and opset >= RESIZE_MODES_OPSET


def infer_types(source: Source, node: Node) -> dict[str, onnx.TypeProto]:
    """Also checks the node against its operator's schema. Empty where onnx cannot tell."""
    opset = source.opsets.get(node.domain, 0)
    if node.op_type in ("MaxPool", "AveragePool") and node.attributes.get("ceil_mode"):
        opset = max(opset, CORRECT_POOL_OPSET)
    if not onnx.defs.has(node.proto.op_type, opset, node.domain) or any(subgraphs(node.proto)):
        return {}
    if not all(name in source.types for name in node.needs):
        return {}
    known = {name: source.constants[name] for name in node.needs if name in source.constants}
    short = {k: onnx.numpy_helper.from_array(v) for k, v in known.items() if v.size <= MAX_SHAPE_VALUES}
    try:
        inferred = infer_node_outputs(
            onnx.defs.get_schema(node.proto.op_type, opset, node.domain),
            node.proto,
            {name: source.types[name] for name in node.needs} | {"": onnx.TypeProto()},
            short,
            opset_imports=[onnx.helper.make_opsetid(node.domain, opset)],
        )
    except (InferenceError, onnx.checker.ValidationError, ValueError, RuntimeError) as error:
        raise invalid(node, " ".join(str(error).split())) from error
    if node.op_type in ("Resize", "Upsample", "ConvTranspose") and node.inputs[0] in source.shapes:
        correct_sizes(source, node, inferred[node.outputs[0]].tensor_type.shape)
    return {name: declared for name, declared in inferred.items() if name}


def correct_sizes(source: Source, node: Node, shape: onnx.TensorShapeProto) -> None:
    sizes = source.shapes[node.inputs[0]]
    if node.op_type == "ConvTranspose":
        # onnx stops at an output_shape that is smaller than the input.
        for size in node.attributes.get("output_shape", [])[max(0, len(shape.dim) - 2) :]:
            shape.dim.add(dim_value=size)
        return
    place = 2 if has_modes(node, source.opsets[""]) else 1
    scales = node.attributes.get("scales", source.constants.get("".join(node.inputs[place : place + 1]), ()))
    axes = node.attributes.get("axes", range(len(sizes)))
    if len(shape.dim) == len(sizes):
        for axis, scale in zip(axes, np.ravel(scales), strict=False):
            # onnx multiplies in float64, where 3 * float32(10 / 3) is less than 10.
            length = np.float32(sizes[axis]) * np.float32(scale)
            if not 0 <= length < np.iinfo(np.int64).max:
                raise invalid(node, f"it has the scale {scale}")
            shape.dim[axis].dim_value = int(length)

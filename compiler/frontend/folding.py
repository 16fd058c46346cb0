"""Infers the shape of every value, and computes those that do not depend on an input."""

import math
from collections.abc import Iterable

import numpy as np
import onnx

from accelc.compiler.frontend.dequantization import Dequantizer
from accelc.compiler.frontend.inference import MAX_SHAPE_VALUES, infer_types, invalid
from accelc.compiler.frontend.limits import MAX_CONSTANT_BYTES, check_size
from accelc.compiler.frontend.masks import SoftmaxRespeller
from accelc.compiler.frontend.onnx_file import InputShapes, input_types, opsets_of
from accelc.compiler.frontend.respelling import RESHAPES, Respeller
from accelc.compiler.frontend.source import Node, Source
from accelc.compiler.frontend.tail import RuntimeFailure, Session
from accelc.compiler.frontend.traversal import postorder
from accelc.errors import InputError
from accelc.golden.graph import Array


def fold_constants(model: onnx.ModelProto, input_shapes: InputShapes) -> Source:
    inputs = input_types(model.graph, input_shapes)
    outputs = tuple(dict.fromkeys(value.name for value in model.graph.output))
    folder = Folder(Source(opsets_of(model), tuple(inputs), outputs))
    for name, declared in inputs.items():
        folder.declare(name, declared)
    folder.add_graph(model.graph)
    source = folder.source
    folder.require_defined(outputs, "the model's output")
    source.nodes = needed_nodes(source.nodes, outputs)
    readers = {name: node for node in source.nodes for name in node.needs if name in source.constants}
    for name, node in readers.items():
        if source.is_float(name) and np.isnan(source.constants[name]).any():
            raise InputError(f"{name!r}, read by {node}, holds NaN: export the model from a sound checkpoint")
    return source


def needed_nodes(nodes: Iterable[Node], outputs: Iterable[str]) -> list[Node]:
    """In running order, whatever order the file has."""
    producers: dict[str, Node] = {}
    for node in nodes:
        for name in filter(None, node.outputs):
            if producers.setdefault(name, node) is not node:
                raise InputError(f"two nodes make the value {name!r}: export the model again")

    def makers(names: Iterable[str]) -> list[Node]:
        return [producers[name] for name in names if name in producers]

    return postorder(makers(outputs), lambda node: makers(node.needs))


def decode(tensor: onnx.TensorProto) -> Array:
    try:
        return onnx.numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"the constant {tensor.name!r} is damaged ({error}): export the model again"
        ) from error


class Folder:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.computed_bytes = 0
        self.rewriters = [
            kind(source, self.add, self.define) for kind in (Dequantizer, Respeller, SoftmaxRespeller)
        ]

    def declare(self, name: str, declared: onnx.TypeProto) -> None:
        self.source.types[name] = declared
        tensor = declared.tensor_type
        if tensor.HasField("shape") and all(dim.HasField("dim_value") for dim in tensor.shape.dim):
            self.source.shapes[name] = tuple(dim.dim_value for dim in tensor.shape.dim)

    def define(self, name: str, array: Array) -> None:
        element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        self.declare(name, onnx.helper.make_tensor_type_proto(element, array.shape))
        self.source.constants[name] = array

    def require_defined(self, names: Iterable[str], reader: object) -> None:
        for name in names:
            if name not in self.source.types and name not in self.source.producers:
                raise InputError(
                    f"{reader} needs {name!r}, which nothing before it makes: export the model again"
                )

    def add_graph(self, graph: onnx.GraphProto) -> None:
        if graph.sparse_initializer:
            raise InputError("the model has sparse initializers: export it with dense weights")
        for tensor in graph.initializer:
            self.define(tensor.name, decode(tensor))
        for node in needed_nodes(map(Node, graph.node), [value.name for value in graph.output]):
            self.add(node)

    def add(self, node: Node) -> None:
        source = self.source
        self.require_defined(node.needs, node)
        if node.op_type == "Constant" and isinstance(node.attributes.get("value"), onnx.TensorProto):
            self.define(node.outputs[0], decode(node.attributes["value"]))
            return
        if node.op_type == "CastLike" and (element := source.element_type(node.inputs[-1])):
            cast = onnx.helper.make_node("Cast", node.inputs[:1], node.outputs, node.proto.name, to=element)
            cast.attribute.extend(node.proto.attribute)
            node = Node(cast)
        if any(rewriter.rewrite(node) for rewriter in self.rewriters):
            return
        for name, declared in (infer_types(source, node) or self.runtime_types(node)).items():
            self.declare(name, declared)
            shape = source.shapes.get(name, ())
            if min(shape, default=0) < 0:
                raise invalid(node, f"its output would have shape {list(shape)}")
            check_size(f"the output of {node}", shape)
        if node.op_type == "If" and node.inputs[0] in source.constants:
            self.add_branch(node)
        elif (results := self.evaluate(node)) is not None:
            for name, array in results.items():
                self.define(name, array)
        else:
            source.nodes.append(node)
            source.producers.update(dict.fromkeys(filter(None, node.outputs), node))

    def runtime_types(self, node: Node) -> dict[str, onnx.TypeProto]:
        """onnxruntime knows operators that onnx does not, and layers that follow them need their shapes."""
        source = self.source
        variables = source.variables(node)
        if not variables or not all(name in source.shapes for name in variables):
            return {}
        alone = source.extract([node], variables, list(filter(None, node.outputs)))
        try:
            return Session(alone.SerializeToString()).float_output_types()
        except RuntimeFailure:
            return {}

    def add_branch(self, node: Node) -> None:
        taken = "then_branch" if self.source.constants[node.inputs[0]].all() else "else_branch"
        branch = node.attributes[taken]
        self.add_graph(branch)
        for inner, outer in zip(branch.output, node.outputs, strict=False):
            self.add(Node(onnx.helper.make_node("Identity", [inner.name], [outer])))

    def spend_on(self, names: Iterable[str]) -> None:
        for name in names:
            element = onnx.helper.tensor_dtype_to_np_dtype(self.source.element_type(name))
            self.computed_bytes += element.itemsize * math.prod(self.source.shapes.get(name, ()))
        if self.computed_bytes > MAX_CONSTANT_BYTES:
            raise InputError(
                f"the model computes more than the limit of {MAX_CONSTANT_BYTES >> 20} MiB of constants: "
                "use a smaller one"
            )

    def evaluate(self, node: Node) -> dict[str, Array] | None:
        """The node's outputs, if they are constants."""
        source = self.source
        outputs = list(filter(None, node.outputs))
        if node.op_type in ("Shape", "Size") and node.inputs[0] in source.shapes:
            sizes = np.array(source.shapes[node.inputs[0]], np.int64)
            part = slice(node.attributes.get("start"), node.attributes.get("end"))
            return {outputs[0]: sizes[part] if node.op_type == "Shape" else np.array(sizes.prod())}
        if source.variables(node) or node.op_type.startswith(("Random", "Bernoulli", "Multinomial")):
            return None
        # An output of unknown size could be past the limits, and a loop might not end.
        if not all(name in source.shapes for name in outputs) and node.op_type != "NonZero":
            return None
        try:
            if node.op_type in RESHAPES:
                return {outputs[0]: source.constants[node.inputs[0]].reshape(source.shapes[outputs[0]])}
            self.spend_on(outputs)
            # Large operands are fed, which copies nothing. onnxruntime takes only NumPy's own types that way.
            arrays = {name: source.constants[name] for name in node.needs}
            fed = {k: v for k, v in arrays.items() if v.size > MAX_SHAPE_VALUES and v.dtype.isbuiltin == 1}
            return Session(source.extract([node], fed, outputs).SerializeToString()).run(fed)
        except (RuntimeFailure, ValueError) as error:
            raise invalid(node, str(error)) from error

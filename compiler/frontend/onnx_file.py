"""Reads an ONNX file, and fixes the shapes of its inputs."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from accelc.compiler.frontend.limits import FIRST_OPSET, MAX_FILE_BYTES, MAX_NODES, check_size
from accelc.compiler.frontend.model import Dimensions
from accelc.compiler.frontend.wire import count_nodes
from accelc.errors import InputError

InputShapes = Mapping[str | None, Dimensions]
"""By input name. None stands for the model's only input."""

TOO_LARGE = f"is larger than the limit of {MAX_FILE_BYTES >> 20} MiB: use a smaller model"
TOO_MANY_NODES = f"the model has more than the limit of {MAX_NODES:,} nodes: use a smaller one"
NOT_ONNX = "the file is not an ONNX model, or is truncated: export the model again"


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def all_nodes(graph: onnx.GraphProto | onnx.FunctionProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for subgraph in subgraphs(node):
            yield from all_nodes(subgraph)


def all_tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    sparse = list(graph.sparse_initializer)
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield attribute.t
            yield from attribute.tensors
            if attribute.HasField("sparse_tensor"):
                sparse.append(attribute.sparse_tensor)
            sparse += attribute.sparse_tensors
        for subgraph in subgraphs(node):
            yield from all_tensors(subgraph)
    for tensor in sparse:
        yield from (tensor.values, tensor.indices)


def opsets_of(model: onnx.ModelProto) -> dict[str, int]:
    return {"" if entry.domain == "ai.onnx" else entry.domain: entry.version for entry in model.opset_import}


def read_model(path: Path) -> onnx.ModelProto:
    """The model with its functions inlined and its external data in place."""
    model = onnx.ModelProto()
    try:
        if path.exists() and not path.is_file():
            raise InputError("it is not a file: give the path of an ONNX model")
        size = path.stat().st_size
        if size > MAX_FILE_BYTES:
            raise InputError(f"the file {TOO_LARGE}")
        if size == 0:
            raise InputError("the file is empty: export the model again")
        content = path.read_bytes()
        # Parsed nodes take a hundred times their bytes in the file, so they are counted first.
        if count_nodes(content, MAX_NODES + 1) > MAX_NODES:
            raise InputError(TOO_MANY_NODES)
        model.ParseFromString(content)
        del content
    except OSError as error:
        raise InputError(f"cannot read the file ({error.strerror}): check the path") from error
    except DecodeError as error:
        raise InputError(NOT_ONNX) from error
    opset = opsets_of(model).get("")
    if opset is None or not model.graph.output:
        raise InputError(NOT_ONNX)
    if not FIRST_OPSET <= opset <= onnx.defs.onnx_opset_version():
        raise InputError(
            f"the model has opset {opset}: export it with one from {FIRST_OPSET} "
            f"to {onnx.defs.onnx_opset_version()}"
        )
    check_node_count(model)
    check_names(model)
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    load_external_data(model, path.parent.resolve(), MAX_FILE_BYTES - size)
    return model


def check_names(model: onnx.ModelProto) -> None:
    """protobuf returns bytes for a string that is not UTF-8."""
    graph = model.graph
    texts = [value.name for value in (*graph.input, *graph.output, *graph.initializer)]
    texts += [text for entry in model.metadata_props for text in (entry.key, entry.value)]
    texts += [entry.domain for entry in model.opset_import]
    for node in (node for body in (graph, *model.functions) for node in all_nodes(body)):
        texts += [node.name, node.op_type, node.domain, *node.input, *node.output]
        texts += [attribute.name for attribute in node.attribute]
    if damaged := [text for text in texts if isinstance(text, bytes)]:
        raise InputError(f"the name {damaged[0][:80]!r} is not UTF-8: export the model again")


def check_node_count(model: onnx.ModelProto) -> None:
    """Counts a function's nodes at each call, and stops at the limit, before inlining can multiply them."""
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    pending: list[onnx.GraphProto | onnx.FunctionProto] = [model.graph]
    count = 0
    while pending:
        for node in all_nodes(pending.pop()):
            count += 1
            if count > MAX_NODES:
                raise InputError(TOO_MANY_NODES)
            if function := functions.get((node.domain, node.op_type, node.overload)):
                pending.append(function)


def load_external_data(model: onnx.ModelProto, folder: Path, budget: int) -> None:
    pieces = []
    for tensor in all_tensors(model.graph):
        check_size(f"the constant {tensor.name!r}", tensor.dims)
        if uses_external_data(tensor):
            file, offset, length = locate(tensor, folder)
            budget -= length
            if budget < 0:
                raise InputError(f"the model with its external data {TOO_LARGE}")
            pieces.append((tensor, file, offset, length))
    for tensor, file, offset, length in pieces:
        with file.open("rb") as stream:
            stream.seek(offset)
            tensor.raw_data = stream.read(length)
        tensor.data_location = onnx.TensorProto.DEFAULT
        del tensor.external_data[:]


def locate(tensor: onnx.TensorProto, folder: Path) -> tuple[Path, int, int]:
    """The file, offset and length of a tensor's external data."""
    try:
        info = ExternalDataInfo(tensor)
        file = (folder / info.location).resolve()
        if not file.is_relative_to(folder):
            raise InputError(
                f"the external data {info.location!r} is outside the model's folder: "
                "save the model and its data in one folder"
            )
        status = file.stat() if file.is_file() else None
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"cannot read the external data of {tensor.name!r}: {error}") from error
    if status is None:
        raise InputError(f"the external data {info.location!r} is missing: copy it next to the model")
    offset = info.offset or 0
    length = status.st_size - offset if info.length is None else info.length
    if min(offset, length) < 0 or offset + length > status.st_size:
        raise InputError(f"the external data {info.location!r} is truncated: copy it again")
    return file, offset, length


def input_types(graph: onnx.GraphProto, given: InputShapes) -> dict[str, onnx.TypeProto]:
    """The inputs that are not weights, each with a fixed shape."""
    weights = {tensor.name for tensor in graph.initializer}
    inputs = {value.name: value.type for value in graph.input if value.name not in weights}
    names = ", ".join(map(repr, inputs))
    if not inputs:
        raise InputError("the model has no input: export it again")
    if None in given and len(inputs) > 1:
        raise InputError(f"the model has several inputs ({names}): give --input-shape NAME=1,3,H,W")
    if unknown := [name for name in given if name is not None and name not in inputs]:
        raise InputError(f"--input-shape names {unknown[0]!r}, which is not an input: use one of {names}")
    return {
        name: onnx.helper.make_tensor_type_proto(
            declared.tensor_type.elem_type, fixed_shape(name, declared, given.get(name, given.get(None)))
        )
        for name, declared in inputs.items()
    }


def fixed_shape(name: str, declared: onnx.TypeProto, given: Dimensions | None) -> Dimensions:
    if not declared.tensor_type.elem_type:
        raise InputError(f"the input {name!r} is not a tensor: export the model with tensors as inputs")
    has_rank = declared.tensor_type.HasField("shape")
    sizes = [dim.dim_value if dim.dim_value > 0 else None for dim in declared.tensor_type.shape.dim]
    shown = ",".join(str(size or "?") for size in sizes) if has_rank else "?"
    if given is None:
        is_empty = any(
            dim.HasField("dim_value") and not dim.dim_value for dim in declared.tensor_type.shape.dim
        )
        if not has_rank or is_empty or None in sizes[1:]:
            raise InputError(
                f"the input {name!r} has the open shape [{shown}]: "
                f"give its sizes, as in --input-shape {name}=1,3,224,224"
            )
        given = tuple(size or 1 for size in sizes)
    agrees = len(given) == len(sizes) and all(a in (None, b) for a, b in zip(sizes, given, strict=True))
    if (has_rank and not agrees) or any(size < 1 for size in given):
        raise InputError(
            f"--input-shape {','.join(map(str, given))} does not fit the input {name!r}, which is [{shown}]: "
            "give a positive size for each ?, and export the model again to change the others"
        )
    check_size(f"the input {name!r}", given)
    return tuple(given)

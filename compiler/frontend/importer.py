"""From an ONNX file to a float graph, with a tail for the CPU where one is needed."""

import math
from collections.abc import Iterable
from pathlib import Path

from accelc.compiler.frontend.folding import fold_constants
from accelc.compiler.frontend.limits import Unsupported
from accelc.compiler.frontend.lowering import Lowering
from accelc.compiler.frontend.model import ImportedModel, OutputPort
from accelc.compiler.frontend.onnx_file import InputShapes, read_model
from accelc.compiler.frontend.passes.editing import live_ops
from accelc.compiler.frontend.placement import settle
from accelc.compiler.frontend.source import Node, Source
from accelc.errors import InputError
from accelc.golden.graph import Graph


def import_onnx(path: Path | str, input_shapes: InputShapes | None = None) -> ImportedModel:
    try:
        model = read_model(Path(path))
        metadata = {entry.key: entry.value for entry in model.metadata_props}
        source = fold_constants(model, input_shapes or {})
        del model
        return lower(source, metadata)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def multiply_accumulates(source: Source, nodes: Iterable[Node]) -> int:
    total = 0
    for node in nodes:
        if node.op_type not in ("Conv", "ConvTranspose", "Gemm", "MatMul"):
            continue
        if not all(name in source.shapes for name in (*node.inputs[:2], node.outputs[0])):
            continue
        first, second, result = (source.shapes[name] for name in (*node.inputs[:2], node.outputs[0]))
        if node.op_type.startswith("Conv"):
            total += math.prod(result if node.op_type == "Conv" else first) * math.prod(second[1:])
        else:
            total += math.prod(result) * first[0 if node.attributes.get("transA") else -1]
    return total


def lower(source: Source, metadata: dict[str, str]) -> ImportedModel:
    lowering = Lowering(source)
    for node in lowering.ancestors(lowering.makers(source.outputs)):
        lowering.convert(node)
    for node, reason in lowering.refusals.items():
        raise InputError(f"{node} cannot run on the accelerator: {reason}. Replace it and export again")
    ports = []
    for name in source.outputs:
        try:
            value = settle(lowering.builder, lowering.values[name])
        except Unsupported as refusal:
            raise InputError(f"the output {name!r} cannot be made: {refusal}") from refusal
        ports.append(OutputPort(name, value.shape, value.tensor.name, value.steps))
    outputs = tuple(dict.fromkeys(port.tensor for port in ports))
    inputs = {port.tensor: port.image_shape for port in lowering.inputs}
    return ImportedModel(
        Graph(inputs, live_ops(lowering.builder.ops, outputs), outputs),
        lowering.inputs,
        tuple(ports),
        gop=2e-9 * multiply_accumulates(source, source.nodes),
        metadata=metadata,
        output_names=source.outputs,
    )

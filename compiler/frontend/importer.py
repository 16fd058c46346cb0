"""From an ONNX file to a float graph, with a tail for the CPU where one is needed."""

from pathlib import Path

from accelc.compiler.frontend.folding import fold_constants
from accelc.compiler.frontend.lowering import Lowering
from accelc.compiler.frontend.model import ImportedModel, OutputPort
from accelc.compiler.frontend.onnx_file import InputShapes, read_model
from accelc.compiler.frontend.partition import multiply_accumulates, partition
from accelc.compiler.frontend.passes.editing import live_ops
from accelc.compiler.frontend.source import Source
from accelc.errors import InputError
from accelc.golden.graph import Graph


def import_onnx(path: Path | str, input_shapes: InputShapes | None = None) -> ImportedModel:
    try:
        return lower(*read_source(Path(path), input_shapes or {}))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def read_source(path: Path, input_shapes: InputShapes) -> tuple[Source, dict[str, str]]:
    model = read_model(path)
    return fold_constants(model, input_shapes), {entry.key: entry.value for entry in model.metadata_props}


def lower(source: Source, metadata: dict[str, str]) -> ImportedModel:
    lowering = Lowering(source)
    for node in lowering.ancestors(lowering.makers(source.outputs)):
        lowering.convert(node)
    parts = partition(lowering)
    values = {name: lowering.values[name] for name in parts.ports}
    ports = tuple(
        OutputPort(name, value.shape, value.tensor.name, value.steps) for name, value in values.items()
    )
    outputs = tuple(dict.fromkeys(port.tensor for port in ports))
    inputs = {port.tensor: port.image_shape for port in lowering.inputs}
    return ImportedModel(
        Graph(inputs, live_ops(lowering.builder.ops, outputs), outputs),
        lowering.inputs,
        ports,
        gop=2 * multiply_accumulates(source, source.nodes) / 1e9,
        host_ops=parts.host_ops,
        metadata=metadata,
        output_names=source.outputs,
        tail=parts.tail,
        host_reasons=parts.host_reasons,
    )

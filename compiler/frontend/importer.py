"""From an ONNX file to a float graph for each accelerator program, and ONNX models for the CPU's share."""

from pathlib import Path

from accelc.compiler.frontend.folding import fold_constants
from accelc.compiler.frontend.host import check_cut, host_model, reasons
from accelc.compiler.frontend.model import ImportedModel, OutputPort
from accelc.compiler.frontend.onnx_file import InputShapes, read_model
from accelc.compiler.frontend.partition import Cut, partition
from accelc.compiler.frontend.passes.editing import live_ops
from accelc.compiler.frontend.roles import multiply_accumulates
from accelc.compiler.frontend.source import Node, Source
from accelc.errors import InputError
from accelc.golden.graph import Graph


def import_programs(path: Path | str, input_shapes: InputShapes | None = None) -> tuple[ImportedModel, ...]:
    """In running order."""
    try:
        return lower(*read_source(Path(path), input_shapes or {}))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def import_onnx(path: Path | str, input_shapes: InputShapes | None = None) -> ImportedModel:
    """For callers that work on a single graph."""
    first, *later = import_programs(path, input_shapes)
    if later:
        raise InputError(
            f"{path} needs {1 + len(later)} accelerator programs ({later[0].host_reasons[0]}), and this "
            "works on one: replace that node and export the model again"
        )
    return first


def read_source(path: Path, input_shapes: InputShapes) -> tuple[Source, dict[str, str]]:
    model = read_model(path)
    return fold_constants(model, input_shapes), {entry.key: entry.value for entry in model.metadata_props}


def lower(source: Source, metadata: dict[str, str]) -> tuple[ImportedModel, ...]:
    cuts, refusals = partition(source)
    rest = cuts[-1].rest
    is_finished = set(rest.inputs).issuperset(source.outputs) and not rest.nodes
    tail = None if is_finished else host_model(rest, rest.nodes, source.outputs)
    gop = 2 * multiply_accumulates(source, source.nodes) / 1e9
    programs = tuple(_program(cut, tail, cut is cuts[-1], refusals, gop, metadata) for cut in cuts)
    check_cut(source, cuts[-1], refusals)
    return programs


def _program(
    cut: Cut,
    tail: bytes | None,
    is_last: bool,
    refusals: dict[Node, str],
    gop: float,
    metadata: dict[str, str],
) -> ImportedModel:
    lowering, source = cut.lowering, cut.lowering.source
    values = {name: lowering.values[name] for name in cut.ports}
    ports = tuple(
        OutputPort(name, value.shape, value.tensor.name, value.steps) for name, value in values.items()
    )
    outputs = tuple(dict.fromkeys(port.tensor for port in ports))
    ops = live_ops(lowering.builder.ops, outputs)
    read = {name for op in ops for name in op.sources}.union(outputs)
    handed = {name: port for name, port in lowering.handed.items() if port.tensor in read}
    inputs = (*lowering.inputs, *handed.values())
    from_head = [name for name in dict.fromkeys([*handed, *cut.rest.inputs]) if name in source.producers]
    from_head = [name for name in from_head if name not in values]
    tail_nodes = cut.rest.nodes if is_last else []
    on_cpu = [*cut.head, *tail_nodes]
    return ImportedModel(
        Graph({port.tensor: port.image_shape for port in inputs}, ops, outputs),
        inputs,
        ports,
        gop=gop,
        host_ops=tuple(dict.fromkeys(node.proto.op_type for node in on_cpu)),
        metadata=metadata,
        output_names=source.outputs if is_last else cut.rest.inputs,
        tail=tail if is_last else None,
        host_reasons=reasons(cut, tail_nodes, refusals),
        head=host_model(source, cut.head, from_head) if cut.head else None,
        handed=frozenset(handed),
        host_nodes=tuple((str(node), refusals.get(node)) for node in on_cpu),
    )

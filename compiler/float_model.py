"""An ONNX file in onnxruntime: the reference for accuracy."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import onnx

from accelc.compiler.frontend.dequantization import QUANTIZED_OPERATORS
from accelc.compiler.frontend.folding import fold_constants
from accelc.compiler.frontend.importer import read_source
from accelc.compiler.frontend.model import InputPort
from accelc.compiler.frontend.onnx_file import InputShapes, input_types, read_model
from accelc.compiler.frontend.roles import reads_channels_last
from accelc.compiler.frontend.tail import Session
from accelc.errors import InputError
from accelc.golden.graph import Array

BYTE_RANGES: dict[int, tuple[float, float]] = {
    onnx.TensorProto.UINT8: (0, 255),
    onnx.TensorProto.INT8: (-128, 127),
}


class FloatModel:
    """Needs no support for the model's operators from the accelerator."""

    def __init__(self, path: Path, input_shapes: InputShapes) -> None:
        try:
            model = read_model(path)
            types = input_types(model.graph, input_shapes)
            self._serialized = _unrounded(model, input_shapes).SerializeToString()
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        self.metadata = {entry.key: entry.value for entry in model.metadata_props}
        elements = {name: kind.tensor_type.elem_type for name, kind in types.items()}
        self.byte_ranges = {name: BYTE_RANGES[kind] for name, kind in elements.items() if kind in BYTE_RANGES}
        self._path, self._input_shapes = path, input_shapes

    @cached_property
    def ports(self) -> tuple[InputPort, ...]:
        """Laid out as a build of the same file lays them out."""
        try:
            source, _ = read_source(self._path, self._input_shapes)
        except InputError as error:
            raise InputError(f"{self._path}: {error}") from error
        return tuple(
            InputPort(name, source.shapes[name], name, reads_channels_last(source, name))
            for name in source.inputs
        )

    @cached_property
    def _session(self) -> Session:
        return Session(self._serialized)

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        return self._session.run(inputs)


def _unrounded(model: onnx.ModelProto, input_shapes: InputShapes) -> onnx.ModelProto:
    """A quantized file stands for a float model. Any other runs as it is, independent of the importer."""
    quantized = {name.rpartition(".")[2] for name in QUANTIZED_OPERATORS}
    if not any(node.op_type in quantized for node in model.graph.node):
        return model
    source = fold_constants(model, input_shapes)
    return source.extract(source.nodes, source.inputs, source.outputs)

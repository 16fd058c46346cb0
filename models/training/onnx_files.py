"""A detector as an ONNX file that needs no options to compile, and that training can go on from."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from accelc.compiler.frontend.importer import import_onnx
from accelc.compiler.frontend.model import ImportedModel
from accelc.compiler.frontend.onnx_file import read_model
from accelc.compiler.frontend.passes import PASSES
from accelc.errors import InputError
from accelc.models.reparameterization import folded
from accelc.models.torch_export import to_onnx
from accelc.models.training.checkpoint import KEY, describe, described, load_checkpoint
from accelc.models.training.detector import Detector


def detector_to_onnx(detector: Detector, size: tuple[int, int] | None = None) -> onnx.ModelProto:
    """Parallel branches are folded. Every other weight keeps its value and its name."""
    detector = replace(detector, module=folded(detector.module))
    module = detector.module.eval().to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    model = to_onnx(module, detector.network, size or (detector.size, detector.size), optimize=False)
    helper.set_model_props(model, detector.metadata | {KEY: json.dumps(describe(detector))})
    return model


def store_as_float16(model: onnx.ModelProto) -> None:
    """Halves the file. Arithmetic stays in float32, and so do BatchNorm's statistics, which can be tiny."""
    kernels = {node.input[1] for node in model.graph.node if node.op_type == "Conv"}
    halved = set()
    for tensor in model.graph.initializer:
        values = numpy_helper.to_array(tensor)
        if tensor.name in kernels and np.abs(values).max() <= np.finfo(np.float16).max:
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), tensor.name))
            halved.add(tensor.name)
    for node in model.graph.node:
        node.input[:] = [f"{name}.float" if name in halved else name for name in node.input]
    for name in sorted(halved):
        model.graph.node.insert(
            0, helper.make_node("Cast", [name], [f"{name}.float"], to=onnx.TensorProto.FLOAT)
        )
    del model.graph.value_info[:]


def compiled_graph(model: onnx.ModelProto) -> ImportedModel:
    """As the compiler schedules and quantizes it."""
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := Path(folder, "model.onnx"))
        imported = import_onnx(path)
    for _, rewrite in PASSES:
        imported = rewrite(imported)
    return imported


def _from_onnx(path: Path) -> Detector:
    try:
        model = read_model(path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    try:
        detector = described(
            json.loads({entry.key: entry.value for entry in model.metadata_props}[KEY]), path
        )
        training_only = getattr(detector.module, "TRAINING_ONLY", ())
        for name, tensor in detector.module.state_dict().items():
            # Whole numbers that no output depends on, such as a count of batches, are not exported.
            if name in stored or (tensor.is_floating_point() and not name.startswith(training_only)):
                tensor.copy_(torch.tensor(numpy_helper.to_array(stored[name])))
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is not as `accelc export CHECKPOINT` wrote it, so it cannot be trained"
        ) from error
    return detector


def load_detector(path: Path) -> Detector:
    return _from_onnx(path) if path.suffix.lower() == ".onnx" else load_checkpoint(path).detector

"""Trained models that other people exported."""

import numpy as np
import onnx
import pytest
from frontend_checks import assert_close, prepare, run_float
from onnx_models import run_onnxruntime

# The largest input value, for each file.
MODELS = {
    "deeplabv3_mnv2_257_nhwc": 1,
    "fastestdet_352": 1,
    "mlperf_resnet8_cifar10": 255,
    "mnist_cntk": 255,
    "ppocr_cls_mobilenetv3": 1,
    "retinaface_qdq_int8": 300,
    "ultraface_rfb_320": 1,
    "yolox_nano_416": 255,
}
ACCELERATED = {"Conv", "Gemm", "MatMul", "MaxPool", "AveragePool", "GlobalAveragePool", "Resize", "Upsample"}


def with_clips(model):
    """The float model that a file of int8 QDQ pairs with zero points of 0 stands for."""
    nodes = model.graph.node
    constants = {
        n.output[0]: onnx.numpy_helper.to_array(n.attribute[0].t) for n in nodes if n.op_type == "Constant"
    }
    constants |= {tensor.name: None for tensor in model.graph.initializer}
    quantized = {
        n.output[0]: n for n in nodes if n.op_type == "QuantizeLinear" and n.input[0] not in constants
    }
    for node in nodes:
        if node.op_type == "DequantizeLinear" and node.input[0] in quantized:
            (result,), scale = node.output, constants[node.input[1]]
            bounds = {f"{result}.{bound}": np.float32(bound * scale) for bound in (-128, 127)}
            model.graph.initializer.extend(
                onnx.numpy_helper.from_array(np.array(v), k) for k, v in bounds.items()
            )
            node.CopyFrom(
                onnx.helper.make_node("Clip", [quantized[node.input[0]].input[0], *bounds], [result])
            )
    return model


@pytest.mark.parametrize("name", MODELS)
def test_the_model_runs_whole_and_equals_onnxruntime(shared, name):
    path = shared / "models" / f"{name}.onnx"
    model = prepare(path, {None: (1, 3, 48, 192)} if name.startswith("ppocr") else {})
    assert not ACCELERATED & set(model.host_ops)
    (port,) = model.inputs
    feeds = {port.name: np.random.default_rng(0).uniform(0, MODELS[name], port.shape).astype("f")}
    assert_close(run_float(model, feeds), run_onnxruntime(with_clips(onnx.load(path)), feeds))

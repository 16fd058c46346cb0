import numpy as np
import onnx
import pytest
from frontend_checks import assert_close, kinds, prepare, random_feeds, run_float
from onnx_models import Net, run_onnxruntime, squeeze_excite
from onnxruntime import quantization


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


def float_model(path):
    net = Net(seed=3, opset=17)
    x = net.op("Relu", net.conv(net.input(1, 3, 12, 12), 8, 3))
    x = net.op("Pad", net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]), [0, 0, 1, 1, 0, 0, 0, 0])
    x = net.op("Add", x, net.op("LeakyRelu", net.conv(x, 8, 3, 8), alpha=0.1))
    x = net.op("Mul", x, net.op("Sigmoid", net.conv(net.op("GlobalAveragePool", x), 8)))
    x = net.op("AveragePool", net.op("Concat", x, net.conv(x, 4), axis=1), kernel_shape=[3, 3])
    logits = net.op("MatMul", net.dense(x, 16), net.weights(10, 16).T)
    return net.save(path, logits, net.op("Softmax", logits))


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_files_from_onnxruntimes_quantizer(tmp_path, form, per_channel):
    original, path = float_model(tmp_path / "float.onnx"), tmp_path / "quantized.onnx"
    feeds = random_feeds(prepare(original))
    options = {"per_channel": per_channel, "weight_type": quantization.QuantType.QUInt8}
    if form == "dynamic":
        quantization.quantize_dynamic(original, path, **options)
    else:
        layout, unsigned = quantization.QuantFormat[form], quantization.QuantType.QUInt8
        quantization.quantize_static(
            original, path, Samples([feeds]), layout, activation_type=unsigned, **options
        )
    model = prepare(path)
    assert "Softmax" in model.host_ops and set(model.host_ops) <= {"Softmax", "Clip"}
    # onnxruntime also rounds each activation to 8 bits.
    assert_close(run_float(model, feeds), run_onnxruntime(path, feeds), 0.03)


@pytest.mark.parametrize("opset", [10, 13])
def test_a_quantizer_is_a_clip_to_its_range_and_does_not_round(tmp_path, opset):
    net = Net(opset=opset)
    weights = net.rng.integers(-127, 128, (4, 3, 1, 1), np.int8)

    def through(x, scale, zero):
        return net.op("DequantizeLinear", net.op("QuantizeLinear", x, scale, zero), scale, zero)

    x = through(net.input(1, 3, 5, 5), 1 / 256, np.int8(0))
    x = net.op("Conv", x, net.op("DequantizeLinear", weights, 1 / 64, np.int8(0)))
    model = prepare(net.save(tmp_path / "model.onnx", through(x, 1 / 512, np.uint8(0))))
    feeds = random_feeds(model)
    sums = np.einsum("oi,niyx->noyx", weights[:, :, 0, 0] / 64, feeds["input"].clip(-0.5, 127 / 256))
    assert_close(run_float(model, feeds), {model.output_names[0]: sums.clip(0, 255 / 512)}, 1e-6)
    assert kinds(model) == {"Conv": 1}


def test_an_integer_input_and_a_scale_for_each_channel(tmp_path):
    net = Net()
    x = net.input(1, 3, 5, 5, element=onnx.TensorProto.UINT8)
    x = net.op("DequantizeLinear", x, [0.01, 0.02, 0.03], np.array([0, 100, 255], np.uint8), axis=1)
    path = net.save(tmp_path / "model.onnx", squeeze_excite(net, net.conv(x, 8, 3)))
    feeds = {"input": net.rng.integers(0, 256, (1, 3, 5, 5), np.uint8)}
    assert_close(run_float(prepare(path), feeds), run_onnxruntime(path, feeds))

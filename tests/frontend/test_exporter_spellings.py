"""The same meaning, as different exporters write it."""

import json
import math
from dataclasses import asdict

import numpy as np
import onnx
import pytest
from frontend_checks import assert_close, checked, kinds, prepare, random_feeds, run_float
from onnx_models import Net, run_onnxruntime

from accelc.compiler.frontend.model import InputPort, OutputPort
from accelc.golden.graph import Warp


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def gelu_tanh(op, x):
    inner = op("Mul", op("Add", x, op("Mul", op("Pow", x, 3.0), 0.044715)), math.sqrt(2 / math.pi))
    return op("Mul", op("Mul", x, 0.5), op("Add", op("Tanh", inner), 1.0))


SPELLINGS = [
    ("silu", lambda op, x: op("Mul", op("Sigmoid", x), x)),
    ("silu", lambda op, x: op("Div", x, op("Add", op("Exp", op("Neg", x)), 1.0))),
    ("sigmoid", lambda op, x: op("Reciprocal", op("Add", op("Exp", op("Neg", x)), 1.0))),
    ("hard_swish", lambda op, x: op("Mul", x, op("HardSigmoid", x, alpha=1 / 6))),
    ("hard_swish", lambda op, x: op("Div", op("Mul", x, op("Clip", op("Add", x, 3.0), 0.0, 6.0)), 6.0)),
    (
        "hard_swish",
        lambda op, x: op("Mul", op("Mul", op("Min", op("Relu", op("Add", x, 3.0)), 6.0), 1 / 6), x),
    ),
    ("mish", lambda op, x: op("Mul", x, op("Tanh", op("Softplus", x)))),
    ("mish", lambda op, x: op("Mul", x, op("Tanh", op("Log", op("Add", op("Exp", x), 1.0))))),
    ("gelu", lambda op, x: op("Mul", op("Mul", x, op("Add", op("Erf", op("Div", x, 2**0.5)), 1.0)), 0.5)),
    ("gelu_tanh", gelu_tanh),
    ("leaky_relu", lambda op, x: op("Max", op("Mul", x, 0.1), x)),
    ("leaky_relu", lambda op, x: op("PRelu", x, np.full((8, 1, 1), 0.25))),
    ("clip", lambda op, x: op("Max", op("Min", x, 6.0), 0.0)),
    ("clip", lambda op, x: op("Div", op("Clip", op("Add", x, 3.0), 0.0, 6.0), 6.0)),
]


@pytest.mark.parametrize(("name", "spell"), SPELLINGS)
def test_a_spelled_out_activation_fuses_into_its_convolution(path, name, spell):
    net = Net()
    x = net.op("Mul", net.conv(net.input(1, 3, 6, 6), 8), 5.0)
    (conv,) = checked(net.save(path, spell(net.op, x))).graph.ops
    assert conv.activation.name == name


def test_a_function_that_only_resembles_an_activation_is_not_replaced(path):
    net = Net()
    x = net.op("Mul", net.conv(net.input(1, 3, 6, 6), 8), 5.0)
    model = checked(net.save(path, net.op("Mul", x, net.op("HardSigmoid", x, alpha=0.167))))
    assert kinds(model)["Multiply"] == 1


def base_grid(height, width):
    rows, columns = np.meshgrid(
        *((2 * np.arange(size) + 1) / size - 1 for size in (height, width)), indexing="ij"
    )
    return np.stack([columns, rows, np.ones_like(rows)], -1).reshape(-1, 3)


GRIDS = {
    "node": lambda op, theta: op("AffineGrid", theta, [1, 16, 5, 7]),
    "sums": lambda op, theta: op(
        "ReduceSum",
        op("Mul", base_grid(5, 7)[:, :, None], op("Unsqueeze", op("Transpose", theta, perm=[0, 2, 1]), [1])),
        [-2],
        keepdims=0,
    ),
    "right product": lambda op, theta: op("MatMul", base_grid(5, 7), op("Transpose", theta, perm=[0, 2, 1])),
    "left product": lambda op, theta: op("Transpose", op("MatMul", theta, base_grid(5, 7).T), perm=[0, 2, 1]),
}


@pytest.mark.parametrize("spelling", GRIDS)
def test_an_affine_grid_becomes_one_warp(path, spelling):
    net = Net()
    x = net.conv(net.input(1, 3, 6, 9), 16)
    pooled = net.op("ReduceMean", x, [2, 3])
    theta = net.op(
        "Reshape", net.op("Conv", pooled, net.weights(6, 16, 1, 1), np.eye(2, 3).ravel()), [-1, 2, 3]
    )
    grid = net.op("Reshape", GRIDS[spelling](net.op, theta), [1, 5, 7, 2])
    warped = net.op("GridSample", x, grid)
    model = checked(net.save(path, warped))
    *_, coefficients, warp = model.graph.ops
    assert kinds(model) == {"Conv": 2, "Depthwise": 2, "Warp": 1} and isinstance(warp, Warp)
    assert not coefficients.bias.any()
    np.testing.assert_allclose(warp.offsets, [9 / 7, 0, 1 / 7, 0, 6 / 5, 0.1], atol=1e-5)


def test_a_convolution_across_pooled_channels_is_a_banded_matrix(path):
    net = Net()
    x = net.conv(net.input(1, 3, 4, 4), 17)
    line = net.op("Transpose", net.op("Squeeze", net.op("GlobalAveragePool", x), [3]), perm=[0, 2, 1])
    gate = net.op("Sigmoid", net.op("Conv", line, net.weights(1, 1, 5), pads=[2, 2]))
    gate = net.op(
        "Expand", net.op("Unsqueeze", net.op("Transpose", gate, perm=[0, 2, 1]), [3]), [1, 17, 4, 4]
    )
    model = checked(net.save(path, net.op("Mul", x, gate)))
    assert kinds(model) == {"Conv": 2, "Depthwise": 2, "Multiply": 1}


def test_channels_last_transposes_cancel(path):
    net = Net()

    def conv(x, channels):
        first = net.conv(net.op("Transpose", x, perm=[0, 3, 1, 2]), channels, 3)
        return net.op(
            "Relu", net.op("Add", net.op("Transpose", first, perm=[0, 2, 3, 1]), net.weights(channels))
        )

    x = conv(net.op("Pad", net.input("batch", 20, 24, 3), [0, 0, 0, 0, 0, 1, 1, 0]), 8)
    x = net.op("Add", conv(x, 8), x)
    x = net.op("Mul", x, net.op("Sigmoid", net.op("ReduceMean", x, [1, 2])))
    x = net.op("Concat", x, conv(x, 16), axis=3)
    x = net.op("Resize", x, "", [1.0, 2, 2, 1], mode="linear")
    model = checked(net.save(path, x))
    assert model.inputs[0].channels_last and model.outputs[0].steps
    assert kinds(model) == {"Conv": 3, "Add": 1, "Depthwise": 2, "Multiply": 1, "Concat": 1, "Warp": 1}


def test_a_flattened_channels_last_map_needs_no_copy(path):
    net = Net()
    x = net.op("Transpose", net.conv(net.input(1, 3, 9, 7), 24), perm=[0, 2, 3, 1])
    assert kinds(checked(net.save(path, net.dense(x, 10)))) == {"Conv": 2}


def test_ports_survive_json(path):
    net = Net()
    x = net.op("Clip", net.op("Transpose", net.input(1, 8, 9, 3), perm=[0, 3, 1, 2]), -0.5, 0.5)
    model = checked(net.save(path, net.op("DepthToSpace", net.conv(x, 12, 3, strides=[2, 2]), blocksize=2)))
    assert kinds(model) == {"Conv": 1}
    (first,), (last,) = model.inputs, model.outputs
    image, result = random_feeds(model)["input"], np.arange(240).reshape(12, 4, 5)
    assert np.array_equal(
        InputPort(**json.loads(json.dumps(asdict(first)))).to_tensor(image), first.to_tensor(image)
    )
    assert np.array_equal(
        OutputPort(**json.loads(json.dumps(asdict(last)))).from_tensor(result), last.from_tensor(result)
    )


@pytest.mark.parametrize("opset", [7, 9, 10, 11, 13, 18, 22])
def test_attributes_that_later_became_inputs(path, opset):
    net = Net(opset=opset)
    x = net.conv(net.input(1, 3, 6, 6), 12)
    pads, scales = [0, 0, 1, 0, 0, 0, 2, 1], [1.0, 1.0, 1.5, 2.0]
    x = net.op("Clip", x, -0.5, 0.5) if opset > 10 else net.op("Clip", x, min=-0.5, max=0.5)
    x = net.op("Pad", x, pads, 0.25) if opset > 10 else net.op("Pad", x, pads=pads, value=0.25)
    x = net.op("Slice", x, [1], [9], [1]) if opset > 9 else net.op("Slice", x, starts=[1], ends=[9], axes=[1])
    x = (
        net.op("Split", x, [3, 5], axis=1, outputs=2)
        if opset > 12
        else net.op("Split", x, split=[3, 5], axis=1, outputs=2)
    )
    outputs = []
    for part, mode in zip(x, ("nearest", "linear"), strict=True):
        if opset == 7:
            outputs.append(net.op("Upsample", part, scales=scales, mode=mode))
        else:
            roi = [np.zeros(0)] * (opset > 10)
            outputs.append(net.op("Upsample" if opset == 9 else "Resize", part, *roi, scales, mode=mode))
    mean = net.op("ReduceMean", x[0], [2, 3]) if opset > 17 else net.op("ReduceMean", x[0], axes=[2, 3])
    checked(net.save(path, *outputs, mean))


@pytest.mark.parametrize("opset", [11, 19, 22])
@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool"])
def test_a_ceil_mode_window_that_starts_in_the_padding_is_dropped(path, op_type, opset):
    net = Net(opset=opset)
    x = net.op(op_type, net.input(1, 3, 5, 6), kernel_shape=[2, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1)
    onnx.save(net.model(x), path)
    assert checked(path).outputs[0].shape == (1, 3, 3, 4)


def test_untidy_graphs(path):
    net = Net()
    first, second, shared = (
        net.input(1, 4, 5, 5, name="图像:0"),
        net.input(1, 4, 5, 5),
        net.weights(4, 4, 1, 1),
    )
    net.input(1, 2, name="unused")
    shared = net.constant(shared)
    inner = net.op("Conv", first, shared, name="/same")
    outer = net.op("Conv", net.op("Add", net.op("Relu", inner, name="///"), second), shared, name="same")
    net.op("Softmax", outer)
    model = net.model(outer, inner, net.op("Identity", inner), second)
    model.graph.input.append(onnx.helper.make_tensor_value_info(shared, onnx.TensorProto.FLOAT, (4, 4, 1, 1)))
    model.graph.node.reverse()
    onnx.helper.set_model_props(model, {"names": "a, b"})
    onnx.save(model, path)
    imported = checked(path)
    assert [port.name for port in imported.inputs] == ["图像:0", second, "unused"]
    assert [op.name for op in imported.graph.ops if op.name.startswith("same")] == ["same", "same.1"]
    assert imported.metadata == {"names": "a, b"}
    assert imported.gop == 2 * 2 * 16 * 25 / 1e9


def test_shape_arithmetic_constant_branches_and_functions_fold_away(path):
    net = Net()
    x = net.op("Twice", net.op("Conv", net.input("batch", 3, 4, 4), net.weights(8, 3, 4, 4)), domain="local")
    branches = {
        name: onnx.helper.make_graph(
            [onnx.helper.make_node(op_type, [x], [name])], name, [], [onnx.ValueInfoProto(name=name)]
        )
        for name, op_type in (("then_branch", "Relu"), ("else_branch", "Softmax"))
    }
    batch = net.op("Gather", net.op("Shape", x), [0])
    x = net.op("If", net.op("Equal", batch, [1]), **branches)
    model = net.model(net.op("Reshape", x, net.op("Concat", batch, [-1], axis=0)))
    body = [onnx.helper.make_node("Add", "xx", "y")]
    model.functions.append(
        onnx.helper.make_function("local", "Twice", "x", "y", body, model.opset_import[:1])
    )
    onnx.save(model, path)
    assert checked(path).outputs[0].shape == (1, 8)


def test_float16(path):
    net = Net()
    x = net.input(1, 3, 6, 6, element=onnx.TensorProto.FLOAT16)
    x = net.op("Conv", x, net.weights(8, 3, 3, 3).astype("e"), net.weights(8).astype("e"))
    x = net.op("Clip", net.op("Mul", x, net.op("Sigmoid", x)), np.float16(0), np.float16(6))
    model = prepare(
        net.save(path, net.op("Softmax", x, axis=1), net.op("Cast", x, to=onnx.TensorProto.FLOAT))
    )
    feeds = {"input": random_feeds(model)["input"].astype("e")}
    assert_close(run_float(model, feeds), run_onnxruntime(path, feeds), 5e-3)


def test_an_image_of_bytes_that_the_model_normalizes(path):
    net = Net()
    x = net.op("Cast", net.input(1, 8, 8, 3, element=onnx.TensorProto.UINT8), to=onnx.TensorProto.FLOAT)
    x = net.op("Transpose", net.op("Div", net.op("Sub", x, [120.0, 110, 100]), 60.0), perm=[0, 3, 1, 2])
    model = prepare(net.save(path, net.conv(net.op("Gather", x, [2, 1, 0], axis=1), 8, 3)))
    feeds = {"input": net.rng.integers(0, 256, (1, 8, 8, 3), np.uint8)}
    assert_close(run_float(model, feeds), run_onnxruntime(path, feeds))
    assert len(model.graph.ops) == 2


def test_constant_maps_can_be_added_and_concatenated(path):
    net = Net()
    x = net.conv(net.input(1, 3, 20, 24), 8)
    x = net.op("Concat", x, np.indices((20, 24))[None] / 24, axis=1)
    checked(net.save(path, net.conv(net.op("Add", x, net.rng.normal(size=(10, 20, 24))), 8)))


@pytest.mark.parametrize("rounding", ["floor", "ceil", "round_prefer_ceil"])
@pytest.mark.parametrize(("size", "length"), [(13, 25), (38, 75), (37, 214), (237, 263), (200, 77)])
def test_nearest_resizing_by_awkward_ratios(path, size, length, rounding):
    net = Net()
    x = net.conv(net.input(1, 3, size, 13), 8)
    checked(net.save(path, net.op("Resize", x, "", "", [1, 8, length, 30], nearest_mode=rounding)))


@pytest.mark.parametrize("seed", range(30))
def test_transposed_convolutions_with_every_attribute(path, seed):
    net = Net(seed)
    group, strides = net.pick(1, 2, 6), net.integers(1, 3)
    padding = net.pick(
        {"pads": net.integers(0, 2, 4)}, {"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}
    )
    weights = net.weights(6, net.pick(1, 3), *net.integers(3, 5))
    x = net.op(
        "ConvTranspose",
        *(net.input(1, 6, *net.integers(4, 12)), weights, net.weights(group * weights.shape[1])),
        **{"group": group, "strides": strides, "dilations": net.integers(1, 2), **padding},
    )
    checked(net.save(path, net.conv(net.op("Relu", x), 4, 3)))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_a_scale_that_reaches_its_size_only_in_float32(path, mode):
    net = Net()
    x = net.op("Resize", net.input(1, 2, 3, 3), "", [1, 1, 10 / 3, 10 / 3], mode=mode)
    onnx.save(net.model(x), path)
    assert checked(path).outputs[0].shape == (1, 2, 10, 10)


def test_coordinate_attention_turns_a_row_into_a_column(path):
    net = Net()
    x = net.conv(net.input(1, 3, 40, 50), 32)
    turned = net.op("Transpose", net.op("ReduceMean", x, [2]), perm=[0, 1, 3, 2])
    joined = net.conv(net.op("Concat", net.op("ReduceMean", x, [3]), turned, axis=2), 32)
    rows, columns = net.op("Split", net.op("Sigmoid", joined), [40, 50], axis=2, outputs=2)
    checked(
        net.save(path, net.op("Mul", net.op("Mul", x, rows), net.op("Transpose", columns, perm=[0, 1, 3, 2])))
    )


@pytest.mark.parametrize(("split", "keepdims"), [([10], 1), ([[8, 8, 8]], 0), ([], 1), ([], 0)])
def test_parts_of_a_split_sequence_stay_on_the_accelerator(path, split, keepdims):
    net = Net()
    parts = net.op(
        "SplitToSequence", net.conv(net.input(1, 24, 4, 6), 24), *split, axis=-3, keepdims=keepdims
    )
    first, last = (net.op("Reshape", net.op("SequenceAt", parts, index), [1, -1, 4, 6]) for index in (0, -1))
    joined = net.op("Concat", last, first, axis=1)
    channels = {10: 14, 24: 16, 0: 2}[int(np.sum(split))]
    model = checked(net.save(path, net.op("Conv", joined, net.weights(8, channels, 1, 1))))
    assert not model.host_ops

"""Parts of well-known networks that take more than one operator's converter to get right."""

import numpy as np
import pytest
from frontend_checks import assert_close, checked, kinds, prepare, random_feeds, run_float
from onnx_models import Net

from accelc.boards.board import load_board
from accelc.compiler.schedule.plan import plan_schedule
from accelc.golden.graph import Multiply


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def test_a_tail_may_repeat_a_node_name(path):
    net = Net()
    x = net.op("Softmax", net.op("Softmax", net.conv(net.input(1, 3, 4, 4), 8)), axis=1)
    expected = checked(net.save(path, x), ("Softmax",))
    for node in net.nodes:
        node.name = "same"
    feeds = random_feeds(expected)
    assert_close(run_float(prepare(net.save(path, x)), feeds), run_float(expected, feeds))


@pytest.mark.parametrize("kind", ["ReduceSum", "ReduceMean", "ReduceMax"])
@pytest.mark.parametrize(
    ("split", "axes"),
    [([1, 3, 8, 8, 8], [1]), ([1, 12, 2, 8, 8], [2]), ([1, 24, 4, 2, 4, 2], [3, 5])],
    ids=["radix", "maxout", "blocks"],
)
def test_a_reduction_over_an_axis_that_was_split_off(path, kind, split, axes):
    net = Net()
    x = net.op("Reshape", net.conv(net.input(1, 3, 8, 8), 24), split)
    checked(net.save(path, net.conv(net.op(kind, x, axes, keepdims=0), 8, 3)))


def test_a_sum_of_stacked_channels_last_maps(path):
    net = Net()
    image = net.input(1, 3, 8, 8)
    maps = [net.op("Transpose", net.conv(image, 16), perm=[0, 2, 3, 1]) for _ in range(3)]
    stack = net.op("Concat", *(net.op("Unsqueeze", x, [4]) for x in maps), axis=4)
    x = net.op("Transpose", net.op("ReduceSum", stack, [4], keepdims=0), perm=[0, 3, 1, 2])
    assert kinds(checked(net.save(path, net.conv(x, 8, 3))))["Add"] == 2


@pytest.mark.parametrize("opset", [9, 20])
@pytest.mark.parametrize("product", ["Gemm", "MatMul"])
def test_a_product_of_flattened_maps_of_different_sizes(path, product, opset):
    net = Net(opset=opset)
    x = net.conv(net.input(1, 3, 12, 12), 8)
    x = net.op("Concat", net.op("Flatten", x), net.op("Flatten", net.conv(x, 5, strides=[3, 3])), axis=1)
    weights = net.weights(7, net.shape(x)[1])
    if product == "Gemm":
        x = net.op("Gemm", x, weights, net.weights(7), transB=1, alpha=0.5, beta=2.0)
    else:
        x = net.op("MatMul", x, weights.T)
    assert kinds(checked(net.save(path, x))) == {"Conv": 4, "Add": 1}


def test_a_pointwise_convolution_of_a_flattened_map(path):
    net = Net()
    x = net.op("Conv", net.op("Reshape", net.input(1, 8, 12, 14), [1, 8, -1]), net.weights(16, 8, 1))
    x = net.conv(net.op("Reshape", x, [1, 16, 12, 14]), 8, 3)
    assert kinds(checked(net.save(path, x))) == {"Conv": 2}


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [("ImageScaler", {"scale": 0.5, "bias": [0.1, 0.2, 0.3]}), ("Affine", {"alpha": 2.0, "beta": -1.0})],
)
def test_withdrawn_operators_that_scale_and_shift(path, op_type, attributes):
    net = Net(opset=8)
    x = net.op("Conv", net.op(op_type, net.input(1, 3, 6, 6), **attributes), net.weights(8, 3, 3, 3))
    assert kinds(checked(net.save(path, x))) == {"Conv": 1}


@pytest.mark.parametrize("width", [10, 11])
@pytest.mark.parametrize("spelling", ["whole", "swapped", "split", "grey"])
def test_a_model_that_normalizes_its_image_still_reads_pixel_pairs(path, spelling, width):
    net = Net()
    x = net.input(1, 3, 8, width)
    if spelling == "swapped":
        x = net.op("Gather", x, [2, 1, 0], axis=1)
    elif spelling != "whole":
        colours = net.op("Split", x, axis=1, num_outputs=3, outputs=3)
        parts = [net.op("Sub", net.op("Mul", part, 1.0 + i), 0.1 * i) for i, part in enumerate(colours)]
        x = net.op("Sum", *parts) if spelling == "grey" else net.op("Concat", *parts[::-1], axis=1)
    x = net.op("Div", net.op("Sub", x, 0.5), 0.25)
    model = checked(net.save(path, net.conv(x, 8, 3, strides=[2, 2])))
    assert len(model.graph.ops) == 2
    assert model.inputs[0].pixel_pairs == (width % 2 == 0)


@pytest.mark.parametrize("strides", [(8, 8), (4, 2), (6, 5), (1, 4)])
def test_a_large_stride_is_interleaved_factor_by_factor(path, strides):
    net = Net()
    x = net.op("ConvTranspose", net.input(1, 3, 17, 18), net.weights(3, 8, *strides), strides=strides)
    size = np.prod(net.shape(x))
    model = checked(net.save(path, net.conv(x, 24, 3)))
    assert max(np.prod(op.shape) for op in model.graph.ops if isinstance(op, Multiply)) <= 5 * size


@pytest.mark.parametrize("layer", ["atrous", "flattened"])
def test_a_window_larger_than_the_scratchpad_is_a_sum_of_parts(path, layer):
    net = Net()
    x = net.input(1, 128, 44, 44)
    x = net.conv(x, 4, 3, dilations=[20, 20], pads=[20] * 4) if layer == "atrous" else net.dense(x, 2)
    model, board = checked(net.save(path, net.op("Relu", x))), load_board("ax7z020")
    assert kinds(model)["Add"] == kinds(model)["Conv"] - 1 > 0
    assert plan_schedule(model.graph, board.architecture, board).groups


@pytest.mark.parametrize("kernel", [(13, 13), (1, 67)])
def test_a_large_depthwise_kernel_stays_depthwise(path, kernel):
    net = Net()
    x = net.op("Relu", net.conv(net.input(1, 5, 14, 40), 5, kernel, 5, strides=[2, 1]))
    assert kinds(checked(net.save(path, x))).keys() == {"Depthwise", "Add"}


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
@pytest.mark.parametrize("last", ["1x1", "3x3", "lopsided", "transposed"])
def test_a_narrow_last_layer_reads_a_depth_to_space_where_it_lies(path, mode, last):
    net = Net()
    x = net.op("Relu", net.op("DepthToSpace", net.conv(net.input(1, 3, 5, 6), 64), blocksize=2, mode=mode))
    if last == "transposed":
        x = net.op("ConvTranspose", x, net.weights(16, 1, 4, 4), strides=[2, 2], pads=[1] * 4)
    elif last == "lopsided":
        x = net.conv(x, 3, (2, 3), dilations=[1, 2], pads=[0, 3, 1, 1])
    else:
        x = net.conv(x, 3, int(last[0]))
    assert kinds(checked(net.save(path, net.op("Sigmoid", x)))) == {"Conv": 2}
    checked(net.save(path, net.conv(x, 8, 3)))


@pytest.mark.parametrize(
    "rearrange",
    [
        lambda net, x: net.op("Slice", x, [1, 2], [-1, -3], [2, 3]),
        lambda net, x: net.op("Pad", x, [0, 0, 1, 2] * 2),
        lambda net, x: net.op("Pad", x, [0, 0, 1, 2] * 2, mode="reflect"),
    ],
    ids=["cropped", "padded", "mirrored"],
)
def test_a_product_reads_a_rearranged_map_where_it_lies(path, rearrange):
    net = Net()
    x = rearrange(net, net.input(1, 24, 24, 24))
    assert kinds(checked(net.save(path, net.dense(x, 3)))) == {"Conv": 1}


def test_attention_heads_split_from_a_flattened_map_are_choices_of_channels(path):
    net = Net()
    heads = net.op("Reshape", net.conv(net.input(1, 3, 6, 6), 128), [1, 2, 64, 36])
    parts = net.op("Split", heads, [16, 16, 32], axis=2, outputs=3)
    assert kinds(checked(net.save(path, *parts))) == {"Conv": 1, "Slice": 6, "Concat": 3}

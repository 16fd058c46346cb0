"""Networks with attention, as their usual implementations export them, and the moves that each needs."""

import numpy as np
import pytest
from frontend_checks import accurate, checked, kinds
from onnx_models import Net, from_tokens, layer_norm, linear, self_attention, to_tokens

from accelc.compiler.frontend.limits import MAX_SIDE
from accelc.golden.graph import Depthwise, Gather, MatMul


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def moves(model):
    return kinds(model)["Gather"], kinds(model)["Transpose"]


def mlp(net, x):
    wide = linear(net, layer_norm(net, x), 2 * net.shape(x)[-1])
    gate = net.op("Add", net.op("Erf", net.op("Div", wide, 2**0.5)), 1.0)
    return net.op("Add", x, linear(net, net.op("Mul", net.op("Mul", wide, gate), 0.5), net.shape(x)[-1]))


@pytest.mark.parametrize("size", [16, 12])
def test_a_vision_transformer_moves_only_its_class_token_and_its_heads(path, size):
    net = Net()
    x = to_tokens(net, net.conv(net.input(1, 3, 56, 56), 24, 4, strides=[4, 4], pads=[0] * 4))
    x = net.op("Add", net.op("Concat", net.weights(1, 1, 24), x, axis=1), net.weights(197, 24))
    x = mlp(net, net.op("Add", x, self_attention(net, layer_norm(net, x), 3, size)))
    model = accurate(net.save(path, linear(net, net.op("Gather", layer_norm(net, x), 0, axis=1), 5)))
    assert moves(model) == (4, 1)
    assert [op.shape for op in model.graph.ops if isinstance(op, Depthwise)] == [(24, 1, 1)]
    assert [op.shape for op in model.graph.ops if isinstance(op, MatMul)] == [(197, 3, 197), (size, 3, 197)]


def test_tokens_that_stay_a_map_come_back_in_one_gather(path):
    net = Net()
    x = to_tokens(net, net.conv(net.input(1, 3, 6, 7), 16))
    x = net.op("Add", x, self_attention(net, x, 2, 8))
    assert moves(accurate(net.save(path, net.conv(from_tokens(net, x, (6, 7)), 8, 3)))) == (4, 1)


def roll(net, x, shift):
    for axis in (1, 2):
        halves = (net.op("Slice", x, [start], [end], [axis]) for start, end in ((-shift, 99), (0, -shift)))
        x = net.op("Concat", *halves, axis=axis)
    return x


@pytest.mark.parametrize(("shift", "gathers"), [(0, 4), (2, 5)])
def test_shifted_windows_with_a_mask(path, shift, gathers):
    def swap_blocks(x, split, joined):
        return net.op(
            "Reshape", net.op("Transpose", net.op("Reshape", x, split), perm=[0, 1, 3, 2, 4, 5]), joined
        )

    net = Net()
    x = net.op("Transpose", net.conv(net.input(1, 3, 8, 12), 16), perm=[0, 2, 3, 1])
    y = layer_norm(net, x)
    y = swap_blocks(roll(net, y, -shift) if shift else y, [1, 2, 4, 3, 4, 16], [6, 16, 16])
    bias = net.rng.normal(size=(2, 16, 16)) - 100 * (net.rng.random((6, 1, 16, 16)) < 0.3)
    y = swap_blocks(self_attention(net, y, 2, 8, bias), [1, 2, 3, 4, 4, 16], [1, 8, 12, 16])
    x = mlp(net, net.op("Add", x, roll(net, y, shift) if shift else y))
    assert moves(accurate(net.save(path, x))) == (gathers, 1)


def test_patches_that_unfold_into_a_batch_and_fold_back(path):
    def rearrange(x, split, perm, joined):
        return net.op("Reshape", net.op("Transpose", net.op("Reshape", x, split), perm=perm), joined)

    net = Net()
    x = net.conv(net.input(1, 3, 8, 12), 16, 3)
    y = rearrange(x, [16, 4, 2, 6, 2], [2, 4, 1, 3, 0], [4, 24, 16])
    y = mlp(net, net.op("Add", y, self_attention(net, layer_norm(net, y), 2, 8)))
    y = rearrange(y, [2, 2, 4, 6, 16], [4, 2, 0, 3, 1], [1, 16, 8, 12])
    assert moves(accurate(net.save(path, net.conv(net.op("Concat", x, y, axis=1), 8, 3)))) == (4, 1)


@pytest.mark.parametrize(("kernel", "stride", "group"), [(1, 1, 1), (3, 1, 8), (3, 2, 1), (4, 4, 2)])
def test_a_convolution_of_windows_pads_each_window(path, kernel, stride, group):
    net = Net()
    x = net.op("Reshape", net.conv(net.input(1, 3, 10, 12), 8), [8, 2, 5, 3, 4])
    x = net.op("Reshape", net.op("Transpose", x, perm=[1, 3, 0, 2, 4]), [6, 8, 5, 4])
    x = net.op("Relu", net.conv(x, 8, kernel, group, strides=[stride] * 2))
    assert {op.shape.channels for op in accurate(net.save(path, x)).graph.ops} == {8}


def test_channel_and_spatial_gates_need_no_move(path):
    net = Net()
    x = net.op("Relu", net.conv(net.input(1, 3, 9, 10), 20, 3))
    pooled = (net.conv(net.op(pool, x), 20) for pool in ("GlobalAveragePool", "GlobalMaxPool"))
    x = net.op("Mul", x, net.op("Sigmoid", net.op("Add", *pooled)))
    summary = net.op("Concat", net.op("ReduceMean", x, [1]), net.op("ReduceMax", x, [1]), axis=1)
    model = accurate(net.save(path, net.op("Mul", x, net.op("Sigmoid", net.conv(summary, 1, 7)))))
    assert moves(model) == (0, 0) and kinds(model)["Reduce"] == 1 and not kinds(model)["Upsample"]


def test_a_convolutional_block_with_channels_last_normalization_needs_no_move(path):
    net = Net()
    x = net.conv(net.input(1, 3, 9, 10), 20, 3)
    y = mlp(net, net.op("Transpose", net.conv(x, 20, 7, 20), perm=[0, 2, 3, 1]))
    y = net.op("Transpose", net.op("Mul", y, net.weights(20)), perm=[0, 3, 1, 2])
    assert kinds(accurate(net.save(path, net.op("Add", x, y)))) == {
        "Conv": 4,
        "Depthwise": 1,
        "Add": 3,
        "Reduce": 1,
        "Multiply": 1,
    }


def test_position_sensitive_attention_transposes_only_its_values(path):
    net = Net()
    x = net.conv(net.input(1, 3, 5, 6), 32)
    joint = net.op("Reshape", net.conv(x, 64), [1, 2, 32, 30])
    q, k, v = net.op("Split", joint, [8, 8, 16], axis=2, outputs=3)
    scores = net.op("Mul", net.op("MatMul", net.op("Transpose", q, perm=[0, 1, 3, 2]), k), 8**-0.5)
    mixed = net.op("MatMul", v, net.op("Transpose", net.op("Softmax", scores), perm=[0, 1, 3, 2]))
    mixed, v = (net.op("Reshape", part, [1, 32, 5, 6]) for part in (mixed, v))
    model = accurate(net.save(path, net.conv(net.op("Add", mixed, net.conv(v, 32, 3, 32)), 32)))
    assert moves(model) == (4, 1) and kinds(model)["Depthwise"] == 1
    assert model.gop == 2 * 30 * (3 * 32 + 32 * 64 + 2 * 30 * (8 + 16) + 9 * 32 + 32 * 32) / 1e9


@pytest.mark.parametrize("opset", [12, 20])
def test_distributions_over_more_anchors_than_a_row_holds(path, opset):
    net = Net(opset=opset)
    image = net.input(1, 3, 80, 80)
    maps = [net.op("Reshape", net.conv(image, 67, strides=[step] * 2), [1, 67, -1]) for step in (1, 2, 4)]
    joined = net.op("Concat", *maps, axis=2)
    bins, classes = (net.op("Slice", joined, [start], [end], [1]) for start, end in ((0, 64), (64, 67)))
    bins = net.op("Transpose", net.op("Reshape", bins, [1, 4, 16, -1]), perm=[0, 3, 1, 2])
    bins = net.op("Transpose", net.op("Softmax", bins, axis=3), perm=[0, 3, 2, 1])
    sides = net.op("Reshape", net.op("Conv", bins, np.arange(16.0).reshape(1, 16, 1, 1)), [1, 4, -1])
    boxes = net.op("Concat", sides, net.op("Sigmoid", classes), axis=1)
    model = checked(net.save(path, boxes), ("Concat", "Slice", "Sigmoid"))
    (gather,) = (op for op in model.graph.ops if isinstance(op, Gather))
    assert gather.shape.channels == 16 and max(gather.shape) <= MAX_SIDE and len(gather.sources) == 3

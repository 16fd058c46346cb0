import numpy as np
import pytest
from frontend_checks import checked, kinds
from onnx_models import Net, affine_warp, batch_norm

from accelc.golden.graph import Axis, Conv, MaxPool, Shape, Warp, Window


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def test_scales_and_activations_fuse_into_the_layer_before(path):
    net = Net()
    x = net.op("Relu", batch_norm(net, net.conv(net.input(1, 8, 6, 6), 8, 3)))
    x = net.op("Clip", batch_norm(net, net.op("Add", x, net.conv(x, 8, 3, 8))), 0.0, 6.0)
    assert kinds(checked(net.save(path, x))) == {"Conv": 1, "Depthwise": 1, "Add": 1}


def test_a_tensor_with_two_readers_keeps_its_own_values(path):
    net = Net()
    x = net.conv(net.input(1, 8, 6, 6), 8)
    assert kinds(checked(net.save(path, x, net.op("Relu", x)))) == {"Conv": 1, "Depthwise": 1}


@pytest.mark.parametrize(("kernel", "copies"), [(1, 0), (3, 1)])
def test_a_bias_moves_forward_only_where_no_padding_is_read(path, kernel, copies):
    net = Net()
    x = net.conv(batch_norm(net, net.input(1, 8, 6, 6)), 8, kernel)
    assert kinds(checked(net.save(path, x)))["Depthwise"] == copies


@pytest.mark.parametrize(
    ("activation", "pad", "copies"),
    [
        ("LeakyRelu", {"value": 0.0}, 1),
        ("Relu", {"value": 0.0}, 0),
        ("LeakyRelu", {"value": -np.inf}, 0),
        ("LeakyRelu", {"mode": "edge"}, 0),
    ],
)
def test_a_pad_is_a_pools_own_padding_only_if_it_cannot_win(path, activation, pad, copies):
    net = Net(opset=10)
    x = net.op("Pad", net.op(activation, net.conv(net.input(1, 3, 6, 6), 8)), pads=[0] * 6 + [1, 1], **pad)
    model = checked(net.save(path, net.op("MaxPool", x, kernel_shape=[2, 2])))
    assert len(model.graph.ops) == 2 + copies


def test_sparse_weights_that_are_not_ones_are_no_copy(path):
    net = Net()
    x = net.op("Conv", net.input(1, 2, 4, 4), np.array([[0.5, 1.5], [0, 0]])[:, :, None, None])
    checked(net.save(path, net.conv(x, 4)))


def test_focus_folds_into_its_convolution_and_reads_pixel_pairs(path):
    net = Net()
    x = net.input(1, 3, 12, 16)
    corners = [net.op("Slice", x, at, [99, 99], [2, 3], [2, 2]) for at in ([0, 0], [1, 0], [0, 1], [1, 1])]
    model = checked(net.save(path, net.conv(net.op("Concat", *corners, axis=1), 16, 3)))
    (conv,) = model.graph.ops
    assert conv.window == Window(Axis(6, 2, 1, 2), Axis(3, 1, 1, 1))


@pytest.mark.parametrize(
    ("channels", "stride", "paired"), [(3, 2, True), (1, 4, True), (3, 1, False), (5, 2, False)]
)
def test_a_strided_stem_reads_two_pixels_a_word(path, channels, stride, paired):
    net = Net()
    model = checked(net.save(path, net.conv(net.input(1, channels, 9, 15), 8, 7, strides=[stride] * 2)))
    assert model.inputs[0].pixel_pairs == paired
    assert model.graph.inputs["input"] == (Shape(8, 9, 8) if paired else Shape(channels, 9, 15))


def test_a_pyramid_of_pools_shares_one_cascade(path):
    net = Net()
    x = net.conv(net.input(1, 3, 13, 13), 8)
    pools = [net.op("MaxPool", x, kernel_shape=[size] * 2, pads=[size // 2] * 4) for size in (9, 13, 5)]
    model = checked(net.save(path, net.op("Concat", *pools, x, axis=1)))
    assert [op.window.taps for op in model.graph.ops if isinstance(op, MaxPool)] == [5] * 6


@pytest.mark.parametrize("seed", range(25))
def test_a_cascade_equals_any_large_pool(path, seed):
    net = Net(seed)
    kernel = net.integers(4, 9)
    pads = [int(net.rng.integers(size)) for size in kernel * 2]
    checked(
        net.save(
            path, net.op("MaxPool", net.input(1, 2, *net.integers(9, 30)), kernel_shape=kernel, pads=pads)
        )
    )


@pytest.mark.parametrize(("kernel", "layers"), [(7, {"Depthwise": 1}), (9, {"Depthwise": 2, "Add": 1})])
def test_a_depthwise_kernel_stays_whole_while_its_taps_fit(path, kernel, layers):
    net = Net()
    assert kinds(checked(net.save(path, net.conv(net.input(1, 8, 12, 12), 8, kernel, 8)))) == layers


def test_taps_that_read_only_padding_are_dropped(path):
    net = Net()
    (conv,) = checked(net.save(path, net.conv(net.input(1, 8, 1, 2), 8, 5))).graph.ops
    assert conv.weights.shape == (8, 8, 1, 3)


def test_a_narrowing_convolution_runs_before_its_warp(path):
    net = Net()
    net.pick = lambda *choices: choices[0]
    model = checked(net.save(path, net.op("Relu", affine_warp(net, net.conv(net.input(1, 3, 6, 7), 24)))))
    *_, coefficients, projection, warp = model.graph.ops
    assert isinstance(warp, Warp) and warp.shape.channels == 1 and warp.activation.name == "clip"
    assert warp.sources == (projection.name, coefficients.name) and not projection.bias.any()


def test_odd_channels_are_aligned_by_padding_their_producers(path):
    net = Net()
    x = net.conv(net.input(1, 3, 5, 5), 11)
    left, right = net.op("Split", x, [5, 6], axis=1, outputs=2)
    joined = net.op("Concat", net.conv(right, 6, 3, 6), left, net.conv(x, 3), axis=1)
    assert kinds(checked(net.save(path, net.conv(joined, 4)))) == {
        "Conv": 3,
        "Depthwise": 1,
        "Slice": 2,
        "Concat": 1,
    }


def test_an_unaligned_input_or_output_gets_a_selecting_convolution(path):
    net = Net()
    x = net.input(1, 3, 5, 5)
    model = checked(net.save(path, net.op("Concat", x, x, axis=1)))
    assert isinstance(model.graph.ops[0], Conv) and model.graph.ops[-1].shape.channels == 6


def test_a_short_branch_runs_just_before_the_join(path):
    net = Net()
    x = net.conv(net.input(1, 3, 5, 5), 8, name="stem")
    short, long = net.conv(x, 8, name="short"), net.conv(net.conv(x, 8, name="a"), 8, name="/body/b/Conv")
    model = checked(net.save(path, net.op("Add", short, long, name="join")))
    assert [op.name for op in model.graph.ops] == ["stem", "a", "body_b_Conv", "short", "join"]


def test_a_deep_graph_needs_no_recursion(path):
    net = Net()
    x = net.input(1, 2, 2, 2)
    for _ in range(1500):
        x = net.op("Tanh", net.op("Conv", x, np.eye(2)[:, :, None, None]))
    assert kinds(checked(net.save(path, x))) == {"Conv": 1500}


@pytest.mark.parametrize(("function", "layers"), [("Relu", {}), ("Tanh", {"Depthwise": 1})])
def test_a_max_pool_takes_only_an_activation_without_a_table(path, function, layers):
    net = Net()
    pooled = net.op("MaxPool", net.input(1, 8, 6, 6), kernel_shape=[2, 2])
    assert kinds(checked(net.save(path, net.op(function, pooled)))) == {"MaxPool": 1} | layers

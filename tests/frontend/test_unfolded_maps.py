"""Maps that a model cuts into patches, or reads through lists of indices."""

import numpy as np
import pytest
from frontend_checks import accurate, checked, kinds
from onnx_models import Net

from accelc.golden.graph import Conv
from accelc.golden.widths import BLOCK

SIDE = 32


def patches(net, x):
    """[1, channels, the 4 pixels of a patch, patches]."""
    split = net.op("Reshape", x, [1, -1, SIDE // 2, 2, SIDE // 2, 2])
    return net.op("Reshape", net.op("Transpose", split, perm=[0, 1, 3, 5, 2, 4]), [1, -1, 4, SIDE**2 // 4])


def test_attention_pooling_does_not_round_each_product(tmp_path):
    net = Net()
    x = net.conv(net.input(1, 3, SIDE, SIDE), 24, 3)
    weights = net.op("Softmax", net.op("Mul", patches(net, net.conv(x, 1)), 4.0), axis=3)
    pooled = net.op("ReduceSum", net.op("Mul", patches(net, x), weights), [3])
    assert kinds(accurate(net.save(tmp_path / "model.onnx", net.conv(pooled, 8)), 60))["MatMul"] == 1


@pytest.mark.parametrize("axes", [[1], [3], [2, 3]])
def test_a_weighted_sum_along_whole_axes_moves_nothing(tmp_path, axes):
    net = Net()
    x = net.conv(net.input(1, 3, SIDE, SIDE), 32, 3)
    weights = net.op("ReduceMean", x, [2, 3]) if axes == [1] else net.conv(x, 1)
    pooled = net.op("ReduceSum", net.op("Mul", x, weights), axes)
    model = checked(net.save(tmp_path / "model.onnx", net.conv(pooled, 8)))
    assert kinds(model).keys().isdisjoint({"MatMul", "Transpose", "Gather"})


def test_unfolding_one_channel_reads_neither_the_others_nor_the_pixels_between(tmp_path):
    net = Net()
    x = patches(net, net.conv(net.input(1, 3, SIDE, SIDE), 129, 3))
    scores, rest = net.op("Split", x, [1, 128], axis=1, outputs=2)
    gated = net.op("Mul", rest, net.op("Softmax", scores, axis=3))
    ops = checked(net.save(tmp_path / "model.onnx", net.conv(gated, 8))).graph.ops
    assert max(op.weights[0].size for op in ops if isinstance(op, Conv)) <= BLOCK * SIDE**2 // 4


def test_adaptive_pooling_through_indices_runs_whole(tmp_path):
    """torch exports it so where the windows overlap."""
    net = Net()
    x = net.op("Transpose", net.conv(net.input(1, 3, 5, 5), 12, 3), perm=[2, 3, 0, 1])
    lines = np.array([[0, 1, 2], [2, 3, 4]])
    indices = np.stack(np.broadcast_arrays(lines[:, :, None, None], lines), axis=-1)
    windows = net.op("Transpose", net.op("GatherND", x, indices), perm=[4, 5, 0, 1, 2, 3])
    pooled = net.op("ReduceMean", windows, [3, 5], keepdims=0)
    accurate(net.save(tmp_path / "model.onnx", net.conv(pooled, 8)))

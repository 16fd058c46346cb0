"""The blocks of the YOLO networks, against values worked from their equations."""

import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from accelc.compiler.inputs.options import image_options
from accelc.golden.graph import Shape
from accelc.models.anchor_free import BINS, decoded
from accelc.models.decoders import candidates
from accelc.models.ga_yolo11 import Gam, GhostConv
from accelc.models.msam_yolov5 import separable
from accelc.models.reparameterization import Branches
from accelc.models.scinet import SciNet, brightness_switch
from accelc.models.siri_yolo import Irmb, RepGfpn
from accelc.models.yolo11 import Widths
from accelc.models.yolo11_blocks import C2Psa, C3k2, PositionAttention, PsaBlock, attend
from accelc.models.yolo_blocks import C3, Sppf


@pytest.fixture(autouse=True)
def seeded_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def blank(module):
    """Every weight is zero, and each BatchNorm is the identity."""
    for weights in module.parameters():
        weights.zero_()
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.weight.fill_(math.sqrt(1 + layer.eps))
    return module.eval()


def sigmoid(value):
    return 1 / (1 + math.exp(-value))


def silu(value):
    return value * sigmoid(value)


def row(*channels):
    """One image of one row, from the pixels of each channel."""
    return torch.tensor(channels, dtype=torch.float32)[None, :, None]


def grey(*levels):
    return torch.tensor(levels).view(-1, 1, 1, 1).expand(-1, 3, 4, 4)


def without_ends(block):
    block.enter = block.leave = nn.Identity()
    return block


def test_c3k2_joins_both_parts_and_the_second_with_its_residual():
    block = without_ends(blank(C3k2(4, 2, 6)))
    block.inner.first.conv.weight[0, :, 1, 1] = 1
    block.inner.second.conv.weight[1, 0, 1, 1] = 2
    expected = row([5], [6], [1], [2], [1], [2 + silu(2 * silu(1 + 2))])
    assert_close(block(row([5], [6], [1], [2])), expected)


@pytest.mark.parametrize("shortcut", [False, True])
def test_c3_joins_its_chain_and_its_bypass(shortcut):
    block = blank(C3(1, 2, 1, shortcut=shortcut))
    block.leave = nn.Identity()
    block.enter.conv.weight.fill_(2)
    block.bypass.conv.weight.fill_(-1)
    block.chain[0].first.conv.weight.fill_(3)
    block.chain[0].second.conv.weight[0, 0, 1, 1] = 0.5
    assert_close(block(row([1])), row([silu(0.5 * silu(3 * silu(2))) + shortcut * silu(2)], [silu(-1)]))


def test_a_separable_convolution_filters_each_channel_and_then_mixes_them():
    block = blank(separable(2, 1, 3))
    block.depthwise.conv.weight[:, 0, 1] = torch.tensor([[1, 1, 0], [0, 0, 2]])
    block.pointwise.conv.weight[0, :, 0, 0] = torch.tensor([3, -1])
    expected = row([silu(3 * silu(1) - silu(2 * 4)), silu(3 * silu(1 + 2))])
    assert_close(block(row([1, 2], [3, 4])), expected)


def test_sppf_pools_windows_of_5_9_and_13():
    spike = (torch.arange(15) == 7).float().view(1, 1, 1, 15)
    assert without_ends(Sppf(2))(spike).sum(3).flatten().tolist() == [1, 5, 9, 13]


def test_attention_weighs_values_by_the_softmax_of_scaled_products():
    # With four channels the scale is 1/2, so the first query scores 0 and ln 3, and the second 0 and 0.
    queries = torch.tensor([[1.0, 0]] * 4)[None, None]
    keys = torch.tensor([[0, math.log(3) / 2]] * 4)[None, None]
    assert_close(attend(queries, keys, torch.tensor([[[[4.0, 8]]]])), torch.tensor([[[[7.0, 6]]]]))


def test_position_attention_adds_a_filter_of_its_values():
    block = blank(PositionAttention(2))
    block.embed.conv.weight[:, :, 0, 0] = torch.tensor([[1, 0], [math.log(3), 0], [0, 1], [0, 0]])
    block.position.conv.weight[0, 0, 1, 2] = 10
    block.project.conv.weight[0, 0] = 1
    # Queries are (0, 1), keys (0, ln 3) and values (4, 8). The filter adds ten times the right neighbour.
    assert_close(block(row([0, 1], [4, 8])), row([6 + 80, 7], [0, 0]))


def test_c2psa_passes_its_second_half_through_two_residuals():
    inner = blank(PsaBlock(2))
    inner.attention.project.norm.bias.fill_(1)
    inner.feed_forward[0].conv.weight[0, 0] = inner.feed_forward[1].conv.weight[1, 0] = 1
    found = without_ends(C2Psa(4, inner))(row([1], [2], [3], [4]))
    assert_close(found, row([1], [2], [4], [5 + silu(4)]))


def test_a_box_is_the_mean_of_each_sides_distribution():
    sides = [torch.full((1, 4, BINS, side, side), -100.0) for side in (4, 2, 1)]
    for side, bins in enumerate([(1,), (0, 1), (2, 4), (15,)]):
        sides[1][0, side, bins, 0, 1] = 0
    classes = [torch.full((1, 1, side, side), math.log(3)) for side in (4, 2, 1)]
    found = decoded([level.flatten(1, 2) for level in sides], classes)
    # The cell is centred on (24, 8), and its box runs from (8, 0) to (72, 248).
    assert_close(found[0, :, 16 + 1], torch.tensor([40, 124, 64, 248, 0.75]))


def test_the_decoder_reads_more_classes_than_cells():
    outputs = {"detections": np.zeros((1, 84, 21))}
    found = candidates(outputs, Shape(3, 32, 32), image_options(decoder="ultralytics"))
    assert found.scores.shape == (21, 80)


def test_ghost_convolution_keeps_its_intrinsic_maps_beside_their_ghosts():
    block = blank(GhostConv(1, 2))
    block.intrinsic.conv.weight.fill_(2)
    block.cheap.conv.weight[0, 0, 1] = torch.tensor([-1, 1, 0])
    first, second = silu(2), silu(4)
    assert_close(block(row([1, 2])), row([first, second], [silu(first), silu(second - first)]))


def test_ghost_convolution_compresses_by_equation_4():
    weights = sum(own.numel() for own in GhostConv(64, 128, 3).parameters() if own.ndim == 4)
    assert 128 * 64 * 9 / weights == pytest.approx(2 * 64 / (2 + 64 - 1))


def test_gam_gates_by_channel_and_then_by_place():
    block = blank(Gam(1))
    block.channel[0].weight.fill_(1)
    block.channel[2].weight.fill_(math.log(3) / 4)
    block.spatial[0].conv.weight[0, 0, 3, 0] = 1
    block.spatial[1].conv.weight[0, 0, 3, 3] = math.log(4) / 3
    # Equation 5 gives 4 * 3/4, and half of each negative value. The last pixel then sees the first.
    assert_close(block(row([4, -2, -4, -10])), row([3 / 2, -1 / 2, -2 / 2, -5 * 4 / 5]))


def test_irmb_attends_expands_filters_and_adds_its_input():
    block = blank(Irmb(1))
    block.embed.weight[:, 0, 0, 0] = torch.tensor([1, math.log(3)])
    block.expand[0].weight[2] = 4
    block.local.conv.weight[2, 0, 1, 1] = -1
    block.project.weight[0, 2] = 2
    expanded = silu(4 * 1 / 2), silu(4 * 3 / 4)
    expected = [source + 2 * (value + silu(-value)) for source, value in zip((0, 1), expanded, strict=True)]
    assert_close(block(row([0, 1])), row(expected))


def test_branches_fold_into_one_kernel():
    branches = blank(Branches(1, 1))
    branches.wide.conv.weight.fill_(1)
    branches.point.conv.weight.fill_(3)
    branches.wide.norm.running_mean.fill_(4)
    branches.wide.norm.running_var.fill_(4)
    branches.point.norm.bias.fill_(7)
    single = branches.as_one()
    assert_close(single.weight[0, 0], torch.tensor([[0.5, 0.5, 0.5], [0.5, 3.5, 0.5], [0.5, 0.5, 0.5]]))
    assert single.bias.item() == pytest.approx(7 - 4 / 2, abs=1e-4)
    image = torch.randn(1, 1, 5, 5)
    assert_close(single(image), branches(image))


def test_repgfpn_sums_along_the_paths_of_its_graph():
    class Total(nn.Module):
        def forward(self, features):
            return features.sum(1, keepdim=True)

    neck = RepGfpn(Widths(), folded=False)
    for name, part in list(neck.named_children()):
        if name != "upsample":
            neck.set_submodule(name, Total() if isinstance(part, C3k2) else nn.MaxPool2d(2))
    levels = (torch.full((1, 1, side, side), value) for side, value in ((4, 1.0), (2, 10.0), (1, 100.0)))
    # The inner nodes hold 100 + 10, and 110 + 10 + 1.
    assert [level.mean().item() for level in neck(*levels)] == [121 + 1, 122 + 121, 243 + 110 + 121]


def scinet(residual):
    network = blank(SciNet())
    network.estimator[-2].bias.fill_(math.log(residual / (1 - residual)))
    return network


def test_scinet_divides_a_dark_image_by_its_illumination():
    assert_close(scinet(0.3)(grey(0.1, 0.2)), grey(0.1 / 0.4, 0.2 / 0.5))


def test_illumination_has_a_floor_and_a_ceiling():
    assert_close(scinet(0.01)(grey(0.01)), grey(0.16))
    assert_close(scinet(0.9)(grey(0.3)), grey(0.3))


def test_the_switch_is_exact_one_grey_level_from_its_threshold():
    assert brightness_switch(grey(0, 79 / 255, 81 / 255, 1)).flatten().tolist() == [0, 0, 1, 1]
    blue, green = torch.eye(3)[[2, 1], :, None, None]
    assert brightness_switch(torch.stack([blue, green])).flatten().tolist() == [0, 1]
    bright = torch.rand(1, 3, 8, 8)
    assert torch.equal(SciNet()(bright), bright)


def test_each_stage_starts_from_the_image_and_the_last_correction():
    network = scinet(0.3)
    for conv in network.calibrator[::2]:
        conv.weight[:, 0, 1, 1] = 1
    source = 0.1
    for stage in network.stages(grey(0.1)):
        assert_close(tuple(stage), (grey(source), grey(source + 0.3)))
        source = 0.1 + math.tanh(0.1 / (source + 0.3))

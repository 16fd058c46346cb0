import copy
from dataclasses import replace

import pytest
import torch
from drawn_data import outputs_of, random_detector, silence
from torch import nn

from accelc.boards.board import load_board
from accelc.errors import InputError
from accelc.models.ecsmv3_layout import ATTENTIONS
from accelc.models.training.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from accelc.models.training.coupling import trace
from accelc.models.training.latency_pruning import WINDOW, Order, find_step
from accelc.models.training.moments import sample_batches
from accelc.models.training.normalizing import fit_pair, normalized, stacked
from accelc.models.training.pruning import below_threshold, pruned, smallest_share, without_channels


@pytest.mark.parametrize("attention", ATTENTIONS)
def test_pruning_silent_channels_changes_no_output(data, attention, tmp_path):
    detector = random_detector(data, attention)
    for _ in range(2):
        silenced, parameters = silence(detector, 8), detector.parameters
        before = outputs_of(detector)
        detector, facts = pruned(detector, below_threshold(detector, 1e-6), data.train)
        assert facts["channels_removed"] == silenced > 200
        assert detector.parameters < parameters
        save_checkpoint(tmp_path / "pruned.safetensors", Checkpoint(detector, {}, {}))
        detector = load_checkpoint(tmp_path / "pruned.safetensors").detector
        torch.testing.assert_close(outputs_of(detector), before, atol=1e-4, rtol=1e-4)


def test_pruned_attention_is_the_same_in_training(data):
    detector = random_detector(data)
    narrow = without_channels(detector, trace(detector), smallest_share(detector, 0.5))
    attention = narrow.module.blocks[-1].filters.attention
    assert attention.places.diff().max() > 1
    features = torch.randn(2, len(attention.places), 5, 7)
    torch.testing.assert_close(attention.train()(features), attention.eval()(features))


def test_residual_sums_share_a_group_and_outputs_are_fixed(data):
    coupling = trace(random_detector(data))
    makes = {layer.name: layer.makes for layer in coupling.readers}
    assert len({makes[f"blocks.{index}.project.conv"] for index in range(6, 10)}) == 1
    assert makes["blocks.9.project.conv"] != makes["blocks.10.project.conv"]
    assert makes["blocks.0.project.conv"] == ("stem.conv",)
    assert not {"head16.1", "head32.1", "placeholder image"} & set(coupling.scales)


def test_widths_that_come_to_agree_gain_no_shortcut(data):
    detector = random_detector(data)
    narrowest = without_channels(detector, trace(detector), below_threshold(detector, 100))
    assert {block.outputs for block in narrowest.module.layout.blocks} == {8}
    assert [block.residual for block in narrowest.module.blocks] == [
        b.residual for b in detector.module.blocks
    ]


def test_a_ratio_removes_that_share_with_the_smallest_scales(data):
    detector = random_detector(data)
    scales, kept = trace(detector).scales, smallest_share(detector, 0.4)
    assert torch.cat(list(kept.values())).float().mean() == pytest.approx(0.6, abs=0.005)
    for group, mask in kept.items():
        assert mask.sum() % 8 == 0
        assert mask.all() or scales[group][~mask].max() <= scales[group][mask].min()


def test_readers_take_over_what_was_removed(data):
    detector = random_detector(data)
    images, _ = next(sample_batches(detector, data.validation, 1))
    before, kept = outputs_of(detector, images), smallest_share(detector, 0.1)
    plain = without_channels(detector, trace(detector), kept)
    mended, _ = pruned(replace(detector, module=copy.deepcopy(detector.module)), kept, data.train)
    assert (outputs_of(mended, images) - before).norm() < 0.7 * (outputs_of(plain, images) - before).norm()


def test_cuts_take_cheap_channels_first_and_always_save_cycles(data):
    detector = random_detector(data)
    coupling = trace(detector)
    scores = {group: torch.ones(len(scales)) for group, scales in coupling.scales.items()}
    scores["lateral.0.conv"] *= 1e-3
    order = Order(detector, coupling, scores, load_board("ax7z020"))
    first, second = order.steps[:2]
    assert [group for group in first if first[group] != second[group]] == ["lateral.0.conv"]
    work = [order.cycles(order.layers, blocks) for blocks in order.steps]
    assert work == sorted(set(work), reverse=True)


@pytest.mark.parametrize("target", [58, 40, 25, 14])
def test_the_search_ends_just_under_its_target(target):
    work = list(range(1000, 0, -2))
    _, latency = find_step(work, lambda step: 10 + 50 * (work[step] / 1000) ** 1.5, target)
    assert WINDOW[0] <= latency / target <= WINDOW[1]


def test_a_target_that_is_met_or_out_of_reach():
    work = list(range(100, 0, -1))
    assert find_step(work, lambda step: 10 + work[step], 200) == (0, 110)
    with pytest.raises(InputError, match=r"no target under 11\.3"):
        find_step(work, lambda step: 10 + work[step], 5)


def test_stacked_kernels_are_what_two_convolutions_do():
    first, second = torch.randn(2, 4, 1, 3, 3, generator=torch.Generator().manual_seed(0))
    image, convolve = torch.rand(1, 4, 9, 9), nn.functional.conv2d
    twice = convolve(convolve(image, first, groups=4), second, stride=2, groups=4)
    torch.testing.assert_close(convolve(image, stacked(first, second), stride=2, groups=4), twice)


def test_the_fit_finds_a_pair_where_there_is_one():
    kernels = stacked(*torch.randn(2, 32, 1, 3, 3, generator=torch.Generator().manual_seed(0)))
    errors = (stacked(*fit_pair(kernels)) - kernels).flatten(1).norm(dim=1) / kernels.flatten(1).norm(dim=1)
    assert errors.median() < 0.01


def test_normalizing_keeps_the_outputs_of_kernels_that_split(data):
    detector = random_detector(data)
    for weights in detector.module.parameters():
        if weights.shape[2:] == (5, 5):
            weights.data = nn.functional.pad(weights.data[:, :, 1:4, 1:4], (1,) * 4)
    result, facts = normalized(detector, data.train)
    assert facts["layers_split"] == 6
    assert all(weights.shape[2:] != (5, 5) for weights in result.module.parameters())
    torch.testing.assert_close(outputs_of(result), outputs_of(detector), atol=1e-3, rtol=1e-3)
    with pytest.raises(InputError, match="no 5x5"):
        normalized(result, data.train)

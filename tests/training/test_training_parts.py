import math

import numpy as np
import pytest
import torch
from drawn_data import SIZE, outputs_of, random_detector
from torch import nn

from accelc.golden.graph import Shape
from accelc.models.decoders import candidates
from accelc.models.ecsmv3_attention import sample_pixels
from accelc.models.training import backbone
from accelc.models.training.anchor_loss import anchor_loss, complete_overlap
from accelc.models.training.anchors import cluster
from accelc.models.training.augmentation import Scene, augmented, mosaic, transform
from accelc.models.training.batches import Targets
from accelc.models.training.cpu_depthwise import quick_depthwise
from accelc.models.training.recipe import Recipe
from accelc.models.training.trainer import Trainer, scale_penalty


def value_and_gradients(function, *inputs):
    value = function()
    slope = torch.randn(value.shape, generator=torch.Generator().manual_seed(0))
    return value, *torch.autograd.grad(value, inputs, slope)


@pytest.mark.parametrize(("kernel", "stride"), [(3, 2), (5, 1), (5, 2)])
@pytest.mark.parametrize("size", [(8, 8), (7, 10), (2, 2)])
def test_quick_depthwise_has_torchs_gradients(kernel, stride, size):
    torch.manual_seed(0)
    layer = nn.Conv2d(8, 8, kernel, stride, kernel // 2, groups=8, bias=False)
    features = torch.randn(2, 8, *size, requires_grad=True)
    with quick_depthwise(layer):
        quick = value_and_gradients(lambda: layer(features), features, layer.weight)
    plain = value_and_gradients(lambda: layer(features), features, layer.weight)
    assert quick[0].grad_fn.name() != plain[0].grad_fn.name()
    torch.testing.assert_close(quick, plain)


def test_sampling_pixels_equals_grid_sample():
    torch.manual_seed(0)
    inputs = torch.randn(2, 8, 5, 7, requires_grad=True), torch.randn(2, 5, 7, 2, requires_grad=True)
    theirs = value_and_gradients(lambda: nn.functional.grid_sample(*inputs, align_corners=False), *inputs)
    torch.testing.assert_close(value_and_gradients(lambda: sample_pixels(*inputs), *inputs), theirs)


def test_complete_overlap_by_hand():
    overlap, complete = complete_overlap(torch.tensor([[0.0, 0, 2, 2]]), torch.tensor([[1.0, 0, 4, 2]]))
    aspect = 4 / math.pi**2 * (math.atan(2) - math.atan(1)) ** 2
    assert overlap.item() == pytest.approx(0.5)
    assert complete.item() == pytest.approx(0.5 - 1 / 20 - aspect**2 / (0.5 + aspect))


def test_the_anchor_loss_by_its_terms():
    # One cell predicts its anchor, a centred square of 16, with even odds. The truth is a quarter of that.
    targets = Targets(torch.tensor([0]), torch.tensor([1]), torch.tensor([[12.0, 12, 20, 20]]))
    found = anchor_loss([torch.zeros(1, 7, 1, 1)], targets, (16, 16), 32)
    assert found.item() == pytest.approx(3 * (1 - 1 / 4) + math.log(2) + 0.5 * 2 * math.log(2))


def test_outputs_that_minimize_the_loss_decode_to_the_labels(data):
    detector = random_detector(data)
    heads = [torch.zeros(1, 21, side, side, requires_grad=True) for side in (2, 4)]
    targets = Targets(torch.tensor([0]), torch.tensor([1]), torch.tensor([[30.0, 5, 50, 35]]))
    optimizer = torch.optim.Adam(heads, 0.05)
    for _ in range(150):
        optimizer.zero_grad()
        anchor_loss(heads, targets, detector.anchors, SIZE).backward()
        optimizer.step()
    outputs = {str(index): head.detach().numpy() for index, head in enumerate(heads)}
    boxes, scores = candidates(outputs, Shape(3, SIZE, SIZE), detector.options)
    assert scores[:, 0].max() < 0.1 < 0.7 < scores[:, 1].max()
    assert np.abs(boxes[scores[:, 1] > 0.5] - [40, 20, 20, 30]).max() < 1.5


def test_a_batch_without_objects_has_a_loss():
    nothing = Targets(torch.zeros(0, dtype=torch.long), torch.zeros(0, dtype=torch.long), torch.zeros(0, 4))
    loss = anchor_loss([torch.zeros(2, 6, 2, 2)], nothing, (8, 8), SIZE)
    assert loss.item() == pytest.approx(4 * math.log(2))


def test_anchors_are_the_clusters():
    centres = np.array([[10, 10], [12, 90], [120, 30]])
    sizes = np.repeat(centres, 50, axis=0) * np.random.default_rng(0).uniform(0.9, 1.1, (150, 2))
    np.testing.assert_allclose(cluster(sizes, 3), centres, rtol=0.05)


def test_boxes_follow_their_objects(data):
    random, checked = np.random.default_rng(0), 0
    for index in range(len(data.train)):
        scene = augmented(data.train, index, 96, 0.5, random)
        for kind, box in zip(scene.classes, scene.boxes.round().astype(int), strict=True):
            level = np.median(scene.picture[box[1] : box[3], box[0] : box[2]])
            assert level > 135 if kind else level < 45
            checked += 1
    assert checked > len(data.train)


def test_a_flipped_mosaic_by_hand():
    tile = Scene(np.zeros((4, 8, 3), np.uint8), np.array([0]), np.array([[1.0, 1, 4, 3]]))
    tile.picture[1:3, 1:4] = 255
    scene = transform(mosaic([tile] * 4, 8), np.array([[-1.0, 0, 16], [0, 1, 0]]), 16)
    assert scene.boxes.tolist() == [[12, 5, 15, 7], [4, 5, 7, 7], [12, 9, 15, 11], [4, 9, 7, 11]]
    assert (scene.picture[9:11, 4:7] == 255).all()
    assert (scene.picture == 255).sum() == 4 * 6 * 3


def test_sizes_grow_to_the_models_own():
    assert [Recipe(5, start_size=64).size_in(epoch, 192) for epoch in range(5)] == [64, 64, 96, 128, 192]
    assert Recipe(1, start_size=64).size_in(0, 192) == 192


def test_the_penalty_shrinks_scales_and_frozen_stages_stay(data):
    penalties = []
    for sparsity in (0, 0.1):
        detector = random_detector(data)
        stem = {name: tensor.clone() for name, tensor in detector.module.stem.state_dict().items()}
        Trainer(
            detector, data, Recipe(1, batch=8, learning_rate=0.02, sparsity=sparsity, freeze=1)
        ).run_epoch()
        torch.testing.assert_close(dict(detector.module.stem.state_dict()), stem)
        penalties.append(scale_penalty(detector.module).item())
    assert penalties[1] < 0.97 * penalties[0]


def test_a_class_keeps_its_outputs_when_others_come(data):
    detector = random_detector(data)
    image = torch.rand(1, 3, SIZE, SIZE)
    before = detector.module(image)[0].unflatten(1, (3, 7))
    after = detector.family.with_classes(detector.module, [None, 1, 0]).eval()(image)[0].unflatten(1, (3, 8))
    torch.testing.assert_close(after[:, :, [0, 1, 2, 3, 4, 7, 6]], before)


def test_the_backbone_takes_weights_under_timms_names(data):
    source, target = random_detector(data, "se"), random_detector(data, "se")
    for stage in target.family.stages(target.module):
        for weights in stage.parameters():
            nn.init.normal_(weights)
    names = {"expand.conv": "conv_pw", "expand.norm": "bn1", "filters.depthwise.conv": "conv_dw"}
    names |= {"filters.depthwise.norm": "bn2", "project.conv": "conv_pwl", "project.norm": "bn3"}
    names |= {"filters.attention.squeeze": "se.conv_reduce", "filters.attention.excite": "se.conv_expand"}
    first = names | {"filters.depthwise.norm": "bn1", "project.conv": "conv_pw", "project.norm": "bn2"}
    places = [f"{stage}.{index}" for stage, count in enumerate((1, 2, 3, 4, 2, 3)) for index in range(count)]
    weights = source.module.stem.conv.state_dict(prefix="conv_stem.") | source.module.stem.norm.state_dict(
        prefix="bn1."
    )
    for place, block in zip(places, source.module.blocks, strict=True):
        for key, tensor in block.state_dict().items():
            layer, _, field = key.rpartition(".")
            weights[f"blocks.{place}.{(first if place == '0.0' else names)[layer]}.{field}"] = tensor
    backbone.load_backbone(target.module, weights)

    image = torch.rand(1, 3, 16, 16)
    mean, std = (
        torch.tensor(values).view(3, 1, 1) for values in ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    )
    inside = (..., slice(1, None), slice(1, None))
    expected = source.module.stem((image - mean) / std)[inside]
    torch.testing.assert_close(target.module.stem(image)[inside], expected, atol=1e-4, rtol=1e-4)
    target.module.stem = source.module.stem
    torch.testing.assert_close(outputs_of(target), outputs_of(source))

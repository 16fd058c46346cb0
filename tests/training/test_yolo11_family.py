"""YOLO11n, SIRI-YOLO and GA-YOLOv11 through training, pruning and export, at a tiny size."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from drawn_data import SIZE, WIDTH, outputs_of, random_detector, silence

import accelc
from accelc.models.reparameterization import Branches
from accelc.models.training.channel_groups import ChannelGroups
from accelc.models.training.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from accelc.models.training.coupling import trace
from accelc.models.training.moments import sample_batches
from accelc.models.training.onnx_files import detector_to_onnx, load_detector
from accelc.models.training.pruning import below_threshold, smallest_share, without_channels
from accelc.models.training.starting import adapted

NAMES = ("yolo11n", "siri-yolo", "ga-yolo11")


def narrowed(detector, choose, value):
    return without_channels(detector, trace(detector), choose(detector, value))


def test_joining_unequal_runs_divides_them():
    groups = ChannelGroups()
    whole, parts = groups.new("whole", 24), groups.new("first", 8) + groups.new("second", 16)
    groups.join(whole, parts)
    _, last = groups.cut(parts, 16)
    assert groups.current(whole) == groups.current(parts)
    assert [groups.widths[name] for name in groups.current(whole)] == [8, 8, 8]
    assert groups.current(whole)[-1:] == last


@pytest.mark.parametrize("name", NAMES)
def test_pruning_silent_channels_changes_no_box(data, name, tmp_path):
    detector = random_detector(data, name=name, width=0.5)
    for _ in range(2):
        silence(detector, 8)
        before, parameters = outputs_of(detector), detector.parameters
        checkpoint = Checkpoint(narrowed(detector, below_threshold, 1e-6), {}, {})
        save_checkpoint(tmp_path / "pruned.safetensors", checkpoint)
        detector = load_checkpoint(tmp_path / "pruned.safetensors").detector
        assert detector.parameters < 0.85 * parameters
        torch.testing.assert_close(outputs_of(detector), before, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("name", NAMES)
def test_the_loss_reaches_every_weight(data, name):
    detector = random_detector(data, name=name)
    images, targets = next(sample_batches(detector, data.train, 1))
    images[0] *= 0.3
    detector.module.train()
    detector.loss(images, targets).backward()
    # Only cells with an object train their boxes, and a level may have none.
    weights = {name: own for name, own in detector.module.named_parameters() if "head.sides" not in name}
    assert [name for name, own in weights.items() if own.ndim > 1 and not own.grad.any()] == []


def test_classes_keep_their_scores_by_name(data):
    detector, images = random_detector(data, name="yolo11n"), torch.rand(1, 3, SIZE, SIZE)
    before = outputs_of(detector, images).view(6, -1)
    after = outputs_of(adapted(detector, replace(data, names=("new", "hole"))), images).view(6, -1)
    torch.testing.assert_close(after[[0, 1, 2, 3, 5]], before[[0, 1, 2, 3, 5]])
    assert after[4].max() < 0.01


def test_a_pruned_siri_yolo_exports_folded_with_its_switch_and_trains_on(data, tmp_path):
    detector = narrowed(random_detector(data, name="siri-yolo"), smallest_share, 0.2)
    onnx.save(detector_to_onnx(detector), path := tmp_path / "model.onnx")
    session, reopened = onnxruntime.InferenceSession(path), load_detector(path)
    assert not any(isinstance(layer, Branches) for layer in reopened.module.modules())
    for gain in (0.2, 1):
        images = gain * torch.rand(1, 3, SIZE, SIZE)
        expected = outputs_of(detector, images)
        np.testing.assert_allclose(
            session.run(None, {"image": images.numpy()})[0].ravel(), expected, atol=0.01
        )
        torch.testing.assert_close(outputs_of(reopened, images), expected, atol=0.01, rtol=0)
    run = accelc.prune(path, data.file, tmp_path / "run", ratio=0.1, epochs=1, batch=8)
    assert run.parameters < reopened.parameters


@pytest.mark.parametrize("name", ["yolo11n", "msam-yolov5"])
def test_a_network_without_large_kernels_is_not_normalized(data, name, tmp_path):
    save_checkpoint(
        path := tmp_path / "model.safetensors", Checkpoint(random_detector(data, name=name), {}, {})
    )
    with pytest.raises(accelc.InputError, match="no 5x5 convolution: skip this step"):
        accelc.normalize(path, data.file, tmp_path / "run")


def test_yolo11n_learns_drawn_defects(data, tmp_path):
    recipe = {"epochs": 30, "batch": 8, "learning_rate": 0.005, "validate_every": 99}
    run = accelc.train("yolo11n", data.file, tmp_path, size=SIZE, width=WIDTH, **recipe)
    assert run.scores["map50"] > 0.5

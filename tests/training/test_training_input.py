import json

import pytest
import torch
from drawn_data import SIZE, WIDTH, draw_dataset, random_detector
from filelock import FileLock
from safetensors.torch import save_file

import accelc
from accelc.errors import InputError
from accelc.models.training.checkpoint import KEY, Checkpoint, load_checkpoint, save_checkpoint

TINY = {"size": SIZE, "width": WIDTH, "pretrained": False, "epochs": 0}


@pytest.fixture
def small(tmp_path):
    return draw_dataset(tmp_path / "set", train=4, val=2)


def refused(data, message, **options):
    with pytest.raises(InputError, match=message):
        accelc.train("ecsmv3-yolo", data, data.parent / "run", **TINY | options)
    assert not (data.parent / "run").exists()


@pytest.mark.parametrize("split", ["train", "val"])
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 0.5 1.2 0.1 0.1", r"1\.2 is outside 0\.\.1"),
        ("0 -0.1 0.5 0.1 0.1", r"-0\.1 is outside"),
        ("0 30 30 10 10", r".*0\.\.1"),
        ("2 0.5 0.5 0.1 0.1", "there is no class 2"),
        ("0 0.5 0.5", ".* is not `class"),
    ],
)
def test_a_bad_label_is_reported_with_its_file_and_line(small, split, line, message):
    (small.parent / split / "labels" / "1.txt").write_text(f"0 0.5 0.5 0.2 0.2\r\n\r\n{line}\r\n")
    refused(small, rf"{split}.labels.1\.txt, line 3: {message}")


def test_an_empty_data_set_is_reported(small):
    for file in small.parent.glob("train/labels/*"):
        file.write_text("")
    refused(small, r"data\.yaml: .* train split hold no box")
    for file in small.parent.glob("train/images/*"):
        file.unlink()
    refused(small, r"train.images holds no images")


def test_a_broken_image_is_reported(small):
    (small.parent / "val/images/1.png").write_text("not a picture")
    refused(small, r"1\.png as an image")


def test_validation_images_are_not_trained_on(small):
    small.write_text("train: [train/images, val/images]\nval: val/images\nnames: [a, b]\n")
    refused(small, "in both train and val")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 100}, "multiple of 32"),
        ({"epochs": -1}, "--epochs"),
        ({"batch": 1}, "--batch"),
        ({"learning_rate": float("nan")}, "--learning-rate"),
        ({"attention": "self"}, "choose from ecsnet"),
        ({"pretrained": True}, "width of 1"),
        ({"source": "model.safetensors"}, "--from keeps"),
    ],
)
def test_bad_training_options_are_refused(small, options, message):
    refused(small, message, **options)


@pytest.mark.parametrize("goal", [{}, {"ratio": 0.5, "threshold": 0.1}, {"ratio": 1}, {"target_ms": -3}])
def test_pruning_needs_one_sound_goal(small, goal):
    with pytest.raises(InputError, match="--ratio|--target-ms"):
        accelc.prune("model.safetensors", small, **goal)


def test_a_folder_serves_one_run(small, tmp_path):
    model = accelc.train("ecsmv3-yolo", small, tmp_path / "run", **TINY).checkpoint
    written = model.read_bytes()
    with pytest.raises(InputError, match="differs in seed"):
        accelc.train("ecsmv3-yolo", small, model.parent, **TINY, seed=1)
    with FileLock(model.parent / ".lock"), pytest.raises(InputError, match="another run"):
        accelc.train("ecsmv3-yolo", small, model.parent, **TINY)
    (small.parent / "train/labels/0.txt").write_text("")
    with pytest.raises(InputError, match="differs in data"):
        accelc.train("ecsmv3-yolo", small, model.parent, **TINY)
    assert model.read_bytes() == written


def test_other_files_are_no_checkpoints(data, tmp_path):
    path = tmp_path / "model.safetensors"
    save_checkpoint(path, Checkpoint(random_detector(data), {}, {}))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="is damaged"):
        load_checkpoint(path)
    save_file({"weight": torch.zeros(1)}, path)
    with pytest.raises(InputError, match="no accelc checkpoint"):
        accelc.export(path, tmp_path / "model.onnx")
    save_file({"weight": torch.zeros(1)}, path, {KEY: json.dumps({"format": 2})})
    with pytest.raises(InputError, match="format 2"):
        load_checkpoint(path)

"""The whole flow at a tiny size, on drawn images."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from click.testing import CliRunner
from drawn_data import SIZE, WIDTH, draw_dataset, outputs_of

import accelc
from accelc.boards.board import load_board
from accelc.cli import main
from accelc.models.training.checkpoint import load_checkpoint
from accelc.models.training.latency_pruning import estimated_ms
from accelc.models.training.onnx_files import load_detector

NEW = ["--size", SIZE, "--width", WIDTH, "--no-pretrained", "--batch", 8]
TUNING = ["--batch", 8, "--validate-every", 99, "--epochs"]


def command(*words):
    result = CliRunner().invoke(main, [*map(str, words), "--json"])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def detector_of(run):
    return load_detector(Path(run["checkpoint"]))


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return tmp_path_factory.mktemp("my runs")


@pytest.fixture(scope="module")
def trained(data, runs):
    return command(
        "train", "ecsmv3-yolo", data.file, "-o", runs / "train", *NEW, "--learning-rate", 0.005, *TUNING, 40
    )


@pytest.fixture(scope="module")
def slimmed(trained, data, runs):
    normal = command("normalize", trained["checkpoint"], data.file, "-o", runs / "normal", *TUNING, 2)
    return command("prune", normal["checkpoint"], data.file, "-o", runs / "slim", "--ratio", 0.3, *TUNING, 6)


@pytest.fixture(scope="module")
def model(slimmed, runs):
    return Path(command("export", slimmed["checkpoint"], "-o", runs / "model.onnx", "--float16")["model"])


def test_the_loss_falls_and_the_model_learns(trained, runs):
    losses = [entry["loss"] for entry in trained["history"]]
    assert np.mean(losses[-3:]) < 0.7 * np.mean(losses[:3])
    assert trained["map50"] > 0.5
    assert (runs / "train" / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_the_pruned_model_is_smaller_and_still_detects(trained, slimmed):
    assert slimmed["parameters"] < 0.8 * trained["parameters"]
    assert slimmed["map50"] > 0.4


def test_the_export_computes_what_the_checkpoint_does(slimmed, model):
    detector, image = detector_of(slimmed), torch.rand(1, 3, SIZE, SIZE)
    outputs = onnxruntime.InferenceSession(model).run(None, {"image": image.numpy()})
    for ours, theirs in zip(outputs, detector.module(image), strict=True):
        np.testing.assert_allclose(ours, theirs.detach(), atol=0.05)
    torch.testing.assert_close(outputs_of(load_detector(model)), outputs_of(detector), atol=0.05, rtol=0)
    metadata = {entry.key: entry.value for entry in onnx.load(model).metadata_props}
    assert len(json.loads(metadata["accelc.ranges"])["layers"]) > 80


def test_the_export_compiles_with_no_option_and_scores_as_in_training(slimmed, model, data, runs):
    report = command("compile", model, "--board", "ax7z020", "-o", runs / "build")
    assert report["host_ops"] == []
    assert "stored ranges" in report["calibration"]
    assert accelc.load_build(runs / "build").options.names == data.names
    built, in_float = (command("eval", subject, data.file) for subject in (runs / "build", model))
    assert built["map50"] == pytest.approx(in_float["map50"], abs=0.02)
    assert in_float["map50"] == pytest.approx(slimmed["map50"], abs=0.1)


def test_an_export_is_fine_tuned_on_new_classes(slimmed, model, tmp_path):
    other = draw_dataset(tmp_path, ("déchirure", "hole", "splice"), train=8, val=2)
    tuned = command("train", "ecsmv3-yolo", other, "--from", model, "-o", tmp_path / "run", *TUNING, 1)
    before, after = (detector_of(run).module for run in (slimmed, tuned))
    assert set(tuned["ap50"]) == {"déchirure", "hole"}
    assert (after.layout.classes, after.layout.blocks) == (3, before.layout.blocks)
    torch.testing.assert_close(after.stem.conv.weight, before.stem.conv.weight, atol=0.01, rtol=0)


def test_pruning_to_a_latency(slimmed, model, data, runs):
    target = 0.85 * estimated_ms(load_detector(model), load_board("ax7z020"))
    fast = command("prune", model, data.file, "-o", runs / "fast", "--target-ms", target, "--epochs", 0)
    assert 0.9 * target < fast["estimated_ms"] < target
    assert fast["parameters"] < slimmed["parameters"]


def test_a_killed_run_resumes_to_the_same_weights(data, runs):
    words = ["train", "ecsmv3-yolo", data.file, *NEW, "--epochs", 4, "-o"]
    line = [sys.executable, "-m", "accelc", *map(str, [*words, runs / "killed"])]
    with subprocess.Popen(line, stderr=subprocess.PIPE, env=os.environ | {"OMP_NUM_THREADS": "1"}) as process:
        assert any(text.startswith(b"epoch 1/4") for text in process.stderr)
        process.kill()
    done = load_checkpoint(runs / "killed" / "resume.safetensors").notes["history"]
    resumed, whole = command(*words, runs / "killed"), command(*words, runs / "whole")
    assert 1 <= len(done) < len(resumed["history"]) == 4
    assert resumed["history"][: len(done)] == done
    weights = (detector_of(run).module.state_dict() for run in (resumed, whole))
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    assert command(*words, runs / "killed") == resumed

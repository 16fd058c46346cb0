"""The shipped model, compiled with no options."""

import subprocess
import sys
from pathlib import Path

import pytest

import accelc
from accelc.models.training.onnx_files import load_detector

MODEL = Path(__file__).resolve().parents[2] / "models" / "pretrained" / "ecsmv3-yolo-belt.onnx"


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    return accelc.compile(MODEL, output=tmp_path_factory.mktemp("belt")).build.folder


def test_the_shipped_model_can_be_trained_further():
    detector = load_detector(MODEL)
    assert "Tear" in detector.names
    assert detector.parameters <= 6_300_000


def test_the_rtl_finds_the_tear_in_the_demos_picture(build, tmp_path):
    picture = tmp_path / "belt.png"
    subprocess.run([sys.executable, "-m", "accelc.models.belt_picture", picture], check=True)
    (found,) = accelc.run(build, picture, backend="rtl").detections
    assert found["name"] == "Tear"
    assert found["box"] == pytest.approx([185, 75, 235, 340], abs=25)


def test_the_build_keeps_its_accuracy(build, shared):
    scores = accelc.evaluate(build, shared / "data" / "belt" / "data.yaml").as_json()
    assert scores["ap50"]["Tear"] > 0.74

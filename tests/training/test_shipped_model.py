from pathlib import Path

import accelc
from accelc.models.training.onnx_files import load_detector

MODEL = Path(__file__).resolve().parents[2] / "models" / "pretrained" / "ecsmv3-yolo-belt.onnx"


def test_the_shipped_model_can_be_trained_further():
    detector = load_detector(MODEL)
    assert "Tear" in detector.names
    assert detector.parameters <= 6_300_000


def test_the_shipped_model_finds_tears(shared):
    assert accelc.evaluate(MODEL, shared / "data" / "belt" / "data.yaml").figures["ap50"]["Tear"] > 0.7

"""From pictures to boxes, classes and scores, with networks whose weights are set by hand."""

import cv2
import numpy as np
import pytest
from onnx_models import Net

import accelc
from accelc.compiler.inputs.images import read_frames

RED, BLUE = (0, 0, 255), (255, 0, 0)
DETECTOR = accelc.image_options(color="rgb", std=255, resize="letterbox", decoder="yolo", anchors="8,8")


def scene(colour, row, column):
    """Letterboxed into 32x32, its square fills one cell."""
    picture = np.zeros((32, 64, 3), np.uint8)
    picture[16 * row : 16 * row + 16, 16 * column : 16 * column + 16] = colour
    return picture


def save(path, picture):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", picture)[1].tobytes())


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    """A folder with a data set, a model that finds red and blue squares, and its build."""
    folder = tmp_path_factory.mktemp("detector")
    for name, index, row, column in (("a.png", 0, 0, 1), ("b.PNG", 1, 1, 3)):
        save(folder / "valid/images" / name, scene((RED, BLUE)[index], row, column))
        (folder / "valid/labels").mkdir(exist_ok=True)
        (folder / f"valid/labels/{name[0]}.txt").write_text(
            f"{index} {column / 4 + 1 / 8} {row / 2 + 1 / 4} .25 .5"
        )
    for name in ("no label file.png", "empty.png"):
        save(folder / "valid/images" / name, scene(0, 0, 0))
    (folder / "valid/labels/empty.txt").touch()
    (folder / "data.yaml").write_text("train: valid/images\nvalid: valid/images\nnames: [red, blue]")

    net, weights = Net(), np.zeros((7, 3, 1, 1))
    weights[4:, :, 0, 0] = [[20, -40, 20], [20, 0, 0], [0, 0, 20]]
    cells = net.op("AveragePool", net.input(1, 3, 32, 32), kernel_shape=[8, 8], strides=[8, 8])
    model = net.save(folder / "model.onnx", net.op("Conv", cells, weights, [0.0, 0, 0, 0, -10, -10, -10]))
    accelc.compile(model, output=folder / "build", calib=folder / "data.yaml", options=DETECTOR)
    return folder


def test_run_draws_the_boxes(detector, tmp_path):
    result = accelc.run(detector / "build", detector / "valid/images", results=tmp_path)
    assert [(box["image"][-5:], box["name"]) for box in result.detections] == [
        ("a.png", "red"),
        ("b.PNG", "blue"),
    ]
    assert result.detections[1]["box"] == pytest.approx([48, 16, 64, 32], abs=0.01)
    assert "blue 1.00 at 48, 16, 64, 32" in result.describe() and len(result.written) == 4
    drawn = cv2.imread(str(tmp_path / "b.boxes.jpg"))
    assert drawn.shape == (32, 64, 3) and drawn[24, 48, 1] > 50


def test_run_on_a_video(detector, tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "belt.AVI"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 32))
    for column in range(3):
        video.write(scene(RED, 1, column))
    video.release()
    result = accelc.run(detector / "build", tmp_path / "belt.AVI", results=tmp_path / "out")
    assert [round(box["box"][0]) for box in result.detections] == [0, 16, 32]
    assert len(list(read_frames(tmp_path / "out/belt.boxes.mp4"))) == 3
    (tmp_path / "broken.mp4").write_text("not a video")
    with pytest.raises(accelc.InputError, match=r"broken\.mp4"):
        accelc.run(detector / "build", tmp_path / "broken.mp4")


@pytest.mark.parametrize("subject", ["model.onnx", "build"])
def test_map(detector, subject):
    options = DETECTOR if subject == "model.onnx" else None
    figures = accelc.evaluate(detector / subject, detector / "data.yaml", options=options).as_json()
    assert figures["ap50"] == {"red": 1, "blue": 1} and figures["images"] == 4
    assert [figures[key] for key in ("map50", "map50_95", "precision", "recall")] == [1, 1, 1, 1]


def test_eval_does_not_guess(detector):
    model, data = detector / "model.onnx", detector / "data.yaml"
    with pytest.raises(accelc.InputError, match="--decoder"):
        accelc.evaluate(model, data, options=accelc.image_options(color="rgb"))
    with pytest.raises(accelc.InputError, match="--color"):
        accelc.evaluate(model, data, options=accelc.image_options(decoder="yolo"))


def test_classes_and_top1(tmp_path):
    for name, colour in (("blue/1", BLUE), ("blue/2", BLUE), ("red/1", RED), ("red/mislabelled", BLUE)):
        save(tmp_path / f"data/val/{name}.png", scene(colour, 0, 0))
    net = Net()
    means = net.op("Flatten", net.op("GlobalAveragePool", net.input(1, 3, 16, 16)))
    model = net.save(tmp_path / "model.onnx", net.op("MatMul", means, [[0.0, 9], [0, 0], [9, 0]]))
    options = accelc.image_options(preset="inception")
    accelc.compile(model, output=tmp_path / "build", options=options)
    assert [found["class"] for found in accelc.run(tmp_path / "build", tmp_path / "data").classes] == [
        0,
        0,
        1,
        0,
    ]
    for subject in (model, tmp_path / "build"):
        assert accelc.evaluate(subject, tmp_path / "data", options=options).figures == {
            "top1": 0.75,
            "commonest": 0.5,
        }


def test_yolox_keeps_its_map(shared, tmp_path):
    model, data = shared / "models/yolox_nano_416.onnx", shared / "data/coco/config.yaml"
    options = accelc.image_options(preset="yolox")
    accelc.compile(model, output=tmp_path, calib=data, options=options)
    in_float, on_golden = (
        accelc.evaluate(one, data, options=options).figures["map50"] for one in (model, tmp_path)
    )
    assert in_float > 0.45 and in_float - on_golden <= 0.005

import numpy as np
import pytest

from accelc import InputError, image_options
from accelc.compiler.inputs.preprocessing import Placement
from accelc.compiler.inputs.samples import Sample
from accelc.golden.graph import Shape
from accelc.models.decoders import Candidates, class_scores, detect, suppress

SIZE = Shape(3, 64, 96)
TENSOR = Sample("x", {})
ANCHORS = "4,6, 8,10, 20,30, 40,50"


def only_box(outputs, sample=TENSOR, **options):
    found = detect(dict(enumerate(outputs)), SIZE, image_options(**options), sample, 0.25)
    assert found.classes.tolist() == [1] and found.class_count == 2
    return found.boxes[0].tolist()


@pytest.mark.parametrize(("decoder", "box"), [("yolo", [32, 19, 56, 29]), ("yolov5", [39, 19, 57, 29])])
@pytest.mark.parametrize("fields_last", [False, True])
def test_anchor_heads_in_any_order(decoder, box, fields_last):
    coarse, fine = np.full((1, 2, 7, 2, 3), -20.0), np.full((1, 2, 7, 4, 6), -20.0)
    fine[0, 1, :, 1, 2] = [np.log(3), 0, np.log(3), 0, 20, -20, 20]
    heads = [
        np.moveaxis(head, 2, -1) if fields_last else head.reshape(1, 14, *head.shape[3:])
        for head in (coarse, fine)
    ]
    assert only_box(heads, decoder=decoder, anchors=ANCHORS) == pytest.approx(box, abs=1e-3)
    with pytest.raises(InputError, match="--anchors"):
        only_box(heads, decoder=decoder)


def test_yolox_rows_run_over_the_strides():
    rows = np.zeros((1, 96 + 24 + 6, 7))
    rows[0, 96 + 1 * 6 + 2] = [0.5, 0.25, np.log(2), 0, 0.9, 0.1, 0.8]
    assert only_box([rows], decoder="yolox") == pytest.approx([24, 12, 56, 28])


def test_decoded_rows_and_their_way_back_to_the_picture():
    rows = np.zeros((1, 20, 7))
    rows[0, 3] = [40, 30, 20, 40, 0.9, 0.1, 0.8]
    assert only_box([rows], decoder="yolo") == [30, 10, 50, 50]
    columns = np.delete(rows, 4, axis=2).swapaxes(1, 2)
    letterboxed = Sample("x", {}, np.zeros((64, 192, 3)), Placement(0, 16, 96, 32))
    assert only_box([columns], letterboxed, decoder="ultralytics") == pytest.approx([60, 0, 100, 64])
    for decoder, outputs in (("yolox", rows), ("ultralytics", rows), ("yolo", columns)):
        with pytest.raises(InputError, match="choose another --decoder"):
            only_box([outputs], decoder=decoder)


def test_suppression_is_within_each_class_and_keeps_100():
    boxes = np.array([[10, 10, 10, 10], [11, 10, 10, 10], [14, 10, 10, 10]])
    found = suppress(Candidates(boxes, np.array([[0.9, 0], [0.8, 0.7], [0.6, 0]])), 0.1)
    assert found.scores.tolist() == [0.9, 0.7, 0.6] and found.classes.tolist() == [0, 1, 0]
    assert len(suppress(Candidates(boxes, np.ones((3, 150))), 0.1).boxes) == 100
    assert suppress(Candidates(boxes, np.zeros((3, 2))), 0.1).boxes.shape == (0, 4)


def test_a_softmax_is_applied_once():
    scores = class_scores({"y": np.log([[1.0, 3.0]])})
    assert scores == pytest.approx([0.25, 0.75]) and class_scores({"y": scores[None]}) == pytest.approx(
        scores
    )

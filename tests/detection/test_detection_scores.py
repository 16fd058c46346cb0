import numpy as np
import pytest

from accelc import InputError
from accelc.compiler.inputs.examples import class_numbers
from accelc.compiler.inputs.labels import Labels, read_labels
from accelc.models.decoders import Detections
from accelc.models.metrics import match, score_detections


def square(left):
    return [left, 0, left + 10, 10]


def test_a_worked_example():
    # Class 0: a hit, its duplicate, a hit that overlaps by 9/11, and one box missed. Class 1 is never found.
    truth = Labels(np.array([0, 0, 0, 1]), np.array([square(0), square(20), square(40), square(60)]))
    boxes = np.array([square(0), square(0), square(21), square(60)])
    found = Detections(boxes, np.array([0.9, 0.8, 0.7, 0.6]), np.array([0, 0, 0, 2]), 3)
    scores = score_detections([match(found, truth)])
    loose, tight = (34 + 33 * 2 / 3) / 101, 34 / 101
    assert scores.ap50 == pytest.approx({0: loose, 1: 0})
    assert scores.map50 == pytest.approx(loose / 2)
    assert scores.map50_95 == pytest.approx((7 * loose + 3 * tight) / 20)
    assert (scores.precision, scores.recall, scores.confidence) == pytest.approx((1 / 3, 1 / 3, 0.7))


def test_labels_as_people_save_them(tmp_path):
    path = tmp_path / "a.txt"
    path.write_bytes("\ufeff1 0.5 0.5 0.2 0.4\r\n\r\n0.0\t.1 .1  .3 .1 .2 .5 \r\n".encode())
    labels = read_labels(path, 2)
    assert labels.classes.tolist() == [1, 0]
    np.testing.assert_allclose(labels.boxes, [[0.4, 0.3, 0.6, 0.7], [0.1, 0.1, 0.3, 0.5]])


@pytest.mark.parametrize(
    "line", ["2 .5 .5 .1 .1", "0 50 50 10 10", "0 .5 .5 .1", "cat .5 .5 .1 .1", "0 nan 0 0 0"]
)
def test_a_bad_label_names_its_line(line, tmp_path):
    (tmp_path / "a.txt").write_text(f"0 .5 .5 .1 .1\n{line}\n")
    with pytest.raises(InputError, match=r"a\.txt, line 2"):
        read_labels(tmp_path / "a.txt", 2)


def test_class_folders():
    def classes(folders, names=None, count=3):
        return class_numbers(folders, names, count)

    assert classes(["dog", "ant", "cat"]) == [2, 0, 1]
    assert classes(["dog", "ant"], ["dog", "cat", "ant"]) == [0, 2]
    assert classes(["10", "2"], count=11) == [10, 2]
    with pytest.raises(InputError, match="a folder for every class"):
        classes(["dog", "ant"])
    assert classes(["n2", "n1"], ["tear", "hole"], 2) == [1, 0]
    for folders in (["Tear", "Hole"], ["tear", "rust"]):
        with pytest.raises(InputError, match="exactly as its class"):
            classes(folders, ["tear", "hole"], 2)

"""False alarms and mAP by brightness, in `eval`."""

import cv2
import numpy as np
from belt_video import COLOURS, SIDE

import accelc


def test_false_alarms_and_brightness(detector, tmp_path):
    # The grey of the belt, whether a mark fills one cell, and whether that cell has a label.
    cases = [(20, True, True), (40, True, True), (100, False, True), (230, True, False), (240, False, False)]
    for folder in ("images", "labels"):
        (tmp_path / folder).mkdir()
    for grey, marked, labelled in cases:
        picture = np.full((SIDE, SIDE, 3), grey, np.uint8)
        picture[:8, :8] = COLOURS["tear"] if marked else grey
        cv2.imwrite(f"images/{grey}.png", picture)
        (tmp_path / f"labels/{grey}.txt").write_text(f"0 {1 / 32} {1 / 32} {1 / 16} {1 / 16}" * labelled)
    (tmp_path / "data.yaml").write_text("val: images\nnames: [tear, hole]")
    scores = accelc.evaluate(detector, tmp_path / "data.yaml")
    assert scores.figures["false_alarms_per_image"] == 1 / 5
    assert [tuple(band.values()) for band in scores.figures["by_brightness"]] == [
        ([0, 63], 2, 1, 1, 0),
        ([64, 127], 1, 0, 0, 0),
        ([192, 255], 2, None, None, 0.5),
    ]
    assert "0.200 false alarms an image" in scores.describe() and "192-255" in scores.describe()

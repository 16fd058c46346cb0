"""Films a generated belt, whose tears are red and whose holes are blue."""

from typing import NamedTuple

import cv2
import numpy as np

SPEED, LENGTH, FPS, SCALE = 0.5, 4.0, 10, 0.005
SIDE = 128
COLOURS = {"tear": (30, 30, 250), "hole": (250, 30, 30)}
QUARTER_TURNS = {"right": 0, "up": 1, "left": 2, "down": 3}


class Defect(NamedTuple):
    name: str
    position: float
    across: float = 0.32
    length: float = 0.1
    width: float = 0.08


def surface(defects, rough=True, seed=0):
    """The whole loop, a column for each position."""
    columns = round(LENGTH / SCALE)
    grain = cv2.GaussianBlur(np.random.default_rng(seed).normal(0, 40, (SIDE, columns)), (0, 0), 1)
    strip = np.repeat(70 + rough * grain[..., None], 3, axis=2)
    for name, position, across, length, width in defects:
        left, right, top, bottom = (
            round((middle + side * size / 2) / SCALE)
            for middle, size in ((position, length), (across, width))
            for side in (-1, 1)
        )
        strip[top:bottom, np.arange(left, right) % columns] = COLOURS[name]
    return strip


def picture(strip, seconds, offset=0.0, direction="right", speed=SPEED):
    locations = offset + (np.arange(SIDE) + 0.5 - SIDE / 2) * SCALE
    columns = np.floor((speed * seconds - locations) / SCALE).astype(int) % strip.shape[1]
    noise = np.random.default_rng(round(1000 * seconds)).normal(0, 2, (SIDE, SIDE, 1))
    shot = np.rot90(strip[:, columns] + noise, QUARTER_TURNS[direction])
    return np.ascontiguousarray(shot.clip(0, 255), np.uint8)


def film(path, defects, seconds, *, hidden=(), rough=True, fps=FPS, **camera):
    """The frames in `hidden` show no defect."""
    marked, clean = surface(defects, rough), surface([], rough)
    codec = cv2.VideoWriter.fourcc(*("MJPG" if path.suffix.lower() == ".avi" else "mp4v"))
    video = cv2.VideoWriter(str(path), codec, fps, (SIDE, SIDE))
    for index in range(round(seconds * fps)):
        video.write(picture(clean if index in hidden else marked, index / fps, **camera))
    video.release()
    return path


def apart(first, second):
    """On the loop."""
    return abs((first - second + LENGTH / 2) % LENGTH - LENGTH / 2)

"""Training samples: mosaic, an affine map or a crop, flips, lighting and noise."""

from typing import NamedTuple

import cv2
import numpy as np

from accelc.compiler.inputs.preprocessing import LETTERBOX_GREY
from accelc.golden.graph import Array
from accelc.models.training.data import Split, fitted

ZOOM = 1.35
SHIFT = 0.1
MOSAIC_SHIFT = 0.3
# Turning a long thin object loosens its box, so the angles stay small.
DEGREES = 2.0
FLIP_CHANCES = (0.5, 0.25)
"""Left to right, and top to bottom."""
GAIN, TINT = 0.3, 0.06
NOISE_CHANCE, NOISE_LEVEL = 0.2, 8
LEAST_VISIBLE = 0.2
LEAST_SIDE = 2
LEAST_CROP = 0.8


class Scene(NamedTuple):
    picture: Array
    classes: Array
    boxes: Array
    """[N, 4]: left, top, right and bottom, in pixels."""


def _scene(split: Split, index: int, size: int) -> Scene:
    picture, labels = fitted(split.picture(index), size), split.labels[index]
    return Scene(picture, labels.classes, labels.boxes.clip(0, 1) * (picture.shape[1::-1] * 2))


def mosaic(scenes: list[Scene], size: int) -> Scene:
    """Four scenes that meet at the centre of a canvas twice their size."""
    canvas, boxes = np.full((2 * size, 2 * size, 3), LETTERBOX_GREY, np.uint8), []
    for quarter, scene in enumerate(scenes):
        height, width, _ = scene.picture.shape
        left, top = size if quarter % 2 else size - width, size if quarter // 2 else size - height
        canvas[top : top + height, left : left + width] = scene.picture
        boxes.append(scene.boxes + [left, top] * 2)
    return Scene(canvas, np.concatenate([scene.classes for scene in scenes]), np.concatenate(boxes))


def _random_map(scene: Scene, size: int, shift: float, random: np.random.Generator) -> Array:
    """[2, 3]: zooms, turns, shears and flips about the centre, and then shifts."""
    turn, shear = np.radians(random.uniform(-DEGREES, DEGREES, 2))
    linear = np.array([[np.cos(turn), np.tan(shear) - np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    linear *= ZOOM ** random.uniform(-1, 1) * np.where(random.random(2) < FLIP_CHANCES, -1, 1)
    centre = size * (0.5 + random.uniform(-shift, shift, 2))
    return np.column_stack([linear, centre - linear @ scene.picture.shape[1::-1] / 2])


def transform(scene: Scene, matrix: Array, size: int) -> Scene:
    """Drops the boxes that have mostly left the picture."""
    linear, offset = matrix[:, :2], matrix[:, 2]
    # OpenCV counts from the centre of a pixel, and boxes from its corner.
    by_centres = np.column_stack([linear, offset + linear.sum(1) / 2 - 0.5])
    picture = cv2.warpAffine(scene.picture, by_centres, (size, size), borderValue=(LETTERBOX_GREY,) * 3)
    # An object touches its box's edges and seldom fills the corners, so follow the ellipse within.
    centres = (scene.boxes[:, :2] + scene.boxes[:, 2:]) / 2 @ linear.T + offset
    reaches = np.sqrt(((scene.boxes[:, 2:] - scene.boxes[:, :2]) / 2) ** 2 @ (linear**2).T)
    boxes = np.hstack([centres - reaches, centres + reaches]).clip(0, size)
    sides = boxes[:, 2:] - boxes[:, :2]
    kept = (sides.min(1) >= LEAST_SIDE) & (sides.prod(1) >= LEAST_VISIBLE * 4 * reaches.prod(1))
    return Scene(picture, scene.classes[kept], boxes[kept])


def _relight(picture: Array, random: np.random.Generator) -> Array:
    gains = (1 + random.uniform(-GAIN, GAIN)) * (1 + random.uniform(-TINT, TINT, 3))
    picture = cv2.transform(picture, np.diag(gains))
    if random.random() >= NOISE_CHANCE:
        return picture
    noise = random.standard_normal(picture.shape, np.float32) * random.uniform(0, NOISE_LEVEL)
    return np.clip(picture + noise, 0, 255).astype(np.uint8)


def augmented(
    split: Split, index: int, size: int, mosaic_chance: float, random: np.random.Generator
) -> Scene:
    if random.random() < mosaic_chance:
        indices = random.permutation([index, *random.integers(len(split), size=3)])
        scene, shift = mosaic([_scene(split, other, size) for other in indices], size), MOSAIC_SHIFT
    else:
        scene, shift = _scene(split, index, size), SHIFT
    scene = transform(scene, _random_map(scene, size, shift, random), size)
    return scene._replace(picture=_relight(scene.picture, random))


def cropped(split: Split, index: int, random: np.random.Generator) -> Scene:
    """For a classifier: a random crop, flipped and relit. Its one box is all of it."""
    size = split.size
    sides = np.rint(size * random.uniform(LEAST_CROP, 1, 2)).astype(int)
    (top, left), (height, width) = random.integers(size - sides + 1), sides
    across, down = np.where(random.random(2) < FLIP_CHANCES, -1, 1)
    window = split.picture(index)[top : top + height, left : left + width][::down, ::across]
    picture = _relight(cv2.resize(window, (size, size)), random)
    return Scene(picture, split.labels[index].classes, np.array([[0, 0, size, size]]))

"""The truth about a data set's images, from YOLO label files."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from accelc.compiler.inputs.dataset import read_text
from accelc.errors import InputError
from accelc.golden.graph import Array

# Labelling tools let a box stray a little past the edge. More than this means pixels.
LARGEST_COORDINATE = 1.5


class Labels(NamedTuple):
    classes: Array
    boxes: Array
    """[N, 4]: left, top, right and bottom, as shares of the image."""


def _label_folders(folder: Path) -> list[Path]:
    """The last `images` of the path becomes `labels`. Darknet keeps labels beside the images."""
    for parent in (folder, *folder.parents):
        if parent.name.lower() == "images":
            siblings = sorted(path for path in parent.parent.iterdir() if path.name.lower() == "labels")
            return [*(sibling / folder.relative_to(parent) for sibling in siblings), folder]
    return [folder]


def label_files(images: Sequence[Path]) -> list[Path | None]:
    """An image without one shows no objects."""
    listings: dict[Path, dict[str, Path]] = {}
    for folder in {image.parent for image in images}:
        places = reversed(_label_folders(folder.absolute()))
        listings[folder] = {path.stem: path for place in places for path in place.glob("*.[tT][xX][tT]")}
    return [listings[image.parent].get(image.stem) for image in images]


def find_label_files(images: Sequence[Path]) -> list[Path | None]:
    """Refuses images of which none has one."""
    files = label_files(images)
    if not any(files):
        raise InputError(
            f"no image has a label file: for images/{images[0].name} it would be labels/{images[0].stem}.txt"
        )
    return files


def _box(numbers: Array) -> Array:
    if len(numbers) == 4:
        return np.concatenate([numbers[:2] - numbers[2:] / 2, numbers[:2] + numbers[2:] / 2])
    outline = numbers.reshape(-1, 2)
    return np.concatenate([outline.min(axis=0), outline.max(axis=0)])


def read_labels(path: Path | None, class_count: int) -> Labels:
    """Each line is `class cx cy w h`, or a class and the points of an outline, which stands for its box."""
    classes, boxes = [], []
    for number, line in enumerate(read_text(path).splitlines() if path else (), 1):
        if not line.strip():
            continue
        try:
            index, *rest = map(float, line.split())
        except ValueError:
            index, rest = 0, []
        numbers, place = np.array(rest), f"{path}, line {number}"
        if len(numbers) < 4 or len(numbers) % 2 or not np.isfinite(numbers).all():
            raise InputError(f"{place}: {line.strip()[:60]!r} is not `class cx cy w h`")
        if not (index.is_integer() and 0 <= index < class_count):
            raise InputError(f"{place}: there is no class {index:g}; they run from 0 to {class_count - 1}")
        if np.abs(numbers).max() > LARGEST_COORDINATE or (len(numbers) == 4 and numbers[2:].min() < 0):
            raise InputError(f"{place}: coordinates must be shares of the image, in 0..1")
        classes.append(int(index))
        boxes.append(_box(numbers))
    return Labels(np.array(classes, int), np.reshape(boxes, (-1, 4)))

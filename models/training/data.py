"""A YOLO-format data set, checked whole before training starts."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
from tqdm import tqdm

from accelc.compiler.inputs.dataset import load_dataset, read_text
from accelc.compiler.inputs.images import read_image
from accelc.errors import InputError
from accelc.golden.graph import Array
from accelc.models.labels import Labels, find_label_files, read_labels

ROUNDING = 1e-4
CACHE_BYTES = 2 << 30
"""For each split. Pictures beyond it are decoded each time."""


def _checked_labels(file: Path | None, class_count: int) -> Labels:
    """Stricter than scoring, which lets a number stray past the edge."""
    labels = read_labels(file, class_count)
    for number, line in enumerate(read_text(file).splitlines() if file else (), 1):
        if stray := [word for word in line.split()[1:] if not -ROUNDING <= float(word) <= 1 + ROUNDING]:
            raise InputError(f"{file}, line {number}: {stray[0]} is outside 0..1; give shares of the image")
    return labels


class Split:
    """Pictures are BGR, and no larger than `size`."""

    def __init__(self, files: Sequence[Path], class_count: int, size: int) -> None:
        self.files, self.size = files, size
        self.labels: list[Labels] = [_checked_labels(file, class_count) for file in find_label_files(files)]
        self.sides: list[tuple[int, int]] = []
        """Width and height."""
        self._cache: list[Array] = []
        used = 0
        for index in tqdm(range(len(files)), "reading", unit="image", leave=False, delay=2, disable=None):
            picture = self.picture(index)
            self.sides.append((picture.shape[1], picture.shape[0]))
            used += picture.nbytes
            if used <= CACHE_BYTES:
                self._cache.append(picture)

    def __len__(self) -> int:
        return len(self.files)

    def picture(self, index: int) -> Array:
        if index < len(self._cache):
            return self._cache[index]
        picture = read_image(self.files[index])
        return fitted(picture, self.size) if max(picture.shape[:2]) > self.size else picture

    def fingerprint(self) -> str:
        """Tells a resumed run that its data has changed."""
        digest = hashlib.sha256()
        for file, labels in zip(self.files, self.labels, strict=True):
            digest.update(ascii((file.name, labels.classes.tolist(), labels.boxes.tolist())).encode())
        return digest.hexdigest()


def fitted(picture: Array, size: int) -> Array:
    """With its longer side at `size`, resized as a build's preprocessing does."""
    scale = size / max(picture.shape[:2])
    return cv2.resize(picture, [max(1, round(side * scale)) for side in picture.shape[1::-1]])


@dataclass(frozen=True)
class TrainingData:
    file: Path
    names: tuple[str, ...]
    train: Split
    validation: Split


def load_training_data(path: Path, size: int) -> TrainingData:
    dataset = load_dataset(path)
    names = dataset.names
    if not names:
        raise InputError(f"{path} names no classes: add a line such as `names: [tear, hole]`")
    files = {split: dataset.images(split) for split in ("train", "val")}
    if shared := {file.resolve() for file in files["train"]} & {file.resolve() for file in files["val"]}:
        raise InputError(f"{path}: {min(shared)} is in both train and val; keep the splits apart")
    splits = {split: Split(images, len(names), size) for split, images in files.items()}
    for split, images in splits.items():
        if not any((labels.boxes[:, 2:] > labels.boxes[:, :2]).all(1).any() for labels in images.labels):
            raise InputError(f"{path}: the label files of the {split} split hold no box; label some objects")
    return TrainingData(path, names, splits["train"], splits["val"])

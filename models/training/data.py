"""A data set, checked whole before training starts."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from accelc.compiler.inputs.dataset import open_split, read_text, split_spellings
from accelc.compiler.inputs.examples import Example, class_examples
from accelc.compiler.inputs.filters import filtered
from accelc.compiler.inputs.labels import Labels, find_label_files, label_files, read_labels
from accelc.compiler.inputs.options import ImageOptions
from accelc.errors import InputError
from accelc.golden.graph import Array

SPLITS = ("train", "val")
PLAIN = ImageOptions()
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
    """Pictures are BGR, and no larger than `size`. They have passed the filters of `options`."""

    def __init__(
        self, examples: Sequence[Example], labels: list[Labels], size: int, options: ImageOptions
    ) -> None:
        self.examples, self.labels, self.size, self.options = examples, labels, size, options
        self.sides: list[tuple[int, int]] = []
        """Width and height."""
        self._cache: list[Array] = []
        used = 0
        for index in tqdm(range(len(examples)), "reading", unit="image", leave=False, delay=2, disable=None):
            picture = self.picture(index)
            self.sides.append((picture.shape[1], picture.shape[0]))
            used += picture.nbytes
            if used <= CACHE_BYTES:
                self._cache.append(picture)

    def __len__(self) -> int:
        return len(self.examples)

    def picture(self, index: int) -> Array:
        if index < len(self._cache):
            return self._cache[index]
        picture = self.examples[index].read()
        if self.options.resize == "stretch":
            picture = cv2.resize(picture, (self.size, self.size))
        elif max(picture.shape[:2]) > self.size or self.options.steps:
            picture = fitted(picture, self.size)
        return filtered(picture, self.options)

    def fingerprint(self) -> str:
        """Tells a resumed run that its data has changed."""
        digest = hashlib.sha256()
        for example, labels in zip(self.examples, self.labels, strict=True):
            digest.update(ascii((example.file.name, labels.classes.tolist(), labels.boxes.tolist())).encode())
        return digest.hexdigest()


def fitted(picture: Array, size: int) -> Array:
    """With its longer side at `size`, resized as a build's preprocessing does."""
    scale = size / max(picture.shape[:2])
    return cv2.resize(picture, [max(1, round(side * scale)) for side in picture.shape[1::-1]])


@dataclass(frozen=True)
class TrainingData:
    file: Path
    """The YAML file, or the folder of the training split."""
    names: tuple[str, ...]
    train: Split
    validation: Split


Labelled = tuple[list[Example], list[Labels]]


def _with_boxes(path: Path, split: str, files: Sequence[Path], class_count: int) -> Labelled:
    labels = [_checked_labels(file, class_count) for file in find_label_files(files)]
    if not any((own.boxes[:, 2:] > own.boxes[:, :2]).all(1).any() for own in labels):
        raise InputError(f"{path}: the label files of the {split} split hold no box; label some objects")
    return [Example(file) for file in files], labels


def _with_classes(path: Path, split: str, files: Sequence[Path], names: tuple[str, ...]) -> Labelled:
    """Each example is one object."""
    examples = class_examples(files, names)
    if path.is_dir() and (astray := [file for file in files if len(file.relative_to(path).parts) != 3]):
        raise InputError(
            f"{astray[0]} is not directly in a class's folder: keep images as {split}/CLASS/IMAGE"
        )
    numbers: dict[str | None, int] = {name: number for number, name in enumerate(names)}
    if not any(map(str.isdecimal, names)):
        numbers |= {str(number): number for number in range(len(names))}
    if stray := next((example for example in examples if example.label not in numbers), None):
        raise InputError(
            f"{stray.file} has no label file, and its folder is none of the classes "
            f"({', '.join(names[:8])}): put each image in a folder with its class's name"
        )
    if split == "train" and len({example.label for example in examples}) < 2:
        raise InputError(
            f"{path}: the train split has one class; give a folder of images for each of two or more"
        )
    return examples, [
        Labels(np.array([numbers[example.label]]), np.array([example.box or (0, 0, 1, 1)]))
        for example in examples
    ]


def load_training_data(path: Path, size: int, options: ImageOptions = PLAIN) -> TrainingData:
    """`options` are the network's. A classifier also takes class folders, with or without a YAML file."""
    classifies = options.decoder == "classes"
    if path.is_dir() and not classifies:
        raise InputError(f"{path} is a folder, and a detector needs boxes: give the data set's YAML file")
    if path.is_dir() and not all(
        any((path / name).is_dir() for name in split_spellings(split)) for split in SPLITS
    ):
        raise InputError(
            f"{path} needs the folders train and val, each with a folder of images for each class"
        )
    (train, names), (validation, _) = (open_split(path, split) for split in SPLITS)
    if classifies and not names and not any(label_files(train)):
        names = tuple(sorted({file.parent.name for file in train}))
    if not names:
        remedy = "give a YAML file with" if path.is_dir() else "add"
        raise InputError(f"{path} names no classes: {remedy} a line such as `names: [tear, hole]`")
    if shared := {file.resolve() for file in train} & {file.resolve() for file in validation}:
        raise InputError(f"{path}: {min(shared)} is in both train and val; keep the splits apart")
    first, second = (
        _with_classes(path, split, files, names)
        if classifies
        else _with_boxes(path, split, files, len(names))
        for split, files in zip(SPLITS, (train, validation), strict=True)
    )
    # Validation runs a build's whole preprocessing, filters included.
    splits = Split(*first, size, options), Split(*second, size, ImageOptions(resize=options.resize))
    return TrainingData(path / "train" if path.is_dir() else path, names, *splits)

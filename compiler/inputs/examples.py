"""What a classifier learns from and is scored on: pictures in class folders, or crops of labelled boxes."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from accelc.compiler.inputs.images import read_image
from accelc.compiler.inputs.labels import label_files, read_labels
from accelc.errors import InputError
from accelc.golden.graph import Array

CONTEXT, LEAST_CONTEXT = 0.1, 4
"""A crop goes beyond its box on each side by this share of the box, and by at least this many pixels."""


class LastPicture:
    """Decodes a picture once for all of its boxes."""

    def __init__(self) -> None:
        self.pictures: dict[Path, Array] = {}

    def __call__(self, file: Path) -> Array:
        if file not in self.pictures:
            self.pictures = {file: read_image(file)}
        return self.pictures[file]


class Example(NamedTuple):
    file: Path
    label: str | None = None
    """The name of its class."""
    box: tuple[float, ...] | None = None
    """Left, top, right and bottom, as shares of the picture. None is all of it."""
    reader: Callable[[Path], Array] = read_image

    @property
    def name(self) -> str:
        place = "" if self.box is None else "[" + ",".join(f"{edge:.3f}" for edge in self.box) + "]"
        return f"{self.file}{place}"

    def read(self) -> Array:
        picture = self.reader(self.file)
        if self.box is None:
            return picture
        (height, width, _), (left, top, right, bottom) = picture.shape, self.box
        return picture[_span(top, bottom, height), _span(left, right, width)]


def _span(low: float, high: float, pixels: int) -> slice:
    context = max(CONTEXT * (high - low) * pixels, LEAST_CONTEXT)
    return slice(max(0, math.floor(low * pixels - context)), math.ceil(high * pixels + context))


def box_examples(images: Sequence[Path], names: Sequence[str] | None) -> list[Example] | None:
    """One for each labelled box, or None if this is no detection data set."""
    if not names or not any(files := label_files(images)):
        return None
    examples, reader = [], LastPicture()
    for image, file in zip(images, files, strict=True):
        labels = read_labels(file, len(names))
        for index, box in zip(labels.classes, np.clip(labels.boxes, 0, 1).tolist(), strict=True):
            examples.append(Example(image, names[index], tuple(box), reader))
    if not examples:
        raise InputError(f"the label files of {images[0].parent} hold no box: label some objects")
    return examples


def class_examples(images: Sequence[Path], names: Sequence[str] | None) -> list[Example]:
    return box_examples(images, names) or [Example(image, image.parent.name) for image in images]


def class_numbers(labels: Sequence[str], names: Sequence[str] | None, class_count: int) -> list[int]:
    """Each label's place among the names, else the number that it spells, else its place in name order."""
    distinct = sorted(set(labels))
    named = {name: number for number, name in enumerate(names or ())}
    if named.keys() >= set(distinct):
        return [named[label] for label in labels]
    if all(label.isdecimal() and int(label) < class_count for label in distinct):
        numbers = {label: int(label) for label in distinct}
    elif len(distinct) == class_count:
        numbers = {label: number for number, label in enumerate(distinct)}
    else:
        raise InputError(
            f"the images lie in {len(distinct)} folders ({', '.join(distinct[:3])}, ...), and the model has "
            f"{class_count} classes: give a folder for every class, or name each folder by its class's number"
        )
    meant = {name.casefold(): number for name, number in named.items()}
    for label, number in numbers.items():
        if meant.get(label.casefold(), number) != number:
            raise InputError(
                f"the folder {label!r} would count as class {number}, and is named like class "
                f"{meant[label.casefold()]}: name every folder exactly as its class "
                f"({', '.join([*named][:8])})"
            )
    return [numbers[label] for label in labels]

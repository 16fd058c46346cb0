"""The image options: how pixels become a model's input, and how its outputs are read."""

import ast
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from accelc.errors import InputError

CHOICES = {
    "color": ("rgb", "bgr", "grey"),
    "resize": ("stretch", "letterbox", "letterbox-corner"),
    "decoder": ("yolo", "yolov5", "yolox", "ultralytics", "classes"),
}
METADATA_PREFIX = "accelc."
STEPS = ("denoise", "retinex", "key_parts")
"""The options that add a step to preprocessing. A single 0 turns off a step that the model records."""
LARGEST_SCALE, MOST_SCALES = 1000, 8
PART_SIDES = range(4, 257)
PART_OVERLAP = 0.7

Numbers = Sequence[float] | float | str


def _spelled(option: str) -> str:
    return option.replace("_", "-")


def _numbers(option: str, value: Any) -> tuple[float, ...]:
    text = (
        value
        if isinstance(value, str)
        else " ".join(map(str, value))
        if hasattr(value, "__iter__")
        else str(value)
    )
    try:
        numbers = tuple(float(word) for word in re.findall(r"[^\s,;()\[\]]+", text))
    except ValueError:
        numbers = ()
    if not numbers or not all(map(math.isfinite, numbers)):
        raise InputError(f"--{_spelled(option)} is {value!r}: give numbers with commas between them")
    return numbers


@dataclass(frozen=True)
class ImageOptions:
    """None stands for an option that was not given. `image_options` makes one from what a user wrote."""

    color: str | None = None
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    """An input is (pixel - mean) / std, on pixels in 0..255, in the order of `color`."""
    resize: str | None = None
    decoder: str | None = None
    anchors: tuple[float, ...] | None = None
    """Width, height, width, ... in input pixels, from the finest head to the coarsest."""
    names: tuple[str, ...] | None = None
    """Of the classes."""
    denoise: tuple[float, ...] | None = None
    """The size of the recursive filter, in input pixels."""
    retinex: tuple[float, ...] | None = None
    """The scales of MSRCR, in input pixels."""
    key_parts: tuple[float, ...] | None = None
    """The side of the patches that tile the model's second input, and the IoU at which one is dropped."""

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    @property
    def says_scale(self) -> bool:
        """Whether the range of the model's input is known. A mean left out is 0, and a std left out is 1."""
        return any(value is not None for value in (self.color, self.mean, self.std))

    @property
    def steps(self) -> dict[str, tuple[float, ...]]:
        return {name: value for name, value in self.given.items() if name in STEPS}

    def over(self, defaults: "ImageOptions") -> "ImageOptions":
        turned_off = {name: None for name, value in self.steps.items() if not any(value)}
        return replace(defaults, **self.given | turned_off)

    def describe(self) -> str:
        """The preprocessing, as on the command line, with nothing left implicit."""
        lists = {"mean": self.mean or (0,), "std": self.std or (1,)} | self.steps
        mean, std, *steps = (
            f"--{_spelled(name)} " + ",".join(f"{value:g}" for value in values)
            for name, values in lists.items()
        )
        color = [f"--color {self.color}"] if self.color else []
        return " ".join([*color, mean, std, f"--resize {self.resize or 'stretch'}", *steps])


PRESETS = {
    "darknet": ImageOptions("rgb", (0,), (255,), "letterbox", "yolo"),
    "yolov5": ImageOptions("rgb", (0,), (255,), "letterbox", "yolov5"),
    "ultralytics": ImageOptions("rgb", (0,), (255,), "letterbox", "ultralytics"),
    "yolox": ImageOptions("bgr", (0,), (1,), "letterbox-corner", "yolox"),
    "imagenet": ImageOptions("rgb", (123.675, 116.28, 103.53), (58.395, 57.12, 57.375), "stretch", "classes"),
    "inception": ImageOptions("rgb", (127.5,), (127.5,), "stretch", "classes"),
}


def _choice(option: str, value: str, choices: Sequence[str]) -> str:
    word = value.strip().lower().replace("gray", "grey")
    if word not in choices:
        raise InputError(f"--{option} is {value!r}: choose from {', '.join(choices)}")
    return word


def _step(option: str, value: Numbers) -> tuple[float, ...]:
    numbers = _numbers(option, value)
    if numbers == (0,):
        return numbers
    if option == "key_parts":
        numbers += (PART_OVERLAP,) * (len(numbers) == 1)
        valid = len(numbers) == 2 and numbers[0] in PART_SIDES and 0 < numbers[1] <= 1
        wanted = f"a side from {PART_SIDES[0]} to {PART_SIDES[-1]}, and an IoU above 0 and up to 1"
    else:
        most = MOST_SCALES if option == "retinex" else 1
        valid = len(numbers) <= most and min(numbers) > 0 and max(numbers) <= LARGEST_SCALE
        wanted = (
            f"{f'up to {most} scales' if most > 1 else 'a size'} above 0 and up to {LARGEST_SCALE} pixels"
        )
    if not valid:
        raise InputError(f"--{_spelled(option)} is {value!r}: give {wanted}, or 0 for none")
    return numbers


def image_options(
    *,
    preset: str | None = None,
    color: str | None = None,
    mean: Numbers | None = None,
    std: Numbers | None = None,
    resize: str | None = None,
    decoder: str | None = None,
    anchors: Numbers | None = None,
    names: Sequence[str] | None = None,
    denoise: Numbers | None = None,
    retinex: Numbers | None = None,
    key_parts: Numbers | None = None,
) -> ImageOptions:
    """Checked options. Each one that is given overrides the preset's."""
    words = {"color": color, "resize": resize, "decoder": decoder}
    lists = {"mean": mean, "std": std, "anchors": anchors}
    fields: dict[str, Any] = {
        name: _choice(name, word, CHOICES[name]) for name, word in words.items() if word
    }
    fields |= {name: _numbers(name, value) for name, value in lists.items() if value is not None}
    steps = zip(STEPS, (denoise, retinex, key_parts), strict=True)
    fields |= {name: _step(name, value) for name, value in steps if value is not None}
    options = ImageOptions(**fields, names=tuple(map(str, names)) if names else None)
    if options.std and min(options.std) <= 0:
        raise InputError(f"--std is {std!r}: give numbers above 0")
    if options.anchors and (len(options.anchors) % 2 or min(options.anchors) <= 0):
        raise InputError(f"--anchors is {anchors!r}: give pairs of width and height, each above 0")
    return replace(PRESETS[_choice("preset", preset, tuple(PRESETS))], **options.given) if preset else options


def class_names(value: object) -> tuple[str, ...] | None:
    """From a list, or from a mapping of class numbers."""
    if isinstance(value, dict):
        by_number = {str(number): name for number, name in value.items()}
        value = [by_number.get(str(number)) for number in range(len(value))]
    if isinstance(value, list | tuple) and None not in value:
        return tuple(map(str, value))
    return None


def options_from_metadata(metadata: Mapping[str, str]) -> ImageOptions:
    """From accelc's own keys, over what an Ultralytics export says of itself."""
    fields: dict[str, Any] = {}
    if metadata.get("author") == "Ultralytics" and metadata.get("task") == "detect":
        fields["preset"] = "ultralytics"
    for name in ("color", "mean", "std", "resize", "decoder", "anchors", *STEPS):
        fields[name] = metadata.get(METADATA_PREFIX + name) or None
    try:
        fields["names"] = class_names(
            ast.literal_eval(metadata.get(METADATA_PREFIX + "names") or metadata["names"])
        )
    except (KeyError, ValueError, SyntaxError, TypeError, RecursionError):
        fields["names"] = None
    try:
        return image_options(**fields).over(ImageOptions())
    except InputError as error:
        raise InputError(f"in the model's metadata, {error}") from error

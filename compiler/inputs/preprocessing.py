"""From a picture to a model's input."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from accelc.compiler.frontend.model import InputPort
from accelc.compiler.inputs.options import PRESETS, ImageOptions
from accelc.errors import InputError
from accelc.golden.graph import Array

LETTERBOX_GREY = 114
CONVERSIONS = {"rgb": cv2.COLOR_BGR2RGB, "grey": cv2.COLOR_BGR2GRAY}


class Placement(NamedTuple):
    """Where a picture lies in the model's input, in that input's pixels."""

    left: int
    top: int
    width: int
    height: int


def from_planes(port: InputPort, values: Array) -> Array:
    arranged = np.moveaxis(values, 0, -1) if port.channels_last else values
    return np.ascontiguousarray(arranged, np.float32).reshape(port.shape)


def normalize(pixels: Array, options: ImageOptions) -> Array:
    """[channels, height, width] in 0..255, to the model's scale."""
    mean, std = (
        np.array(values, np.float32)[:, None, None] for values in (options.mean or (0,), options.std or (1,))
    )
    for option, values in (("mean", mean), ("std", std)):
        if len(values) not in (1, len(pixels)):
            raise InputError(
                f"--{option} has {len(values)} values, and the model's input {len(pixels)} channels"
            )
    return np.divide(pixels - mean, std)


class Preprocessor:
    def __init__(self, ports: Sequence[InputPort], options: ImageOptions) -> None:
        self.port, self.options = ports[0], options
        self.shape = self.port.image_shape
        if len(ports) > 1:
            names = ", ".join(repr(port.name) for port in ports)
            raise InputError(f"the model has several inputs: give an .npz with the arrays {names}")
        if len(self.port.shape) != 4 or self.shape.channels not in (1, 3):
            raise InputError(
                f"the input {self.port.name!r}, {list(self.port.shape)}, is no image: give a .npy"
            )
        color = options.color or ("grey" if self.shape.channels == 1 and options.says_scale else None)
        if color is None:
            raise InputError(
                "this model's preprocessing is unknown, and a guess gives wrong results: give --color "
                "rgb|bgr|grey, --mean M[,M,M], --std S[,S,S] (on pixels in 0..255) and --resize "
                f"stretch|letterbox|letterbox-corner, or --preset {'|'.join(PRESETS)}"
            )
        if color != "grey" and self.shape.channels == 1:
            raise InputError(f"--color is {color}, but the model's input has one channel: give --color grey")
        self.conversion = CONVERSIONS.get(color)

    def _place(self, height: int, width: int) -> Placement:
        if self.options.resize in (None, "stretch"):
            return Placement(0, 0, self.shape.width, self.shape.height)
        scale = min(self.shape.width / width, self.shape.height / height)
        width, height = max(round(width * scale), 1), max(round(height * scale), 1)
        if self.options.resize == "letterbox-corner":
            return Placement(0, 0, width, height)
        return Placement((self.shape.width - width) // 2, (self.shape.height - height) // 2, width, height)

    def __call__(self, picture: Array) -> tuple[Array, Placement]:
        """`picture` is 8-bit BGR."""
        left, top, width, height = placement = self._place(*picture.shape[:2])
        if self.conversion is not None:
            picture = cv2.cvtColor(picture, self.conversion)
        resized = cv2.resize(picture, (width, height), interpolation=cv2.INTER_LINEAR)
        pixels = np.full(self.shape, LETTERBOX_GREY, np.float32)
        pixels[:, top : top + height, left : left + width] = np.moveaxis(np.atleast_3d(resized), -1, 0)
        return from_planes(self.port, normalize(pixels, self.options)), placement

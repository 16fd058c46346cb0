"""From a picture to a model's input."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from accelc.compiler.frontend.model import InputPort
from accelc.compiler.inputs.filters import filtered
from accelc.compiler.inputs.key_parts import key_parts
from accelc.compiler.inputs.options import PRESETS, ImageOptions
from accelc.errors import InputError
from accelc.golden.graph import Array

LETTERBOX_GREY = 114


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


def with_key_parts(canvas: Array, sides: tuple[int, int], options: ImageOptions) -> list[Array]:
    """The pixels of each input. `sides` are the second's height and width."""
    if not options.key_parts:
        return [canvas]
    side, overlap = options.key_parts
    return [canvas, key_parts(canvas, sides, int(side), overlap, LETTERBOX_GREY)]


def _check_ports(ports: Sequence[InputPort], options: ImageOptions) -> None:
    names = ", ".join(repr(port.name) for port in ports)
    if options.key_parts and len(ports) != 2:
        raise InputError(
            f"--key-parts fills the second of two inputs, and the model has {names}: leave it out"
        )
    if not options.key_parts and len(ports) > 1:
        raise InputError(f"the model has several inputs: give an .npz with the arrays {names}")
    for port in ports:
        if len(port.shape) != 4 or port.image_shape.channels not in (1, 3):
            raise InputError(f"the input {port.name!r}, {list(port.shape)}, is no image: give a .npy")
    if options.key_parts:
        (image, tiles), side = (port.image_shape for port in ports), options.key_parts[0]
        if (
            tiles.channels != image.channels
            or tiles.height % side
            or tiles.width % side
            or side > min(image[1:])
        ):
            raise InputError(
                f"parts of {side:g} pixels from the input {ports[0].name!r}, {list(ports[0].shape)}, cannot "
                f"tile {ports[1].name!r}, {list(ports[1].shape)}: check --key-parts"
            )


class Preprocessor:
    def __init__(self, ports: Sequence[InputPort], options: ImageOptions) -> None:
        _check_ports(ports, options)
        self.ports, self.options, self.shape = ports, options, ports[0].image_shape
        color = options.color or ("grey" if self.shape.channels == 1 and options.says_scale else None)
        if color is None:
            raise InputError(
                "this model's preprocessing is unknown, and a guess gives wrong results: give --color "
                "rgb|bgr|grey, --mean M[,M,M], --std S[,S,S] (on pixels in 0..255) and --resize "
                f"stretch|letterbox|letterbox-corner, or --preset {'|'.join(PRESETS)}"
            )
        if color != "grey" and self.shape.channels == 1:
            raise InputError(f"--color is {color}, but the model's input has one channel: give --color grey")
        self.color = color

    def _place(self, height: int, width: int) -> Placement:
        if self.options.resize in (None, "stretch"):
            return Placement(0, 0, self.shape.width, self.shape.height)
        scale = min(self.shape.width / width, self.shape.height / height)
        width, height = max(round(width * scale), 1), max(round(height * scale), 1)
        if self.options.resize == "letterbox-corner":
            return Placement(0, 0, width, height)
        return Placement((self.shape.width - width) // 2, (self.shape.height - height) // 2, width, height)

    def _input(self, port: InputPort, pixels: Array) -> Array:
        planes = np.moveaxis(np.atleast_3d(pixels), -1, 0)[:: -1 if self.color == "rgb" else 1]
        every_channel = np.broadcast_to(planes, port.image_shape).astype(np.float32, order="C")
        return from_planes(port, normalize(every_channel, self.options))

    def __call__(self, picture: Array) -> tuple[dict[str, Array], Placement]:
        """The model's inputs by name. `picture` is 8-bit BGR."""
        left, top, width, height = placement = self._place(*picture.shape[:2])
        if self.color == "grey":
            picture = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
        resized = cv2.resize(picture, (width, height), interpolation=cv2.INTER_LINEAR)
        canvas = np.full(self.shape[1:] + picture.shape[2:], LETTERBOX_GREY, np.uint8)
        canvas[top : top + height, left : left + width] = filtered(resized, self.options)
        pixels = with_key_parts(canvas, self.ports[-1].image_shape[1:], self.options)
        return {
            port.name: self._input(port, own) for port, own in zip(self.ports, pixels, strict=True)
        }, placement

"""The few calls of OpenCV that `run` makes on a picture, for a board that has only NumPy and Pillow.

Resizing and the conversion to grey give OpenCV's values exactly.
"""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from accelc.golden.graph import Array

COLOR_BGR2GRAY = "grey"
IMREAD_COLOR = INTER_LINEAR = FONT_HERSHEY_SIMPLEX = LINE_AA = 0
FILLED = -1
WEIGHT_ONE = 2048
GREY_WEIGHTS, GREY_BITS = np.array([3735, 19235, 9798], np.int32), 15

Point = tuple[int, int]


class error(Exception):
    pass


def imdecode(content: Array, _: int) -> Array:
    try:
        with Image.open(io.BytesIO(content.tobytes())) as file:
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I"):
                # Pillow would clip 16-bit grey at 255.
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            return np.ascontiguousarray(np.asarray(image.convert("RGB"))[..., ::-1])
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as cause:
        raise error from cause


def imencode(suffix: str, picture: Array) -> tuple[bool, Array]:
    content = io.BytesIO()
    Image.fromarray(picture[..., ::-1]).save(content, Image.registered_extensions()[suffix], quality=95)
    return True, np.frombuffer(content.getvalue(), np.uint8)


def cvtColor(picture: Array, conversion: str) -> Array:
    assert conversion == COLOR_BGR2GRAY
    return np.asarray((picture @ GREY_WEIGHTS + (1 << GREY_BITS - 1)) >> GREY_BITS, np.uint8)


def _taps(before: int, after: int, holds_edges: bool) -> list[tuple[Array, Array]]:
    """The two pixels that each new one lies between, with their weights."""
    centres = ((np.arange(after) + 0.5) * (1 / (after / before)) - 0.5).astype(np.float32)
    first = np.floor(centres)
    share = centres - first
    if holds_edges:
        share[(first < 0) | (first >= before - 1)] = 0
    return [
        (np.clip(places, 0, before - 1).astype(np.intp), np.rint(weights * WEIGHT_ONE).astype(np.int32))
        for places, weights in ((first, 1 - share), (first + 1, share))
    ]


def resize(picture: Array, size: Point, interpolation: int) -> Array:
    pixels, (width, height) = np.atleast_3d(picture), size
    (left, left_weights), (right, right_weights) = _taps(pixels.shape[1], width, holds_edges=True)
    total = np.full((height, width, pixels.shape[2]), 2, np.int32)
    for places, weights in _taps(len(pixels), height, holds_edges=False):
        rows = pixels[places]
        across = rows[:, left] * left_weights[:, None] + rows[:, right] * right_weights[:, None]
        total += (across >> 4) * weights[:, None, None] >> 16
    return (total >> 2).astype(np.uint8).reshape(height, width, *picture.shape[2:])


def _lettering(text: str) -> Array:
    """Pillow's own font may have only Latin-1."""
    font, text = ImageFont.load_default(), text.encode("latin-1", "replace").decode("latin-1")
    width, height = font.getmask(text).size
    sheet = Image.new("L", (width + 2, 2 * height + 8))
    ImageDraw.Draw(sheet).text((1, 0), text, 255, font)
    return np.asarray(sheet.crop(sheet.getbbox())) > 127


def getTextSize(text: str, *_: float) -> tuple[Point, int]:
    height, width = _lettering(text).shape
    return (width, height), 2


def putText(
    canvas: Array, text: str, origin: Point, _: int, __: float, colour: Sequence[float], *___: int
) -> None:
    ink, (left, bottom) = _lettering(text), origin
    area = canvas[max(bottom - len(ink), 0) : bottom, left : left + ink.shape[1]]
    area[ink[: area.shape[0], : area.shape[1]]] = colour


def rectangle(canvas: Array, start: Point, end: Point, colour: Sequence[float], stroke: int) -> None:
    area = canvas[max(start[1], 0) : end[1] + 1, max(start[0], 0) : end[0] + 1]
    edges = (
        [area] if stroke == FILLED else [area[:stroke], area[-stroke:], area[:, :stroke], area[:, -stroke:]]
    )
    for edge in edges:
        edge[...] = colour

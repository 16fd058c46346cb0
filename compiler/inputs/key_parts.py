"""KPA-ViT's key parts: square patches around a picture's ORB key points."""

import cv2
import numpy as np

from accelc.golden.graph import Array

CANDIDATES_PER_PART = 8
CORNER_LEVELS = 5
"""FAST's threshold. The usual 20 finds little on dark rubber."""


def key_points(grey: Array, count: int, margin: int) -> Array:
    """[N, 2] of row and column, by falling Harris response."""
    detector = cv2.ORB.create(count, edgeThreshold=margin, fastThreshold=CORNER_LEVELS)
    ranked = sorted((-point.response, *point.pt[::-1]) for point in detector.detect(grey))
    return np.rint(np.reshape(ranked, (-1, 3))[:, 1:]).astype(int)


def distinct(corners: Array, side: int, overlap: float, count: int) -> list[tuple[int, int]]:
    """Equation 1: the first `count` patches whose IoU with each earlier one that stays is under `overlap`."""
    lengths = side - np.abs(np.arange(1 - side, side))
    shared = np.outer(lengths, lengths)
    too_near = shared / (2 * side**2 - shared) >= overlap
    reach = len(too_near)
    taken = np.zeros(corners.max(axis=0, initial=0) + reach, bool)
    kept: list[tuple[int, int]] = []
    for top, left in corners.tolist():
        if len(kept) < count and not taken[top + side - 1, left + side - 1]:
            kept.append((top, left))
            taken[top : top + reach, left : left + reach] |= too_near
    return kept


def key_parts(picture: Array, sides: tuple[int, int], side: int, overlap: float, padding: int) -> Array:
    """A picture of that height and width, tiled with the parts in reading order. `picture` is BGR or grey."""
    columns = sides[1] // side
    count = sides[0] // side * columns
    grey = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY) if picture.ndim == 3 else picture
    centres = key_points(grey, CANDIDATES_PER_PART * count, side // 2)
    corners = (centres - side // 2).clip(0, np.subtract(grey.shape, side))
    tiles = np.full(sides + picture.shape[2:], padding, np.uint8)
    for place, (top, left) in enumerate(distinct(corners, side, overlap, count)):
        row, column = (side * index for index in divmod(place, columns))
        tiles[row : row + side, column : column + side] = picture[top : top + side, left : left + side]
    return tiles

"""Rearrangements that no sliding window can make, as Gathers and Transposes.

Each function takes the wanted positions, [channels, height, width], in the flattened source. FILLED gives
zero. A function returns None if the positions are not of its kind.
"""

import hashlib

import numpy as np

from accelc.compiler.frontend.builder import Builder
from accelc.compiler.frontend.limits import AFTER_LAST_LAYER, MAX_SIDE, MAX_SMALL_VALUES, REARRANGEMENT
from accelc.compiler.frontend.values import FILLED, Tensor
from accelc.compiler.frontend.words import pick_pixels, pick_words, words_at
from accelc.golden.graph import Array, Shape, Transpose
from accelc.golden.widths import BLOCK
from accelc.hw.layout import blocks_of

# A tensor on the way may be this many times larger than the source or the result.
MAX_GROWTH = 4
MAX_REGROUPING_WEIGHTS = 1 << 22


def move(builder: Builder, source: Tensor, positions: Array) -> Tensor:
    """Any positions, in the fewest trips through DDR."""
    key = source, positions.shape, hashlib.sha256(positions.tobytes()).digest()
    if key not in builder.made:
        builder.made[key] = (
            by_words(builder, source, positions)
            or turned(builder, source, positions)
            or regrouped(builder, source, positions)
            or through_columns(builder, source, positions)
            or regrouped_and_turned(builder, source, positions)
            or one_by_one(builder, source, positions)
        )
    return builder.made[key]


def transpose(builder: Builder, source: Tensor) -> Tensor:
    channels, height, width = source.shape
    if channels == width == 1:
        return source
    # The channels would have to share one format, and a model's last values differ widely in scale.
    AFTER_LAST_LAYER.require(not builder.is_trailing or source.size <= MAX_SMALL_VALUES)
    REARRANGEMENT.require(max(source.shape) <= MAX_SIDE)
    return builder.add(Transpose, [source], (width, height, channels))


def by_words(builder: Builder, source: Tensor, positions: Array) -> Tensor | None:
    words = words_at(source.shape, positions)
    return None if words is None else pick_words(builder, [source], words, len(positions))


def turned(builder: Builder, source: Tensor, positions: Array) -> Tensor | None:
    """A Transpose, with a Gather before it or after it."""
    if len(positions) <= MAX_SIDE and (before := by_words(builder, source, positions.transpose(2, 1, 0))):
        return transpose(builder, before)
    if source.size > MAX_GROWTH * positions.size or max(source.shape) > MAX_SIDE:
        return None
    channels, height, width = source.shape
    places = np.arange(source.size, dtype=np.int32).reshape(width, height, channels).transpose(2, 1, 0)
    words = words_at(Shape(width, height, channels), np.append(places, FILLED)[positions])
    return None if words is None else pick_words(builder, [transpose(builder, source)], words, len(positions))


def distinct(rows: Array) -> tuple[Array, Array]:
    """The distinct rows in the order of their first use, and which of them each row is."""
    whole = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    _, firsts, which = np.unique(whole, return_index=True, return_inverse=True)
    return rows[np.sort(firsts)], np.argsort(np.argsort(firsts))[which]


def regrouped(builder: Builder, source: Tensor, positions: Array) -> Tensor | None:
    """Each word comes from one pixel, but from other lanes. A Conv first gives each such choice a block."""
    count, pixels = len(positions), source.area
    for part in (positions[:, :1, :1], positions):
        lanes = np.pad(part, ((0, -count % BLOCK), (0, 0), (0, 0)), "edge")
        lanes = lanes.reshape(-1, BLOCK, *part.shape[1:]).transpose(0, 2, 3, 1)
        pixel = lanes.max(-1) % pixels
        if ((lanes % pixels != pixel[..., None]) & (lanes != FILLED)).any():
            return None
    choices, which = distinct(lanes.reshape(-1, BLOCK) // pixels)
    if len(choices) * pixels > MAX_GROWTH * max(pixel.size, blocks_of(source.shape.channels) * pixels):
        return None
    if choices.size * source.shape.channels > MAX_REGROUPING_WEIGHTS:
        return None
    blocks = builder.mix(source, choices.reshape(-1, 1) == np.arange(source.shape.channels))
    return pick_words(builder, [blocks], which.reshape(pixel.shape) * pixels + pixel, count)


def regrouped_and_turned(builder: Builder, source: Tensor, positions: Array) -> Tensor | None:
    before = len(positions) <= MAX_SIDE and regrouped(builder, source, positions.transpose(2, 1, 0))
    return transpose(builder, before) if before else None


def through_columns(builder: Builder, source: Tensor, positions: Array) -> Tensor | None:
    """Each pixel comes from one channel. Its values are gathered into a row, which is then transposed."""
    channel, pixel = np.divmod(positions, source.area)
    if channel.min() == FILLED or (channel != channel[0]).any() or len(positions) > MAX_SIDE:
        return None
    lines, which = distinct(pixel.reshape(len(pixel), -1).T)
    if lines.size * source.shape.channels > MAX_GROWTH * max(source.size, positions.size):
        return None
    across = transpose(builder, pick_pixels(builder, [source], lines))
    return pick_pixels(builder, [across], which.reshape(channel[0].shape) * across.shape.width + channel[0])


def one_by_one(builder: Builder, source: Tensor, positions: Array) -> Tensor:
    """In a tensor of one channel each value is a word, so a Gather can put it anywhere."""
    channels, height, width = source.shape
    if channels > 1:
        channel, pixel = np.divmod(positions, height * width)
        positions = np.where(positions == FILLED, FILLED, pixel * channels + channel)
        source = transpose(builder, pick_pixels(builder, [source], np.arange(height * width)[:, None]))
    if len(positions) == 1:
        return pick_pixels(builder, [source], positions[0])
    column = transpose(builder, pick_pixels(builder, [source], positions.reshape(len(positions), -1).T))
    return pick_pixels(builder, [column], np.arange(positions[0].size).reshape(positions[0].shape))

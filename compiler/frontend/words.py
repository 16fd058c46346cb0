"""Gathers: tensors whose memory words are words of other tensors."""

import math
from collections.abc import Sequence

import numpy as np

from accelc.compiler.frontend.builder import Builder
from accelc.compiler.frontend.limits import MAX_PATCHES, MAX_SIDE, REARRANGEMENT
from accelc.compiler.frontend.values import FILLED, Tensor
from accelc.golden.graph import Array, Gather, Shape, Slice
from accelc.golden.widths import BLOCK
from accelc.hw.layout import blocks_of


def word_numbers(shape: Shape) -> Array:
    """[blocks, height, width], as a Gather counts them."""
    sizes = blocks_of(shape.channels), shape.height, shape.width
    return np.arange(math.prod(sizes), dtype=np.int32).reshape(sizes)


def patches(words: Array) -> int:
    """About how many boxes of even, forward steps these words make. Each is at least one instruction."""
    count = 1
    for axis in range(words.ndim):
        steps = np.diff(np.moveaxis(words, axis, -1).reshape(-1, words.shape[axis]))
        bends, backward = np.diff(steps).any(0).sum(), (steps < 0).any(0).sum()
        count *= 1 + int(max((bends + 1) // 2, backward))
    return count


def words_at(source: Shape, positions: Array) -> Array | None:
    """The source's word for each word of a tensor of these positions, if every value keeps its lane."""
    pixels = source.height * source.width
    for part in (positions[:, :1, :1], positions):
        firsts = part[::BLOCK]
        block, pixel = np.divmod(firsts, BLOCK * pixels)
        is_real = firsts != FILLED
        if ((pixel >= pixels) & is_real).any():
            return None
        for lane in range(1, min(BLOCK, len(part))):
            others = part[lane::BLOCK]
            if not np.array_equal(others, (firsts + lane * pixels * is_real)[: len(others)]):
                return None
    return np.where(is_real, block * pixels + pixel, FILLED)


def pick_words(builder: Builder, sources: Sequence[Tensor], words: Array, channels: int) -> Tensor:
    """FILLED gives zeros."""
    first, shape = sources[0], Shape(channels, *words.shape[1:])
    if shape[1:] == first.shape[1:]:
        block = int(words.flat[0]) // (shape.height * shape.width)
        if np.array_equal(words, word_numbers(first.shape)[block : block + len(words)]):
            return first if shape == first.shape else builder.add(Slice, [first], shape, start=block * BLOCK)
    REARRANGEMENT.require(max(shape[1:]) <= MAX_SIDE and patches(words) <= MAX_PATCHES)
    if words.min() == FILLED:
        # One word of zeros for all blocks would tie their formats together.
        start = sum(word_numbers(source.shape).size for source in sources)
        words = np.where(words == FILLED, start + np.arange(len(words))[:, None, None], words)
        sources = [*sources, builder.constant(np.zeros((channels, 1, 1)))]
    return builder.add(Gather, sources, shape, words=words.astype(np.int32))


def pick_pixels(builder: Builder, sources: Sequence[Tensor], pixels: Array) -> Tensor:
    """`pixels` is [height, width], and counts through sources that have the same channels."""
    numbers, start = [], 0
    for source in sources:
        own = word_numbers(source.shape)
        numbers.append(start + own.reshape(len(own), -1))
        start += own.size
    words = np.where(pixels == FILLED, FILLED, np.concatenate(numbers, 1)[:, pixels])
    return pick_words(builder, sources, words, sources[0].shape.channels)

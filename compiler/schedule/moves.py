"""Gathers and transposes as strided reads of DDR."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from accelc.compiler.schedule.buffers import Box, chunked, overlap, shifted
from accelc.compiler.schedule.ddr import MemoryWalk, memory_walk
from accelc.golden.graph import Array, Gather, Shape
from accelc.golden.widths import BLOCK
from accelc.hw.isa.common import BLOCK_COUNT_BITS
from accelc.hw.layout import blocks_of

TRANSPOSE_OVERRUN = BLOCK - 1
"""Words that a transposing load can read past the end of a row. They land in pad lanes."""


class Piece(NamedTuple):
    """Block b of a view, for b in `blocks`, is block b + `offset` of `tensor`, with each pixel repeated."""

    tensor: str
    blocks: range
    offset: int = 0
    down: int = 1
    across: int = 1


class Read(NamedTuple):
    """Fills `target`, a box of the result, from a tensor in DDR."""

    tensor: str
    walk: MemoryWalk
    target: Box


class Patch(NamedTuple):
    """A box of a gather whose words lie at even steps in one tensor. Steps are in the order of a Box."""

    tensor: str
    box: Box
    offset: int
    steps: tuple[int, ...]


def _word_offsets(shapes: Mapping[str, Shape], name: str, piece: Piece) -> Array:
    """[blocks, height, width]: where each word of this piece of a view lies in the piece's tensor."""
    (_, height, width), stored = shapes[name], shapes[piece.tensor]
    blocks, rows, columns = np.ix_(shifted(piece.blocks, piece.offset), range(height), range(width))
    offsets: Array = (rows // piece.down * blocks_of(stored.channels) + blocks) * stored.width
    return offsets + columns // piece.across


def _even_runs(labels: Array, offsets: Array) -> list[range]:
    """Cuts the last axis where any label changes, or any offset's step changes or goes back."""
    size = offsets.shape[-1]
    steps = np.diff(offsets.reshape(-1, size))
    broken = (np.diff(labels.reshape(-1, size)) != 0).any(axis=0) | (steps < 0).any(axis=0)
    bent = (np.diff(steps) != 0).any(axis=0)
    cuts = [0]
    for index in range(1, size):
        if broken[index - 1] or (index - cuts[-1] > 1 and bent[index - 2]):
            cuts.append(index)
    return [range(*ends) for ends in pairwise([*cuts, size])]


def _patches(labels: Array, offsets: Array, box: tuple[range, ...]) -> Iterator[tuple[Box, int, list[int]]]:
    """`labels` holds, for each word, what a patch must agree on: the inner steps and then the tensor."""
    if not offsets.ndim:
        yield Box(*box), int(offsets), labels.tolist()
        return
    for run in _even_runs(labels, offsets):
        first = offsets[..., run.start]
        step = offsets[..., run[:2][-1]] - first
        yield from _patches(np.concatenate([step[None], labels[..., run.start]]), first, (run, *box))


def gather_patches(op: Gather, shapes: Mapping[str, Shape], pieces: Mapping[str, list[Piece]]) -> list[Patch]:
    parts = [
        (piece.tensor, _word_offsets(shapes, name, piece)) for name in op.sources for piece in pieces[name]
    ]
    tensors = list(dict.fromkeys(tensor for tensor, _ in parts))
    owners = np.repeat([tensors.index(tensor) for tensor, _ in parts], [offsets.size for _, offsets in parts])
    offsets, words = np.concatenate([offsets.ravel() for _, offsets in parts]), op.words.swapaxes(0, 1)
    return [
        Patch(tensors[owner], box, offset, tuple(steps))
        for box, offset, (*steps, owner) in _patches(owners[words][None], offsets[words], ())
    ]


def gather_reads(patches: Sequence[Patch], tile: Box) -> Iterator[Read]:
    for patch in patches:
        box = Box(*map(overlap, patch.box, tile))
        if not box.words:
            continue
        parts = [box]
        if len(box.columns) > 1 and patch.steps[-1] != 1:
            # Each word is then a run, which leaves the walk one level for blocks and rows.
            rows = chunked(box.rows, 1) if len(box.blocks) > 1 else [box.rows]
            runs = chunked(box.columns, 1 << BLOCK_COUNT_BITS)
            parts = [Box(row, box.blocks, columns) for row in rows for columns in runs]
        for part in parts:
            skipped = (own.start - whole.start for own, whole in zip(part, patch.box, strict=True))
            offset = patch.offset + sum(
                count * step for count, step in zip(skipped, patch.steps, strict=True)
            )
            yield Read(patch.tensor, memory_walk(offset, tuple(map(len, part)), patch.steps), part)


def transpose_reads(shapes: Mapping[str, Shape], pieces: Sequence[Piece], tile: Box) -> Iterator[Read]:
    """One for each row and piece. The tile's columns are whole blocks of the source."""
    for piece in pieces:
        blocks = overlap(range(tile.columns.start // BLOCK, tile.columns.stop // BLOCK), piece.blocks)
        channels, _, width = shapes[piece.tensor]
        for row in tile.rows if blocks else ():
            first = (
                row * blocks_of(channels) + blocks.start + piece.offset
            ) * width + tile.blocks.start * BLOCK
            walk = memory_walk(first, (len(blocks), len(tile.blocks) * BLOCK), (width, 1))
            columns = range(blocks.start * BLOCK, blocks.stop * BLOCK)
            yield Read(piece.tensor, walk, Box(range(row, row + 1), tile.blocks, columns))

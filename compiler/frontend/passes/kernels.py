"""Brings kernels to sizes that the hardware runs well, without changing what they compute."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import TypeVar

import numpy as np

from accelc.compiler.frontend.builder import IDENTITY
from accelc.compiler.frontend.model import ImportedModel
from accelc.compiler.frontend.operators.pooling import taps
from accelc.compiler.frontend.passes.editing import Editor
from accelc.golden.graph import Add, Axis, Conv, Depthwise, Layer, MaxPool, Shape, Slice, Window
from accelc.golden.widths import BLOCK, MAX_DEPTHWISE_TAPS
from accelc.hw.layout import blocks_of

Stage = tuple[Window, Shape]
Kind = TypeVar("Kind", bound=Conv | Depthwise | MaxPool)

CASCADE_REACH = 4
# What a convolution reads for one row of this many outputs may fill half of the default scratchpad.
TILE_COLUMNS = 8
MAX_TILE_WORDS = 12_288


def normalize_kernels(model: ImportedModel) -> ImportedModel:
    """Needs final windows. Leaves no outer tap that reads only padding, no kernel that is too large for the
    vector unit or the scratchpad, and large stride-1 max-pools as cascades, shared within one source.
    """
    editor = Editor(model)
    pools: dict[tuple[str, Stage], str] = {}
    for op in editor:
        if isinstance(op, MaxPool):
            op = trim(op, editor.shape(op.sources[0]))
            editor.put(op)
            cascade_pool(editor, op, pools)
        elif isinstance(op, Conv | Depthwise):
            editor.put(in_parts(editor, op))
    return editor.finish()


def tile_words(window: Window, source: Shape) -> int:
    height = min(source.height, window.rows.extent)
    width = min(source.width, window.columns.extent + (TILE_COLUMNS - 1) * window.columns.stride)
    return height * width * blocks_of(source.channels)


def kernel_halves(op: Depthwise) -> Iterator[Depthwise]:
    along = 0 if op.window.rows.kernel > 1 else 1
    axes, (_, stride, dilation, pad) = list(op.window), op.window[along]
    for weights in np.array_split(op.weights, 2, 1 + along):
        axes[along] = Axis(weights.shape[1 + along], stride, dilation, pad)
        pad -= axes[along].kernel * dilation
        yield replace(op, weights=weights, window=Window(*axes))


def input_halves(editor: Editor, op: Conv, source: Shape) -> Iterator[Conv]:
    for start, end in pairwise([0, blocks_of(source.channels) // 2 * BLOCK, source.channels]):
        shape = source._replace(channels=end - start)
        part = editor.add(Slice(name=f"{op.name}.inputs", sources=op.sources, shape=shape, start=start))
        yield replace(op, sources=(part,), weights=op.weights[:, start:end])


def in_parts(editor: Editor, op: Conv | Depthwise) -> Layer:
    """The layer, or the sum of its two halves, as for a wide dilation or a large flattened map."""
    source = editor.shape(op.sources[0])
    op = trim(op, source)
    halves: Iterator[Conv | Depthwise]
    if isinstance(op, Depthwise) and op.weights[0].size > MAX_DEPTHWISE_TAPS:
        halves = kernel_halves(op)
    elif isinstance(op, Conv) and source.channels > BLOCK and tile_words(op.window, source) > MAX_TILE_WORDS:
        halves = input_halves(editor, op, source)
    else:
        return op
    bare = (replace(half, bias=np.zeros_like(op.bias), activation=IDENTITY) for half in halves)
    return Add(
        name=op.name,
        sources=tuple(editor.add(in_parts(editor, half)) for half in bare),
        shape=op.shape,
        weights=np.ones((op.shape.channels, 2), np.float32),
        bias=op.bias,
        activation=op.activation,
    )


def trim(op: Kind, source: Shape) -> Kind:
    axes, parts = [], []
    for axis, size, outputs in zip(op.window, source[1:], op.shape[1:], strict=True):
        read = taps(axis, outputs)
        used = np.flatnonzero(((read >= 0) & (read < size)).any(0)).tolist() or [0]
        kernel, pad = used[-1] - used[0] + 1, axis.pad - used[0] * axis.dilation
        axes.append(Axis(kernel, axis.stride if outputs > 1 else 1, axis.dilation if kernel > 1 else 1, pad))
        parts.append(slice(used[0], used[-1] + 1))
    if not isinstance(op, MaxPool) and op.weights.shape[-2:] != (1, 1):
        op = replace(op, weights=np.ascontiguousarray(op.weights[..., parts[0], parts[1]]))
    return replace(op, window=Window(*axes))


def share(total: int, parts: int) -> list[int]:
    return [(total + part) // parts for part in reversed(range(parts))]


def stages_of(op: MaxPool, source: Shape) -> list[Stage]:
    """The maximum over overlapping maxima is the maximum over their union.

    Each two 3x3 pools of the cascade run as a 1x5 and a 5x1, which compare 10 values instead of 18.
    """
    whole = [(op.window, op.shape)]
    longest = max(axis.kernel for axis in op.window)
    count = -(-(longest - 1) // CASCADE_REACH)
    if longest <= 3 or any(axis.stride > 1 or axis.dilation > 1 or axis.pad < 0 for axis in op.window):
        return whole
    axes, sizes = [], []
    for axis, size, outputs in zip(op.window, source[1:], op.shape[1:], strict=True):
        after = outputs - size + axis.kernel - 1 - axis.pad
        if after < 0:
            return whole
        reaches, before, behind = (share(total, count) for total in (axis.kernel - 1, axis.pad, after))
        axes.append([Axis(reach + 1, pad=pad) for reach, pad in zip(reaches, before, strict=True)])
        sizes.append((size + np.cumsum(np.add(before, behind) - reaches)).tolist())
    stages, shape = [], source
    for rows, columns, height, width in zip(*axes, *sizes, strict=True):
        for window, change in (
            (Window(columns=columns), {"width": width}),
            (Window(rows), {"height": height}),
        ):
            if window != Window() or shape._replace(**change) != shape:
                stages.append((window, shape := shape._replace(**change)))
    possible = all(min(shape) > 0 for _, shape in stages)
    return stages if possible and comparisons(stages) < comparisons(whole) else whole


def comparisons(stages: list[Stage]) -> int:
    return sum(window.taps * shape.height * shape.width for window, shape in stages)


def cascade_pool(editor: Editor, op: MaxPool, pools: dict[tuple[str, Stage], str]) -> None:
    source = op.sources[0]
    *earlier, last = stages_of(op, editor.shape(source))
    bare = replace(op, bias=np.zeros_like(op.bias), activation=IDENTITY)
    for window, shape in earlier:
        key = source, (window, shape)
        if key not in pools:
            pools[key] = editor.add(replace(bare, sources=(source,), window=window, shape=shape))
        source = pools[key]
    is_bare = op.activation == IDENTITY and not op.bias.any()
    if is_bare and pools.setdefault((source, last), op.name) != op.name:
        editor.bypass(op, pools[source, last])
    else:
        editor.put(replace(op, sources=(source,), window=last[0]))

"""Folds padding, crops, shuffles and space-to-depth into the layers that read them."""

from dataclasses import replace

import numpy as np

from accelc.compiler.frontend.builder import IDENTITY
from accelc.compiler.frontend.model import ImportedModel
from accelc.compiler.frontend.operators.pooling import taps, touches_map
from accelc.compiler.frontend.passes.editing import Editor
from accelc.compiler.frontend.passes.ranges import ANYTHING, Range, output_range
from accelc.golden.graph import Axis, Conv, Depthwise, MaxPool, Op, Shape, Window

# Folding may cost a Conv this many times its weights, as a shuffle that keeps half the channels does.
MAX_GROWTH = 2

Windowed = Conv | Depthwise | MaxPool


def fold_selections(model: ImportedModel) -> ImportedModel:
    """Needs fused activations. Leaves a layer that only copies where its reader cannot address its source."""
    editor = Editor(model)
    ranges: dict[str, Range] = {}
    for op in editor:
        while isinstance(op, Windowed) and (folded := fold(editor, op, ranges)):
            editor.put(folded)
            op = folded
        ranges[op.name] = output_range(op, ranges)
    return editor.finish()


def fold_into_producers(model: ImportedModel) -> ImportedModel:
    """Needs folded selections. Leaves a Conv that only chooses channels where their producer cannot."""
    editor = Editor(model)
    for op in editor:
        if not isinstance(op, Conv) or op.window != Window() or not only_copies(op):
            continue
        producer, start = editor.sliced(op.sources[0])
        if not isinstance(producer, Conv) or producer.shape[1:] != op.shape[1:]:
            continue
        if not op.weights.any((1, 2, 3)).all():
            continue
        # The choosing layer has a weight for each pair of channels.
        spared = op.weights.size + (producer is editor.private_producer(op)) * producer.weights.size
        if op.shape.channels * producer.weights[0].size <= MAX_GROWTH * spared:
            chosen = start + op.weights[:, :, 0, 0].argmax(1)
            weights, bias = producer.weights[chosen], producer.bias[chosen]
            editor.put(replace(producer, name=op.name, shape=op.shape, weights=weights, bias=bias))
    return editor.finish()


def only_copies(op: Op | None) -> bool:
    if not isinstance(op, Conv | Depthwise) or op.activation != IDENTITY or op.bias.any():
        return False
    if isinstance(op, Depthwise):
        return op.window.taps == 1 and bool((op.weights == 1).all())
    rows = op.weights.reshape(len(op.weights), -1)
    return bool((np.count_nonzero(rows, 1) <= 1).all() and (rows[rows != 0] == 1).all())


def chain(inner: Axis, outer: Axis) -> Axis:
    """The window that reads through `outer` and then `inner`."""
    spacing = outer.dilation * inner.stride
    stride, pad = inner.stride * outer.stride, inner.pad + outer.pad * inner.stride
    if outer.kernel == 1:
        return Axis(inner.kernel, stride, inner.dilation, pad)
    if inner.kernel == 1:
        return Axis(outer.kernel, stride, spacing, pad)
    return Axis((outer.kernel - 1) * spacing + inner.extent, stride, 1, pad)


def padding_stays_outside(copy: Conv | Depthwise, op: Windowed, source: Shape) -> bool:
    """Whether every tap that misses the copy would miss its source too."""
    for index, (inner, outer) in enumerate(zip(copy.window, op.window, strict=True), 1):
        read = np.unique(taps(outer, op.shape[index]))
        missed = read[(read < 0) | (read >= copy.shape[index])]
        reached = missed[:, None] * inner.stride + taps(inner, 1)
        if ((reached >= 0) & (reached < source[index])).any():
            return False
    return True


def fold(editor: Editor, op: Windowed, ranges: dict[str, Range]) -> Windowed | None:
    copy = editor.producer(op)
    if not isinstance(copy, Conv | Depthwise) or not only_copies(copy):
        return None
    source = editor.shape(copy.sources[0])
    if not padding_stays_outside(copy, op, source):
        return None
    window = Window(*map(chain, copy.window, op.window))
    if isinstance(copy, Depthwise):
        if isinstance(op, MaxPool):
            # Zeros would win over negative values, where a pool's own padding does not.
            never_negative = ranges.get(copy.sources[0], ANYTHING)[0] >= 0
            if not never_negative or not touches_map(window, source, op.shape):
                return None
        return replace(op, sources=copy.sources, window=window)
    if not isinstance(op, Conv) or source.channels * window.taps > MAX_GROWTH * op.weights[0].size:
        return None
    weights = np.zeros((op.shape.channels, source.channels, *(axis.kernel for axis in window)), np.float32)
    for channel, origin, *tap in np.argwhere(copy.weights):
        places = [
            (taps(outer._replace(pad=0), 1)[0] * inner.stride + at * inner.dilation) // joined.dilation
            for inner, outer, joined, at in zip(copy.window, op.window, window, tap, strict=True)
        ]
        weights[:, origin, places[0][:, None], places[1]] += op.weights[:, channel]
    return replace(op, sources=copy.sources, window=window, weights=weights)

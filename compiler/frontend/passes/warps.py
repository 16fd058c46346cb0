"""Makes warps cheaper and their coordinates more precise."""

from dataclasses import replace
from typing import TypeGuard

import numpy as np

from accelc.compiler.frontend.builder import IDENTITY, ONE_TAP
from accelc.compiler.frontend.model import ImportedModel
from accelc.compiler.frontend.passes.editing import Editor
from accelc.golden.graph import Conv, Op, Warp


def mixes_channels(op: Op | None, editor: Editor) -> TypeGuard[Conv]:
    return isinstance(op, Conv) and op.window == ONE_TAP and op.shape[1:] == editor.shape(op.sources[0])[1:]


def fold_warp_coefficients(model: ImportedModel) -> ImportedModel:
    """Needs fused biases. Leaves one Conv for each warp's coefficients, in pixels and with no bias.

    The constant part moves to the warp's offsets, so that 16 bits hold only what the input changes.
    """
    editor = Editor(model)
    for op in editor:
        if not isinstance(op, Warp) or len(op.sources) == 1:
            continue
        last = editor.private_producer(op, 1)
        if not mixes_channels(last, editor) or last.activation != IDENTITY:
            continue
        offsets, merged = op.offsets + last.bias, last
        while mixes_channels(merged, editor):
            first = editor.producer(merged)
            if not isinstance(first, Conv) or first.activation != IDENTITY:
                break
            matrix = merged.weights[:, :, 0, 0].astype(np.float64)
            weights = np.tensordot(matrix, first.weights, 1).astype(np.float32)
            offsets = offsets + matrix @ first.bias
            merged = replace(first, name=last.name, shape=last.shape, weights=weights)
        editor.put(replace(merged, bias=np.zeros_like(last.bias)))
        editor.put(replace(op, offsets=offsets))
    return editor.finish()


def project_before_warps(model: ImportedModel) -> ImportedModel:
    """Needs fused activations. Leaves a narrowing 1x1 Conv before the warp that it followed.

    Both are linear, one across pixels and one across channels, so only the bias has to stay last.
    """
    editor = Editor(model)
    for op in editor:
        if not mixes_channels(op, editor):
            continue
        warp = editor.private_producer(op)
        if not isinstance(warp, Warp) or warp.activation != IDENTITY or warp.bias.any():
            continue
        source = editor.shape(warp.sources[0])
        if op.shape.channels >= source.channels or source.height * source.width > np.prod(op.shape[1:]):
            continue
        projected = source._replace(channels=op.shape.channels)
        bare = replace(op, bias=np.zeros_like(op.bias), activation=IDENTITY)
        name = editor.add(replace(bare, name=f"{op.name}.early", sources=warp.sources[:1], shape=projected))
        sources = (name, *warp.sources[1:])
        editor.put(replace(warp, sources=sources, shape=op.shape, bias=op.bias, activation=op.activation))
        editor.bypass(op, warp.name)
    return editor.finish()

"""Saves trips through DDR by joining Gathers."""

from dataclasses import replace

import numpy as np

from accelc.compiler.frontend.model import ImportedModel
from accelc.compiler.frontend.passes.editing import Editor
from accelc.compiler.frontend.passes.fusion import is_pointwise
from accelc.compiler.frontend.passes.warps import mixes_channels
from accelc.compiler.frontend.words import patches, word_numbers
from accelc.golden.graph import Array, Gather, Op, Transpose
from accelc.golden.widths import BLOCK

# An instruction takes about as long as moving this many words.
PATCH_WORDS = 16


def merge_moves(model: ImportedModel) -> ImportedModel:
    """Needs fused activations. Leaves one Gather for two in a row, also across layers that treat each pixel
    alike, unless its pattern would be too ragged. Leaves no move that another undoes.
    """
    editor = Editor(model)
    for op in editor:
        if isinstance(op, Transpose) and isinstance(before := editor.producer(op), Transpose):
            editor.bypass(op, before.sources[0])
        elif isinstance(op, Gather) and not hoist(editor, op):
            editor.put(op := merged(editor, op))
            if changes_nothing(editor, op):
                editor.bypass(op, op.sources[0])
    return editor.finish()


def changes_nothing(editor: Editor, op: Gather) -> bool:
    return op.shape == editor.shape(op.sources[0]) and np.array_equal(op.words, word_numbers(op.shape))


def origins(editor: Editor, name: str) -> tuple[tuple[str, ...], Array]:
    """Tensors, and the words of them that this one holds, looking through a Gather and Slices of it."""
    (op, start), own = editor.sliced(name), word_numbers(editor.shape(name))
    if not isinstance(op, Gather) or start % BLOCK:
        return (name,), own
    return op.sources, op.words[start // BLOCK :][: len(own)]


def merged(editor: Editor, op: Gather) -> Gather:
    sources: list[str] = []
    sizes: list[int] = []
    numbers, before = [], patches(op.words) * PATCH_WORDS
    for name in op.sources:
        tensors, words = origins(editor, name)
        numbers.append(sum(sizes) + words.ravel())
        sources += tensors
        sizes += [word_numbers(editor.shape(tensor)).size for tensor in tensors]
        before += words.size if tensors != (name,) else 0
    words = np.concatenate(numbers)[op.words]
    if patches(words) * PATCH_WORDS > before:
        return op
    owners = np.searchsorted(np.cumsum(sizes), words, "right")
    is_read = np.bincount(owners.ravel(), minlength=len(sources)) > 0
    words = words - np.cumsum(sizes * ~is_read, dtype=np.int32)[owners]
    return replace(op, sources=tuple(np.array(sources, object)[is_read]), words=words.astype(np.int32))


def hoist(editor: Editor, op: Gather) -> bool:
    """Moves a Gather of pixels up to the one before it, as after attention's projection."""
    source = editor.shape(op.sources[0])
    pixels, area = op.words[0], source.height * source.width
    if (
        len(op.sources) > 1
        or op.shape.channels != source.channels
        or pixels.size > area
        or pixels.max() >= area
    ):
        return False
    if not np.array_equal(op.words, word_numbers(source).reshape(-1, area)[:, pixels]):
        return False
    layers: list[Op] = []
    while (layer := editor.private_producer(layers[-1] if layers else op)) and (
        mixes_channels(layer, editor) or is_pointwise(layer, editor)
    ):
        layers.append(layer)
    if not layers or not isinstance(layer, Gather):
        return False
    first = replace(op, sources=(layer.name,), shape=op.shape._replace(channels=layer.shape.channels))
    first = merged(editor, replace(first, words=word_numbers(layer.shape).reshape(-1, area)[:, pixels]))
    name = first.sources[0] if changes_nothing(editor, first) else editor.add(first)
    for layer in reversed(layers):
        name = editor.add(
            replace(layer, sources=(name,), shape=op.shape._replace(channels=layer.shape.channels))
        )
    editor.bypass(op, name)
    return True

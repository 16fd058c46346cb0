"""Leaves to the input ports what they can do while they quantize an image and write it to memory."""

from dataclasses import replace

import numpy as np

from accelc.compiler.frontend.model import PAIRED_CHANNELS, ImportedModel
from accelc.compiler.frontend.passes.editing import Editor
from accelc.compiler.frontend.passes.fusion import is_one, is_pointwise
from accelc.golden.graph import Axis, Conv, Depthwise, Op, Shape, Window


def saturate_inputs(model: ImportedModel) -> ImportedModel:
    """Needs fused activations. Leaves no layer for the quantizer between an input and its convolutions."""
    editor = Editor(model)
    ports = {port.tensor: port for port in model.inputs}
    for op in editor:
        if not is_pointwise(op, editor) or (name := op.sources[0]) not in ports or editor.readers[name] > 1:
            continue
        kind, bounds = op.activation
        only_clips = kind == "clip" and np.isfinite(bounds).all() and is_one(op.weights) and not op.bias.any()
        convs = [other for other in model.graph.ops if isinstance(other, Conv) and op.name in other.sources]
        if only_clips and len(convs) == editor.readers[op.name]:
            ports[name] = replace(ports[name], bounds=(bounds[0], bounds[1]))
            editor.bypass(op, name)
    return replace(editor.finish(), inputs=tuple(ports.values()))


def pair_stem_pixels(model: ImportedModel) -> ImportedModel:
    """Needs final channels. Leaves an input of at most 4 channels at half its width, with two pixels a word,
    if only convolutions of even column stride read it, directly or through layers that normalize each pixel.
    That halves its bytes and nearly halves their taps.
    """
    editor = Editor(model)
    ports = []
    for port in model.inputs:
        if paired := paired_readers(editor, port.tensor):
            editor.inputs[port.tensor] = paired_shape(editor.inputs[port.tensor])
            for op in paired:
                editor.put(op)
            port = replace(port, pixel_pairs=True)
        ports.append(port)
    return replace(editor.finish(), inputs=tuple(ports))


def paired_shape(shape: Shape) -> Shape:
    return Shape(2 * PAIRED_CHANNELS, shape.height, (shape.width + 1) // 2)


def paired_readers(editor: Editor, name: str) -> list[Op]:
    """The layers that change if this tensor holds pairs, or none if it cannot."""
    changed: list[Op] = []
    while (shape := editor.shape(name)).channels <= PAIRED_CHANNELS:
        readers = [op for op in editor.ops.values() if name in op.sources]
        convs = [conv for conv in map(read_pairs, readers) if conv]
        if 0 < len(convs) == editor.readers[name]:
            return [*changed, *convs]
        layer = len(readers) == editor.readers[name] == 1 and keep_pairs(readers[0], shape)
        if not layer:
            break
        changed.append(layer)
        name = layer.name
    return []


def keep_pairs(op: Op, source: Shape) -> Conv | Depthwise | None:
    """A layer of one tap, on both pixels of a word. At an odd width, its bias would fill the padding."""
    if not isinstance(op, Conv | Depthwise) or op.window != Window() or op.shape[1:] != source[1:]:
        return None
    spare = PAIRED_CHANNELS - op.shape.channels
    if spare < 0 or source.width % 2:
        return None
    if isinstance(op, Depthwise):
        weights = np.tile(np.pad(op.weights.ravel(), (0, spare)), 2)
    else:
        matrix = np.pad(op.weights[..., 0, 0], ((0, spare), (0, PAIRED_CHANNELS - source.channels)))
        weights = np.kron(np.eye(2, dtype=np.float32), matrix)
    bias = np.tile(np.pad(op.bias, (0, spare)), 2)
    return replace(op, shape=paired_shape(op.shape), weights=weights[..., None, None], bias=bias)


def read_pairs(op: Op) -> Conv | None:
    if not isinstance(op, Conv) or op.weights.shape[1] > PAIRED_CHANNELS:
        return None
    rows, columns = op.window
    words, halves = np.divmod(np.arange(columns.kernel) * columns.dilation - columns.pad, 2)
    paired = Axis(int(words[-1] - words[0]) + 1, columns.stride // 2, 1, -int(words[0]))
    if columns.stride % 2 or paired.kernel > columns.kernel:
        return None
    outputs, inputs = op.weights.shape[:2]
    weights = np.zeros((outputs, 2, PAIRED_CHANNELS, rows.kernel, paired.kernel), np.float32)
    for tap, (word, half) in enumerate(zip(words - words[0], halves, strict=True)):
        weights[:, half, :inputs, :, word] = op.weights[..., tap]
    packed = weights.reshape(outputs, -1, rows.kernel, paired.kernel)
    return replace(op, weights=packed, window=op.window._replace(columns=paired))

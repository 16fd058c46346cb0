"""Moves scales, biases and activations into the layers next to them."""

from dataclasses import replace
from typing import TypeGuard

import numpy as np

from accelc.compiler.frontend.builder import IDENTITY, ONE_TAP
from accelc.compiler.frontend.model import ImportedModel
from accelc.compiler.frontend.passes.editing import Editor
from accelc.compiler.frontend.passes.ranges import Range, output_range
from accelc.golden.graph import (
    Activation,
    Add,
    Array,
    Conv,
    Depthwise,
    Layer,
    MaxPool,
    Op,
    Reduce,
    Shape,
    Window,
)

# A product of float32 scales that should be 1, such as 6 * (1 / 6), is this close to it.
ROUNDING = 2e-7


def fuse_pointwise(model: ImportedModel) -> ImportedModel:
    """Needs nothing. Leaves a 1x1 Depthwise only where neither its producer nor its readers can absorb it."""
    editor = Editor(model)
    ranges: dict[str, Range] = {}
    for op in editor:
        if is_pointwise(op, editor):
            fuse_backward(editor, op, ranges)
        result = editor.ops.get(editor.resolve(op.name))
        if result:
            ranges[result.name] = output_range(result, ranges)
    editor = Editor(editor.finish())
    for op in editor:
        if isinstance(op, Conv | Depthwise | Add):
            fuse_forward(editor, op)
    return editor.finish()


def is_pointwise(op: Op | None, editor: Editor) -> TypeGuard[Depthwise]:
    return isinstance(op, Depthwise) and op.window == ONE_TAP and op.shape == editor.shape(op.sources[0])


def is_one(scale: Array) -> bool:
    return bool(np.abs(scale - 1).max() <= ROUNDING)


def is_positive_number(scale: Array) -> bool:
    return bool(scale[0] > 0 and (scale == scale[0]).all())


def without_scale(op: Depthwise) -> Depthwise:
    """A power takes its own scale into its gain, for a producer that has no weights."""
    (exponent, gain, floor), scale = op.activation.parameters, float(op.weights.flat[0])
    activation = Activation("power", (exponent, gain * scale**exponent, floor / scale))
    return replace(op, weights=np.ones_like(op.weights), bias=op.bias / scale, activation=activation)


def fuse_backward(editor: Editor, op: Depthwise, ranges: dict[str, Range]) -> None:
    scale = op.weights.ravel()
    if is_one(scale) and not op.bias.any():
        low, high = ranges.get(op.sources[0], (-np.inf, np.inf))
        name, bounds = op.activation
        if name == "identity" or (name == "clip" and bounds[0] <= low and high <= bounds[1]):
            editor.bypass(op, op.sources[0])
            return
    producer = editor.private_producer(op)
    if not isinstance(producer, Layer):
        return
    # A maximum has no spare fraction bits, so a table would read it too coarsely.
    is_maximum = isinstance(producer, MaxPool) or (isinstance(producer, Reduce) and producer.kind == "max")
    if is_maximum and op.activation.name not in ("identity", "clip"):
        return
    scaled = rescale(producer, scale, op.bias)
    if not scaled and op.activation.name == "power" and is_positive_number(scale):
        op = without_scale(op)
        scaled = rescale(producer, op.weights.ravel(), op.bias)
    activation = scaled and compose(scaled.activation, op.activation)
    if scaled and activation:
        fused = replace(scaled, activation=activation)
        editor.put(fused)
        editor.bypass(op, fused.name)
        if is_pointwise(fused, editor):
            fuse_backward(editor, fused, ranges)


def rescale(layer: Layer, scale: Array, bias: Array) -> Layer | None:
    """A layer that gives scale * layer + bias."""
    if is_one(scale) and not bias.any():
        return layer
    if layer.activation.name == "power" and is_positive_number(scale) and not bias.any():
        exponent, gain, floor = layer.activation.parameters
        return replace(layer, activation=Activation("power", (exponent, gain * float(scale[0]), floor)))
    activation = commute(layer.activation, scale, bias)
    if activation is None:
        return None
    layer = replace(layer, bias=layer.bias * scale + bias, activation=activation)
    if isinstance(layer, Conv | Depthwise | Add):
        return replace(layer, weights=layer.weights * scale.reshape(-1, *[1] * (layer.weights.ndim - 1)))
    return layer if is_one(scale) else None


def commute(activation: Activation, scale: Array, bias: Array) -> Activation | None:
    """The activation g for which g(scale * x + bias) = scale * activation(x) + bias."""
    name, parameters = activation
    if name == "identity" or (name == "leaky_relu" and (scale > 0).all() and not bias.any()):
        return activation
    if name == "clip" and scale.all():
        bounds = np.sort(np.outer(scale, parameters) + bias[:, None])
        if (bounds == bounds[0]).all():
            return Activation("clip", tuple(bounds[0].tolist()))
    return None


def compose(first: Activation, second: Activation) -> Activation | None:
    if IDENTITY in (first, second):
        return second if first == IDENTITY else first
    if first.name == second.name == "clip":
        low, high = second.parameters
        return Activation("clip", tuple(min(max(bound, low), high) for bound in first.parameters))
    if first.name == "clip" and first.parameters[1] == np.inf and second.name == "power":
        exponent, gain, floor = second.parameters
        return Activation("power", (exponent, gain, max(floor, first.parameters[0])))
    return after_root(first, second) if first.name == "power" else None


def after_root(root: Activation, second: Activation) -> Activation | None:
    """A root is never negative and only rises, so a lower bound or a further power of it is one power."""
    exponent, gain, floor = root.parameters
    if not 0 < exponent < 1 or gain <= 0:
        return None
    if second.name == "clip" and second.parameters[1] == np.inf:
        further, factor, low = 1.0, 1.0, second.parameters[0]
    elif second.name == "power":
        further, factor, low = second.parameters
    else:
        return None
    floor = max(floor, (low / gain) ** (1 / exponent)) if low > 0 else floor
    return Activation("power", (exponent * further, factor * gain**further, floor))


def reads_padding(window: Window, source: Shape, result: Shape) -> bool:
    return any(
        axis.pad > 0 or (outputs - 1) * axis.stride + axis.extent - axis.pad > size
        for axis, size, outputs in zip(window, source[1:], result[1:], strict=True)
    )


def fuse_forward(editor: Editor, op: Conv | Depthwise | Add) -> None:
    for index in range(len(op.sources)):
        before = editor.producer(op, index)
        if not is_pointwise(before, editor) or before.activation != IDENTITY:
            continue
        scale, weights = before.weights.ravel(), op.weights
        if isinstance(op, Add):
            added, weights = weights[:, index] * before.bias, weights.copy()
            weights[:, index] *= scale
        elif before.bias.any() and reads_padding(op.window, before.shape, op.shape):
            continue
        elif isinstance(op, Conv):
            added, weights = weights.sum((2, 3)) @ before.bias, weights * scale[:, None, None]
        else:
            added = weights.mean((1, 2)) * op.window.taps * before.bias
            weights = weights * scale[:, None, None]
        sources = (*op.sources[:index], before.sources[0], *op.sources[index + 1 :])
        op = replace(op, sources=sources, weights=weights, bias=op.bias + added)
        editor.put(op)

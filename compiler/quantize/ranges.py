"""The range that each channel's format must hold.

Clipping one value costs more than rounding thousands, so a range has to cover inputs that calibration did not
see. It is found in three steps: a margin around the measured values, sized by the error that it gives on
samples left out in turn; a cut to what the layer can produce at all; and a raise for each channel whose
rounding its readers would hardly notice.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from accelc.compiler.quantize.channels import Channels
from accelc.compiler.quantize.statistics import Interval, Statistics
from accelc.golden.activations import SOFTMAX_TERM, STEEP, activate
from accelc.golden.graph import (
    Activation,
    Add,
    Array,
    Constant,
    Conv,
    Depthwise,
    Graph,
    Layer,
    MatMul,
    Multiply,
    Reduce,
    Transpose,
    Warp,
)
from accelc.golden.output_stage import WORD_MAX

MARGINS = np.array([0.5, 0.7, 1, 1.4, 2, 2.8, 4])
"""Candidates, in units of the distance from a channel's mean to its extreme."""
RAISE = 0.7
"""How much a raised channel disturbs its readers, relative to the median channel."""
INPUT_FORMAT_SPAN = 16
"""Input channels within this factor of the largest share its format."""
UNBOUNDED = 1e100
STEEP_MARGIN = 4
"""Times the headroom: the factor by which a steep activation may pass its measured peak."""
WIDEST_SPAN = 256
"""Values this much smaller than their format's range keep seven bits."""


@dataclass(frozen=True, eq=False)
class Ranges:
    sums: dict[str, Interval]
    """For each layer, before its activation."""
    magnitudes: Array
    """By channel number: the largest value that the format must hold."""


def _widen(low: Array, high: Array, mean: Array, samples: int, margin: Array | float) -> Interval:
    # Few samples say little of how far a value that looks steady can move.
    least = np.maximum((high - low) / 2, np.maximum(-low, high) / samples)
    return Interval(
        low - margin * np.maximum(mean - low, least), high + margin * np.maximum(high - mean, least)
    )


def _best_margin(statistics: Statistics) -> float:
    """The margin with the least rounding and clipping error when each channel's extreme sample is unseen."""
    lows, highs, means, pixels, _ = statistics
    samples = len(lows)
    if samples < 3:
        return float(MARGINS[-1])
    (lowest, low), (high, highest) = np.sort(lows, axis=0)[:2], np.sort(highs, axis=0)[-2:]
    held = _widen(low, high, means.mean(axis=0), samples, MARGINS[:, None]).magnitude
    peak = np.maximum(-lowest, highest)
    rounding = (held / WORD_MAX) ** 2 / 12
    clipping = np.maximum(peak - held, 0) ** 2 / (samples * pixels)
    # Silent channels are raised later; they must not set the margin of the others.
    scale = np.maximum(peak, np.median(peak))
    return float(MARGINS[np.argmin(((rounding + clipping) / np.where(scale > 0, scale, 1) ** 2).sum(axis=1))])


def _expected(statistics: Statistics, headroom: float) -> Interval:
    lows, highs, means, *_ = statistics
    margin = headroom * _best_margin(statistics)
    return _widen(lows.min(axis=0), highs.max(axis=0), means.mean(axis=0), len(lows), margin)


def _tap_weights(op: Conv | Depthwise) -> Array:
    """[outputs, inputs or 1, taps]."""
    inputs = op.weights.shape[1] if isinstance(op, Conv) else 1
    weights = op.weights.reshape(op.shape.channels, inputs, -1)
    return weights * op.window.taps if weights.shape[2] < op.window.taps else weights


def _possible(op: Layer, sources: list[Interval]) -> Interval:
    """The biased sums that sources within these limits, and padding, can give."""
    low, high = np.minimum(sources[0].low, 0), np.maximum(sources[0].high, 0)
    if isinstance(op, Conv | Depthwise):
        weights = _tap_weights(op)
        total, size = weights.sum(axis=2, dtype=np.float64), np.abs(weights).sum(axis=2, dtype=np.float64)
        middle, reach = (high + low) / 2, (high - low) / 2
        if isinstance(op, Conv):
            middle, reach = total @ middle, size @ reach
        else:
            middle, reach = total[:, 0] * middle, size[:, 0] * reach
        low, high = middle - reach, middle + reach
    elif isinstance(op, Add | Multiply):
        first, second = np.array(sources[0])[:, None], np.array(sources[1])
        corners = (
            op.weights[:, 0] * first + op.weights[:, 1] * second if isinstance(op, Add) else first * second
        )
        low, high = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
    elif isinstance(op, Reduce) and op.kind == "max":
        low, high = low.max(), high.max()
    elif isinstance(op, MatMul | Reduce):
        high = sources[0].magnitude @ sources[-1].magnitude
        low = -high * isinstance(op, MatMul)
    return Interval(low + op.bias, high + op.bias)


def _through(activation: Activation, sums: Interval) -> Interval:
    # The only turning points of any activation lie just below zero.
    turning = np.clip(np.linspace(-2, 0, 17)[:, None], *sums)
    values = activate(activation, np.vstack([*sums, turning]))
    return Interval(values.min(axis=0), values.max(axis=0))


@np.errstate(all="ignore")
def _steep_results(op: Layer, possible: Interval, seen: Statistics, margin: float) -> Interval:
    """One range for all channels. Each of these functions is monotonic on either side of zero."""
    low, high = possible.low.min(), possible.high.max()
    near_zero = np.clip([-1 / UNBOUNDED, 1 / UNBOUNDED], low, high)
    results = activate(op.activation, np.array([low, high, *near_zero]))
    sums = np.array([seen.means.mean(), seen.lows.min(), seen.highs.max()])
    usual, *at_extremes = np.abs(activate(op.activation, sums))
    size = margin * np.max(at_extremes, where=np.isfinite(at_extremes), initial=seen.peak)
    if isinstance(op, Reduce) and op.kind == "squares" and usual:
        # A vector this much shorter than the others is a few steps long, so its inverse norm may saturate.
        size = min(size, WIDEST_SPAN * usual)
    limits = np.clip([np.nanmin(results), np.nanmax(results)], -size, size)
    return Interval(*np.repeat(limits[:, None], len(possible.low), axis=1))


def _influences(op: Layer, weight: Array, sources: list[Array]) -> list[Array]:
    """For each channel of each source: the squared error that a unit of its own leaves in the layer.

    `weight` is what a unit of squared error counts in each channel of the layer.
    """
    match op:
        case Conv():
            return [weight @ np.square(_tap_weights(op), dtype=np.float64).sum(axis=2)]
        case Depthwise():
            return [weight * np.square(_tap_weights(op), dtype=np.float64).sum(axis=(1, 2))]
        case Add():
            return [weight * np.square(column, dtype=np.float64) for column in op.weights.T]
        case Multiply():
            return [weight * sources[1] ** 2, weight * sources[0] ** 2]
        case MatMul() | Reduce():
            # The channels of such a source share one format.
            return [np.full_like(source, weight.sum()) for source in sources]
        case Warp() if len(sources) > 1:
            return [weight, np.array([op.shape.width, op.shape.height, 1] * 2) ** 2.0]
    return [weight]


def _raise_quiet(magnitudes: Array, influence: Array, ceiling: Array | float) -> Array:
    """Lifts each channel until its rounding disturbs its readers nearly as the median channel's does."""
    gains = np.sqrt(influence)
    noise = (magnitudes * gains)[magnitudes * gains > 0]
    typical = RAISE * np.median(noise) if noise.size else np.inf
    free = np.divide(typical, gains, out=np.full_like(gains, np.inf), where=gains > 0)
    return np.maximum(magnitudes, np.minimum(free, ceiling))


def _with_free_headroom(graph: Graph, channels: Channels, sums: dict[str, Interval], needed: Array) -> Array:
    magnitudes, influence = needed.copy(), np.zeros(channels.count)
    for name in graph.outputs:
        influence[channels[name]] += 1 / (needed[channels[name]].max() or 1) ** 2
    for op in reversed(graph.ops):
        if moved := channels.moved.get(op.name):
            np.add.at(influence, moved.sources, influence[moved.targets])
        if not isinstance(op, Layer):
            continue
        own = channels[op.name]
        loudest = needed[own].max() or sums[op.name].magnitude.max() or 1
        if op.activation.name not in STEEP:
            limit = _through(op.activation, Interval(np.array([-UNBOUNDED]), np.array([UNBOUNDED])))
            loudest = min(loudest, limit.magnitude.item() or 1)
        magnitudes[own] = _raise_quiet(needed[own], influence[own], loudest)
        sources = [needed[channels[source]] for source in op.sources]
        for source, more in zip(op.sources, _influences(op, magnitudes[own] ** -2, sources), strict=True):
            np.add.at(influence, *np.broadcast_arrays(channels[source], more))
    for name in (*graph.inputs, *(op.name for op in graph.ops if isinstance(op, Constant))):
        own = needed[channels[name]]
        loudest = own.max() or 1
        magnitudes[channels[name]] = np.where((own == 0) | (own * INPUT_FORMAT_SPAN > loudest), loudest, own)
    return magnitudes


def choose_ranges(
    graph: Graph,
    channels: Channels,
    statistics: Mapping[str, Statistics],
    input_bounds: Mapping[str, Interval],
    headroom: float,
) -> Ranges:
    values = np.zeros((2, channels.count))
    for name in graph.inputs:
        # A format is symmetric, and whatever it holds may arrive.
        size = (input_bounds.get(name) or _expected(statistics[name], headroom)).magnitude
        values[:, channels[name]] = -size, size
    sums = {}
    exponentials = {op.name for op in graph.ops if isinstance(op, Layer) and op.activation == SOFTMAX_TERM}
    for op in graph.ops:
        own = channels[op.name]
        if isinstance(op, Constant):
            values[:, own] = op.values.min(axis=(1, 2)), op.values.max(axis=(1, 2))
        elif isinstance(op, Transpose):
            low, high = values[:, channels[op.sources[0]]]
            values[:, own] = [low.min()], [high.max()]
        elif moved := channels.moved.get(op.name):
            np.minimum.at(values[0], moved.targets, values[0, moved.sources])
            np.maximum.at(values[1], moved.targets, values[1, moved.sources])
        elif isinstance(op, Layer):
            possible = _possible(op, [Interval(*values[:, channels[source]]) for source in op.sources])
            # A product's channels are often tokens, of which any can be the loudest.
            seen = statistics[op.name].pooled() if isinstance(op, MatMul) else statistics[op.name]
            # A softmax that calibration saw flat can peak.
            in_softmax = op.sources[0] in exponentials
            expected = possible if in_softmax and isinstance(op, Multiply) else _expected(seen, headroom)
            sums[op.name] = Interval(*np.clip(np.array(expected), *possible))
            margin = WIDEST_SPAN if in_softmax else STEEP_MARGIN * headroom
            values[:, own] = (
                _steep_results(op, possible, seen, margin)
                if op.activation.name in STEEP
                else _through(op.activation, sums[op.name])
            )
    return Ranges(sums, _with_free_headroom(graph, channels, sums, Interval(*values).magnitude))

"""Gives each channel its format, and each layer its integers."""

from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np

from accelc.compiler.quantize.channels import Channels
from accelc.compiler.quantize.ranges import Ranges
from accelc.compiler.quantize.scaling import bits_to_fit, scale, to_integers
from accelc.compiler.quantize.stages import StagePlan, plan_gain, plan_stage
from accelc.compiler.quantize.statistics import Interval
from accelc.compiler.quantize.weights import MAX_PRE_SHIFT, SUM_LIMIT, Folded, fold
from accelc.errors import InputError
from accelc.golden.graph import (
    Activation,
    Add,
    Array,
    Conv,
    Depthwise,
    Graph,
    Layer,
    Multiply,
    OutputStage,
    QuantizedGraph,
    Warp,
    WinogradConv,
)
from accelc.golden.output_stage import WORD_MAX, WORD_MIN
from accelc.golden.widths import (
    BLEND_FRACTION_BITS,
    BLEND_WEIGHT_FRACTION_BITS,
    COORDINATE_BITS,
    COORDINATE_FRACTION_BITS,
    WORD_BITS,
)

# No product of two words, and no blend of four, is larger.
UNWEIGHTED_SUM_LIMIT = 1 << WORD_BITS + BLEND_WEIGHT_FRACTION_BITS
GAIN_TOLERANCE = 2.0**-14


class QuantizedLayer(NamedTuple):
    op: Layer
    stage: OutputStage
    accumulator_bits: Array
    word_bits: Array


class SourceTooFine(Exception):
    """A layer without weights cannot rescale its accumulator, so its source has to give up bits."""

    def __init__(self, source: str, most_bits: Array) -> None:
        self.source, self.most_bits = source, most_bits


def _finish(op: Layer, plan: StagePlan, accumulator_bits: Array, gain: float = 1) -> QuantizedLayer:
    pre_shift, post_shift = accumulator_bits - plan.wide_bits, plan.result_bits - plan.word_bits
    # The pre-shift floors. Where the post-shift rounds that same value, the two together round once.
    rounds_later = (post_shift > 0) & (plan.low != plan.high)
    bias = to_integers(op.bias / gain, accumulator_bits) + np.where(rounds_later, 0, 1 << pre_shift >> 1)
    stage = OutputStage(pre_shift, post_shift, plan.low, plan.high, plan.table)
    return QuantizedLayer(replace(op, bias=bias), stage, accumulator_bits, plan.word_bits)


def _missing_gain(op: Layer, folded: Folded, bits: Array) -> float:
    """A mean over many pixels leaves its one weight few bits. This is the factor that rounding it loses."""
    if not isinstance(op, Depthwise) or op.weights[0].size > 1 or op.activation != Activation():
        return 1
    exact, rounded = folded.scaled(bits).ravel(), folded.rounded(bits).ravel()
    gains = exact[rounded != 0] / rounded[rounded != 0]
    return float(np.median(gains)) if gains.size and abs(np.median(gains) - 1) > GAIN_TOLERANCE else 1


def _weighted(
    op: Conv | Depthwise | Add, source_bits: list[Array], sums: Interval, wanted: Array, as_winograd: bool
) -> QuantizedLayer:
    folded = fold(op, source_bits, as_winograd)
    most = folded.most_bits(op.bias)
    gain = _missing_gain(op, folded, most)
    if gain == 1:
        plan = plan_stage(op.activation, sums, most, wanted)
    else:
        folded = folded._replace(weights=folded.weights / gain)
        most = np.minimum(most, folded.most_bits(op.bias / gain))
        plan = plan_gain(gain, most, wanted)
    bits = np.minimum(most, plan.wide_bits + MAX_PRE_SHIFT)
    op = replace(op, weights=folded.rounded(bits))
    if as_winograd:
        op = WinogradConv(**{field.name: getattr(op, field.name) for field in fields(op)})
    return _finish(op, plan, bits, gain)


def _integer_coefficients(op: Warp, source_bits: list[Array]) -> Warp:
    shifts, theta = np.zeros(6, np.int64), np.zeros(6)
    if len(source_bits) > 1:
        if source_bits[1].max() > COORDINATE_FRACTION_BITS:
            raise SourceTooFine(op.sources[1], np.full(6, COORDINATE_FRACTION_BITS))
        shifts, theta = COORDINATE_FRACTION_BITS - source_bits[1], -WORD_MIN * scale(-source_bits[1])
    farthest = ((np.abs(op.offsets) + theta).reshape(2, 3) @ [op.shape.width, op.shape.height, 1]).max()
    limit = 1 << COORDINATE_BITS - COORDINATE_FRACTION_BITS - 1
    if farthest + 1 >= limit:
        raise InputError(
            f"the warp {op.name!r} can sample {farthest:.3g} pixels from its map, and {limit} is the most: "
            "check that the calibration inputs have the scale that the model was trained on"
        )
    # The blend drops a coordinate's low bits. Half of its step makes that round.
    half_step = (1 << COORDINATE_FRACTION_BITS - BLEND_FRACTION_BITS - 1) * np.array([0, 0, 1, 0, 0, 1])
    return replace(op, offsets=to_integers(op.offsets, COORDINATE_FRACTION_BITS) + half_step, shifts=shifts)


def _unweighted(op: Layer, source_bits: list[Array], sums: Interval, wanted: Array) -> QuantizedLayer:
    bits = source_bits[0]
    if isinstance(op, Multiply):
        bits = bits + source_bits[1]
    elif isinstance(op, Warp):
        bits = bits + BLEND_WEIGHT_FRACTION_BITS
        op = _integer_coefficients(op, source_bits)
    plan = plan_stage(op.activation, sums, bits, wanted)
    most = np.minimum(
        plan.wide_bits + MAX_PRE_SHIFT, bits_to_fit(np.abs(op.bias), SUM_LIMIT - UNWEIGHTED_SUM_LIMIT)
    )
    excess = np.maximum(bits - most, 0)
    if excess.any():
        # Of two factors, the finer one yields, by half: they may be one tensor.
        factors = source_bits if isinstance(op, Multiply) else source_bits[:1]
        finer = int(np.argmax([factor[excess.argmax()] for factor in factors]))
        raise SourceTooFine(op.sources[finer], factors[finer] + -excess // len(factors))
    return _finish(op, plan, bits)


def _assign(
    graph: Graph, channels: Channels, ranges: Ranges, wanted: Array, winograd: frozenset[str]
) -> QuantizedGraph:
    bits, layers = wanted.copy(), {}
    for op in graph.ops:
        if isinstance(op, Layer):
            own, source_bits = channels[op.name], [bits[channels[source]] for source in op.sources]
            if isinstance(op, Conv | Depthwise | Add):
                layer = _weighted(op, source_bits, ranges.sums[op.name], wanted[own], op.name in winograd)
            else:
                layer = _unweighted(op, source_bits, ranges.sums[op.name], wanted[own])
            layers[op.name], bits[own] = layer, layer.word_bits
    return QuantizedGraph(
        graph.inputs,
        tuple(layers[op.name].op if op.name in layers else op for op in graph.ops),
        graph.outputs,
        stages={name: layer.stage for name, layer in layers.items()},
        fraction_bits={name: bits[channels[name]] for name in graph.shapes},
        accumulator_fraction_bits={name: layer.accumulator_bits for name, layer in layers.items()},
    )


def assign_formats(
    graph: Graph, channels: Channels, ranges: Ranges, winograd: frozenset[str]
) -> QuantizedGraph:
    suitable = {op.name for op in graph.ops if isinstance(op, Conv) and op.window.suits_winograd}
    if not winograd <= suitable:
        raise ValueError(f"not 3x3 convolutions of stride 1: {sorted(winograd - suitable)}")
    wanted = bits_to_fit(ranges.magnitudes, WORD_MAX)
    for name in graph.inputs:
        # An input at the very end of its range loses one step, which saves a bit for pixels in 0..1.
        wanted[channels[name]] = bits_to_fit(ranges.magnitudes[channels[name]], -WORD_MIN)
    while True:
        try:
            return _assign(graph, channels, ranges, wanted, winograd)
        except SourceTooFine as request:
            np.minimum.at(wanted, channels[request.source], request.most_bits)

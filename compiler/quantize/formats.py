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
    Constant,
    Conv,
    Depthwise,
    Graph,
    Layer,
    MatMul,
    Multiply,
    Op,
    OutputStage,
    QuantizedGraph,
    Reduce,
    Warp,
    WinogradConv,
)
from accelc.golden.model import to_words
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
    stage = OutputStage(pre_shift, post_shift, plan.low, plan.high, plan.table, plan.companded)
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
    squares = isinstance(op, Reduce) and op.kind == "squares"
    factors = (0, 0) if squares else (0, 1) if isinstance(op, Multiply | MatMul) else (0,)
    limit = UNWEIGHTED_SUM_LIMIT
    if isinstance(op, MatMul | Reduce):
        if len(factors) > 1:
            limit = len(source_bits[0]) * WORD_MIN**2
        source_bits = [bits.min(keepdims=True) for bits in source_bits]
    bits = np.zeros_like(wanted) + sum(source_bits[index] for index in factors)
    if isinstance(op, Warp):
        bits = bits + BLEND_WEIGHT_FRACTION_BITS
        op = _integer_coefficients(op, source_bits)
    plan = plan_stage(op.activation, sums, bits, wanted)
    most = np.minimum(plan.wide_bits + MAX_PRE_SHIFT, bits_to_fit(np.abs(op.bias), SUM_LIMIT - limit))
    excess = np.maximum(bits - most, 0)
    if excess.any():
        # Of two factors, the finer one yields, by half: they may be one tensor.
        finer = max(
            factors, key=lambda index: np.broadcast_to(source_bits[index], len(bits))[excess.argmax()]
        )
        coarser = source_bits[finer] + -excess // len(factors)
        raise SourceTooFine(op.sources[finer], coarser if len(source_bits[finer]) > 1 else coarser.min())
    return _finish(op, plan, bits)


class Assignment:
    """Starts again whenever a channel must give up bits, and keeps the layers that this does not change."""

    def __init__(self, graph: Graph, channels: Channels, ranges: Ranges, winograd: frozenset[str]) -> None:
        self.graph, self.channels, self.ranges, self.winograd = graph, channels, ranges, winograd
        self.layers: dict[str, QuantizedLayer] = {}
        self.made_from: dict[str, Array] = {}

    def _layer(self, op: Layer, bits: Array) -> QuantizedLayer:
        wanted, *source_bits = (bits[self.channels[name]] for name in (op.name, *op.sources))
        formats, sums = np.concatenate([wanted, *source_bits]), self.ranges.sums[op.name]
        if not np.array_equal(formats, self.made_from.get(op.name, ())):
            if isinstance(op, Conv | Depthwise | Add):
                self.layers[op.name] = _weighted(op, source_bits, sums, wanted, op.name in self.winograd)
            else:
                self.layers[op.name] = _unweighted(op, source_bits, sums, wanted)
            self.made_from[op.name] = formats
        return self.layers[op.name]

    def settle(self, wanted: Array) -> Array:
        """The fraction bits of every channel: `wanted`, or fewer."""
        while True:
            bits = self.channels.shared(wanted)
            try:
                for op in self.graph.ops:
                    if isinstance(op, Layer):
                        bits[self.channels[op.name]] = self._layer(op, bits).word_bits
            except SourceTooFine as request:
                np.minimum.at(wanted, self.channels[request.source], request.most_bits)
                continue
            shared = self.channels.shared(bits)
            if np.array_equal(shared, bits):
                return bits
            wanted = np.where(shared < bits, shared, wanted)

    def quantized(self, bits: Array) -> QuantizedGraph:
        graph, layers = self.graph, self.layers
        fraction_bits = {name: bits[self.channels[name]] for name in graph.shapes}

        def in_integers(op: Op) -> Op:
            if isinstance(op, Constant):
                return replace(op, values=to_words(op.values, fraction_bits[op.name])[0])
            return layers[op.name].op if op.name in layers else op

        return QuantizedGraph(
            graph.inputs,
            tuple(map(in_integers, graph.ops)),
            graph.outputs,
            stages={name: layer.stage for name, layer in layers.items()},
            fraction_bits=fraction_bits,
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
    assignment = Assignment(graph, channels, ranges, winograd)
    return assignment.quantized(assignment.settle(wanted))

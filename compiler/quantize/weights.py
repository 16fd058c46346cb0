"""Integer weights. Each absorbs its input channel's format, and each output channel has its own scale."""

from typing import NamedTuple

import numpy as np

from accelc.compiler.quantize.scaling import bits_to_fit, scale
from accelc.golden import winograd
from accelc.golden.graph import Add, Array, Conv, Depthwise
from accelc.golden.output_stage import WORD_MAX, WORD_MIN
from accelc.golden.widths import ACCUMULATOR_BITS, PRE_SHIFT_BITS

MAX_PRE_SHIFT = (1 << PRE_SHIFT_BITS) - 1
SUM_LIMIT = (1 << ACCUMULATOR_BITS - 1) - (1 << MAX_PRE_SHIFT)
"""For products and bias together. The rest is for the half step that makes the pre-shift round."""


class Folded(NamedTuple):
    """Real weights that multiply words."""

    weights: Array
    operand_limit: float
    """A bound on a weight's operand, times the number of operands that share the weight."""

    def most_bits(self, bias: Array) -> Array:
        """The most fraction bits with which the weights fit and no input can wrap the accumulator."""
        sizes = np.abs(self.weights.reshape(len(bias), -1))
        bits = np.minimum(
            bits_to_fit(sizes.max(axis=1), WORD_MAX),
            bits_to_fit(self.operand_limit * sizes.sum(axis=1) + np.abs(bias), SUM_LIMIT),
        )
        # Rounding can take a sum over the limit. That is rare, so try it only where it could.
        rounding = self.operand_limit * sizes.shape[1] / 2
        doubtful = (self.operand_limit * sizes.sum(axis=1) + np.abs(bias)) * scale(
            bits
        ) + rounding > SUM_LIMIT
        for channel in np.flatnonzero(doubtful):
            step = scale(bits[channel])
            worst = self.operand_limit * np.rint(sizes[channel] * step).sum() + abs(bias[channel]) * step
            # Rounding at most doubles a weight, so one bit less is enough.
            bits[channel] -= worst > SUM_LIMIT
        return bits

    def scaled(self, bits: Array) -> Array:
        return np.multiply(self.weights, scale(bits).reshape(-1, *(1,) * (self.weights.ndim - 1)))

    def rounded(self, bits: Array) -> Array:
        scaled = self.scaled(bits)
        return np.asarray(np.rint(scaled, out=scaled), np.int16)


def fold(op: Conv | Depthwise | Add, source_bits: list[Array], as_winograd: bool) -> Folded:
    steps = [scale(-bits) for bits in source_bits]
    if isinstance(op, Add):
        return Folded(op.weights * np.stack(np.broadcast_arrays(*steps), axis=1), -WORD_MIN)
    weights = op.weights * steps[0][:, None, None]
    if isinstance(op, Depthwise):
        return Folded(weights, -WORD_MIN * (op.window.taps // weights[0].size))
    if as_winograd:
        weights *= scale(winograd.DROPPED_BITS)
        return Folded(winograd.transform_weights(weights), -4 * WORD_MIN >> winograd.DROPPED_BITS)
    return Folded(weights, -WORD_MIN)

"""Softmax, and the operators that divide by a norm or a deviation of their own input."""

import math
from collections.abc import Sequence

import numpy as np

from accelc.compiler.frontend.builder import Builder, power
from accelc.compiler.frontend.limits import AFTER_LAST_LAYER, Limit
from accelc.compiler.frontend.masks import MASKED, SOFTMAXES, huge_terms, masked_scores
from accelc.compiler.frontend.operators.activation import ABSOLUTE, apply
from accelc.compiler.frontend.operators.arithmetic import add, multiply
from accelc.compiler.frontend.operators.reduction import reduce_axes, reduces_in_place
from accelc.compiler.frontend.placement import in_channels, settle
from accelc.compiler.frontend.registry import Call, converts
from accelc.compiler.frontend.values import Value
from accelc.golden.activations import SOFTMAX_TERM
from accelc.golden.graph import Activation, Array

# A vector of zeros stays zero, as in onnxruntime.
SMALLEST_SUM = 1e-24
UNIT_RANGE = Activation("clip", (0.0, 1.0))
MASK_DEPTH = 32.0
"""A term this far below the largest is lost in a float32 sum."""

CONSTANT_MASK = Limit(
    f"a mask of {MASKED:,.0f} or less must be a constant, leave each query a key, and precede a Softmax"
)
WHOLE_GROUPS = Limit("`num_groups` must divide the channels")
SQUARES = "a Reduce of the squares, with the inverse root as its activation, and a Multiply"


def lined_up(builder: Builder, x: Value, axes: Sequence[int]) -> Value:
    """A whole value in which these are whole axes of the tensor, so that their results can broadcast."""
    x = x.as_whole() or x
    return x if reduces_in_place(x, axes) else in_channels(builder, x, axes)


def masked(builder: Builder, x: Value, axes: Sequence[int], mask: Array) -> Value:
    """Puts the scores at which the mask is -inf just far enough below all others, whatever their range."""
    kept = np.isfinite(mask)
    if not kept.all():
        above_lowest = add(builder, x, reduce_axes(builder, multiply(builder, x, np.array(-1)), axes, "max"))
        x = multiply(builder, above_lowest, kept)
    return add(builder, x, np.where(kept, mask, -MASK_DEPTH))


def softmax(
    builder: Builder, x: Value, axes: Sequence[int], mask: Array | None = None, logarithm: bool = False
) -> Value:
    """`mask` comes from `as_mask`."""
    source, scale = builder.unscaled(x.tensor) if x.is_whole else (x.tensor, 1)
    x = multiply(builder, lined_up(builder, x.over(source), axes), np.array(scale))
    if mask is not None and mask.any():
        x = masked(builder, x, axes, mask)
    lowered = add(builder, x, reduce_axes(builder, x, axes, "max"), -1)
    terms = apply(builder, lowered, SOFTMAX_TERM)
    total = reduce_axes(builder, terms, axes, "sum")
    if logarithm:
        return add(builder, lowered, apply(builder, total, Activation("log")), -1)
    # Neither bound changes a value. They spare the formats their headroom.
    return apply(builder, multiply(builder, terms, apply(builder, total, power(-1.0, 1.0))), UNIT_RANGE)


@converts(
    *SOFTMAXES,
    becomes="the maximum, an Add with exp as its activation, the reciprocal or logarithm of the sum, "
    "and a Multiply or an Add",
    limits=(CONSTANT_MASK,),
    delegated=("axis",),
)
def softmax_node(call: Call) -> Value:
    AFTER_LAST_LAYER.require(not call.builder.is_trailing)
    CONSTANT_MASK.require(not huge_terms(call.source, call.node))
    scores, mask = masked_scores(call.source, call.node)
    x, axes = call.values[scores].reshaped(call.shape), call.source.softmax_axes(call.node)
    return softmax(call.builder, x, axes, mask, call.node.op_type == "LogSoftmax")


def standardize(
    builder: Builder, x: Value, axes: Sequence[int], epsilon: float, centre: bool = True
) -> Value:
    if centre:
        x = add(builder, x, reduce_axes(builder, x, axes, "mean"), -1)
    count = math.prod(x.shape[axis] for axis in axes)
    variance = add(builder, reduce_axes(builder, x, axes, "squares"), np.array(epsilon), own_weight=1 / count)
    return multiply(builder, x, apply(builder, variance, power(-0.5)))


@converts(
    "LayerNormalization",
    "RMSNormalization",
    becomes=f"an Add of minus the mean, if there is one, {SQUARES}. Scale and bias fold into the next Conv",
    # It gives the precision of the float computation.
    inert=("stash_type",),
)
def layer_normalization(call: Call, *, axis: int = -1, epsilon: float = 1e-5) -> Value:
    builder, rank = call.builder, len(call.shape)
    axes = range(axis % rank, rank)
    x = lined_up(builder, call.value(), axes)
    x = standardize(builder, x, axes, epsilon, centre=call.node.op_type == "LayerNormalization")
    x = multiply(builder, x, call.operand(1))
    return add(builder, x, call.operand(2)) if any(call.node.inputs[2:]) else x


@converts(
    "InstanceNormalization",
    "GroupNormalization",
    becomes="as LayerNormalization, with a Transpose before the squares are summed",
    limits=(WHOLE_GROUPS,),
    inert=("stash_type",),
)
def group_normalization(call: Call, *, epsilon: float = 1e-5, num_groups: int | None = None) -> Value:
    builder, (batch, channels) = call.builder, call.shape[:2]
    groups = channels if num_groups is None else num_groups
    WHOLE_GROUPS.require(groups > 0 and channels % groups == 0)
    x = settle(builder, call.value())
    x = standardize(builder, x.reshaped((batch, groups, x.size // (batch * groups))), [2], epsilon)
    # Before opset 21, GroupNormalization had a scale and a bias for each group.
    scale, bias = (call.constant(index).reshape(-1, 1) for index in (1, 2))
    WHOLE_GROUPS.require(len(scale) == len(bias) and len(scale) in (groups, channels))
    x = x.reshaped((batch, len(scale), x.size // (batch * len(scale))))
    return add(builder, multiply(builder, x, scale), bias).reshaped(call.shape)


@converts(
    "LpNormalization", becomes=f"{SQUARES}. If `p` is 1, the squares are of √abs(x)", choices={"p": (1, 2)}
)
def lp_normalization(call: Call, *, axis: int = -1, p: int = 2) -> Value:
    builder, axes = call.builder, [axis % len(call.shape)]
    x = lined_up(builder, call.value(), axes)
    # Only after a sum of squares does the quantizer let the inverse of a zero vector's norm saturate.
    roots = apply(builder, apply(builder, x, ABSOLUTE), power(0.5)) if p == 1 else x
    total = reduce_axes(builder, roots, axes, "squares")
    return multiply(builder, x, apply(builder, total, power(-1 / p, SMALLEST_SUM)))


@converts(
    "BatchNormalization",
    becomes="the weights and bias of the layer before, or a 1×1 Depthwise. "
    "With computed statistics, an Add and a Multiply",
    choices={"training_mode": (0,), "spatial": (1,)},
    inert=("momentum",),
)
def batch_normalization(call: Call, *, epsilon: float = 1e-5) -> Value:
    builder, x = call.builder, call.value()
    along_channels = (-1,) + (1,) * (len(x.shape) - 2)
    gain, shift = (call.constant(index).reshape(along_channels) for index in (1, 2))
    if not isinstance(call.operand(4), Value):
        mean, variance = (call.constant(index).reshape(along_channels) for index in (3, 4))
        scale = gain / np.sqrt(variance.astype(np.float64) + epsilon)
        return add(builder, multiply(builder, x, scale), shift - mean * scale)
    # Keras spells a layer normalization this way, with each token as a channel.
    means, variances = (call.value(index).reshaped(gain.shape) for index in (3, 4))
    inverse = apply(builder, add(builder, variances, np.array(epsilon)), power(-0.5))
    return add(
        builder, multiply(builder, multiply(builder, add(builder, x, means, -1), inverse), gain), shift
    )

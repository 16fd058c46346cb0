"""Softmax, and the operators that divide by a norm or a deviation of their own input."""

import math
from collections.abc import Sequence

import numpy as np

from accelc.compiler.frontend.builder import Builder, power
from accelc.compiler.frontend.limits import AFTER_LAST_LAYER, Limit
from accelc.compiler.frontend.masks import MASKED, has_huge_terms
from accelc.compiler.frontend.operators.activation import ABSOLUTE, apply
from accelc.compiler.frontend.operators.arithmetic import add, multiply
from accelc.compiler.frontend.operators.reduction import reduce_axes, reduces_in_place
from accelc.compiler.frontend.placement import in_channels, settle
from accelc.compiler.frontend.registry import Call, converts
from accelc.compiler.frontend.values import Value
from accelc.golden.activations import SOFTMAX_TERM
from accelc.golden.graph import Activation

# A vector of zeros stays zero, as in onnxruntime.
SMALLEST_SUM = 1e-24
UNIT_RANGE = Activation("clip", (0.0, 1.0))

CONSTANT_MASK = Limit(
    f"a mask of {MASKED:,.0f} or less must be a constant, leave each query a key, and precede a Softmax"
)
WHOLE_GROUPS = Limit("`num_groups` must divide the channels")
SQUARES = "a Reduce of the squares, with the inverse root as its activation, and a Multiply"


def lined_up(builder: Builder, x: Value, axes: Sequence[int]) -> Value:
    """A whole value in which these are whole axes of the tensor, so that their results can broadcast."""
    x = x.as_whole() or x
    return x if reduces_in_place(x, axes) else in_channels(builder, x, axes)


def softmax(builder: Builder, x: Value, axes: Sequence[int], logarithm: bool = False) -> Value:
    source, scale = builder.unscaled(x.tensor) if x.is_whole else (x.tensor, 1)
    x = multiply(builder, lined_up(builder, x.over(source), axes), np.array(scale))
    lowered = add(builder, x, reduce_axes(builder, x, axes, "max"), -1)
    terms = apply(builder, lowered, SOFTMAX_TERM)
    total = reduce_axes(builder, terms, axes, "sum")
    if logarithm:
        return add(builder, lowered, apply(builder, total, Activation("log")), -1)
    # Neither bound changes a value. They spare the formats their headroom.
    return apply(builder, multiply(builder, terms, apply(builder, total, power(-1.0, 1.0))), UNIT_RANGE)


@converts(
    "Softmax",
    "LogSoftmax",
    becomes="the maximum, an Add with exp as its activation, the reciprocal or logarithm of the sum, "
    "and a Multiply or an Add",
    limits=(CONSTANT_MASK,),
    delegated=("axis",),
)
def softmax_node(call: Call) -> Value:
    AFTER_LAST_LAYER.require(not call.builder.is_trailing)
    CONSTANT_MASK.require(not has_huge_terms(call.source, call.node.inputs[0]))
    axes = call.source.softmax_axes(call.node)
    return softmax(call.builder, call.value(), axes, call.node.op_type == "LogSoftmax")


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


@converts("LpNormalization", becomes=f"{SQUARES}, or the like for absolute values", choices={"p": (1, 2)})
def lp_normalization(call: Call, *, axis: int = -1, p: int = 2) -> Value:
    builder, axes = call.builder, [axis % len(call.shape)]
    x = lined_up(builder, call.value(), axes)
    if p == 1:
        total = reduce_axes(builder, apply(builder, x, ABSOLUTE), axes, "sum")
    else:
        total = reduce_axes(builder, x, axes, "squares")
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

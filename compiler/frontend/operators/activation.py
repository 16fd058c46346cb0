"""Functions of one element."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from accelc.compiler.frontend.builder import RELU, Builder
from accelc.compiler.frontend.operators.arithmetic import Operand, add, multiply, operands
from accelc.compiler.frontend.placement import settle
from accelc.compiler.frontend.registry import Call, converts
from accelc.compiler.frontend.values import Value
from accelc.golden.graph import Activation

FUSED = "the activation of the layer before, or a 1×1 Depthwise"
# Exporters write the largest float for a missing bound.
UNBOUNDED = 1e37
ABSOLUTE = Activation("leaky_relu", (-1.0,))


def apply(builder: Builder, x: Value, activation: Activation) -> Value:
    if not x.repeats_its_tensor:
        x = settle(builder, x)
    return x.over(builder.pointwise(x.tensor, activation=activation))


def clip_to(low: float, high: float) -> Activation:
    low, high = -math.inf if low < -UNBOUNDED else low, math.inf if high > UNBOUNDED else high
    return Activation("clip", (min(low, high), high))


def fixed(activation: Activation) -> Callable[[Call], Value]:
    return lambda call: apply(call.builder, call.value(), activation)


for op_type, name in {
    "Sigmoid": "sigmoid",
    "Tanh": "tanh",
    "HardSwish": "hard_swish",
    "Mish": "mish",
}.items():
    converts(op_type, becomes=FUSED)(fixed(Activation(name)))
converts("Relu", becomes=FUSED)(fixed(RELU))


@converts("Clip", becomes=FUSED)
def clip(call: Call, *, min: float = -math.inf, max: float = math.inf) -> Value:
    low, high = call.optional(1), call.optional(2)
    activation = clip_to(min if low is None else low.item(), max if high is None else high.item())
    return apply(call.builder, call.value(), activation)


@converts("LeakyRelu", becomes=FUSED)
def leaky_relu(call: Call, *, alpha: float = 0.01) -> Value:
    return apply(call.builder, call.value(), Activation("leaky_relu", (alpha,)))


@converts("HardSigmoid", becomes=FUSED)
def hard_sigmoid(call: Call, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return apply(call.builder, call.value(), Activation("hard_sigmoid", (alpha, beta)))


@converts("Gelu", becomes=FUSED, choices={"approximate": ("none", "tanh")})
def gelu(call: Call, *, approximate: str = "none") -> Value:
    return apply(call.builder, call.value(), Activation("gelu_tanh" if approximate == "tanh" else "gelu"))


@converts("Swish", becomes=FUSED)
def swish(call: Call, *, alpha: float = 1) -> Value:
    builder, x = call.builder, call.value()
    if not alpha:
        return multiply(builder, x, np.array(0.5))
    scaled = apply(builder, multiply(builder, x, np.array(alpha)), Activation("silu"))
    return multiply(builder, scaled, np.array(1 / alpha))


@converts("Abs", becomes=FUSED)
def absolute(call: Call) -> Value:
    return apply(call.builder, call.value(), ABSOLUTE)


@converts(
    "PRelu",
    becomes="leaky ReLU for one slope, otherwise an Add of the input and its ReLU",
)
def prelu(call: Call) -> Value:
    builder, x, slope = call.builder, settle(call.builder, call.value()), call.constant(1)
    if (slope == slope.flat[0]).all():
        return apply(builder, x, Activation("leaky_relu", (float(slope.flat[0]),)))
    return add(builder, multiply(builder, x, slope), multiply(builder, apply(builder, x, RELU), 1 - slope))


def extreme(builder: Builder, x: Value, other: Operand, sign: int) -> Value:
    """The larger of the two for a sign of 1, and the smaller for -1."""
    if not isinstance(other, Value) and (other == other.flat[0]).all():
        bound = float(other.flat[0])
        clipped = apply(builder, x, clip_to(bound, math.inf) if sign > 0 else clip_to(-math.inf, bound))
        return clipped.broadcast(np.broadcast_shapes(x.shape, other.shape))
    return add(builder, x, apply(builder, add(builder, x, other, sign, -sign), RELU), sign)


@converts(
    "Max",
    "Min",
    becomes="Clip for one constant, otherwise an Add of one operand and the ReLU of the difference",
)
def max_or_min(call: Call) -> Value:
    x, others = operands(call)
    sign = 1 if call.node.op_type == "Max" else -1
    return reduce(lambda best, other: extreme(call.builder, best, other, sign), others, x)

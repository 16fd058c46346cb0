"""Functions of one element."""

import math
from collections.abc import Callable

from accelc.compiler.frontend.builder import RELU, Builder
from accelc.compiler.frontend.placement import settle
from accelc.compiler.frontend.registry import Call, converts
from accelc.compiler.frontend.values import Value
from accelc.golden.graph import Activation

FUSED = "the activation of the layer before, or a 1×1 Depthwise"
# Exporters write the largest float for a missing bound.
UNBOUNDED = 1e37


def apply(builder: Builder, x: Value, activation: Activation) -> Value:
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

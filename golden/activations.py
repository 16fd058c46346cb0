"""What each activation's name means, on real numbers."""

import math
from collections.abc import Callable

import numpy as np

from accelc.golden.graph import Activation, Array

# Abramowitz and Stegun 7.1.26, highest power first: NumPy has no erf. The error is at most 1.5e-7.
ERF_SCALE = 0.3275911
ERF_POLYNOMIAL = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0.0)


def identity(x: Array) -> Array:
    return x


def clip(x: Array, low: float, high: float) -> Array:
    return np.clip(x, low, high)


def leaky_relu(x: Array, alpha: float) -> Array:
    return np.maximum(x, 0) + alpha * np.minimum(x, 0)


def tanh(x: Array) -> Array:
    return np.tanh(x)


def sigmoid(x: Array) -> Array:
    return 0.5 + 0.5 * tanh(0.5 * x)


def hard_sigmoid(x: Array, slope: float, offset: float) -> Array:
    return clip(slope * x + offset, 0, 1)


def hard_swish(x: Array) -> Array:
    return x * hard_sigmoid(x, 1 / 6, 0.5)


def silu(x: Array) -> Array:
    return x * sigmoid(x)


def mish(x: Array) -> Array:
    return x * tanh(np.logaddexp(0, x))


def gelu(x: Array) -> Array:
    distance = np.abs(x)
    t = 1 / (1 + ERF_SCALE * math.sqrt(0.5) * distance)
    tail = 0.5 * np.polyval(ERF_POLYNOMIAL, t) * np.exp(-0.5 * x * x)
    return np.asarray(np.maximum(x, 0) - distance * tail, x.dtype)


def gelu_tanh(x: Array) -> Array:
    return 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def exp(x: Array, ceiling: float = math.inf) -> Array:
    return np.exp(np.minimum(x, ceiling))


def log(x: Array) -> Array:
    return np.log(x)


def power(x: Array, exponent: float, gain: float, floor: float) -> Array:
    """Roots and reciprocals. `floor` is -inf where the model has none."""
    return gain * np.maximum(x, floor) ** exponent


FUNCTIONS: dict[str, Callable[..., Array]] = {
    "identity": identity,
    "clip": clip,
    "leaky_relu": leaky_relu,
    "sigmoid": sigmoid,
    "hard_sigmoid": hard_sigmoid,
    "hard_swish": hard_swish,
    "silu": silu,
    "tanh": tanh,
    "mish": mish,
    "gelu": gelu,
    "gelu_tanh": gelu_tanh,
    "exp": exp,
    "log": log,
    "power": power,
}
SOFTMAX_TERM = Activation("exp", (0.0,))
"""Of a score less the highest. The ceiling changes no value, and tells the quantizer the range."""
STEEP = frozenset({"exp", "log", "power"})
"""A margin around the input of these says little about their result."""


def activate(activation: Activation, values: Array) -> Array:
    """`values` are floats, and the result has their precision."""
    return FUNCTIONS[activation.name](values, *map(float, activation.parameters))

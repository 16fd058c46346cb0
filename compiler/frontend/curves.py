"""Recognizes activations that an exporter spelled out in several nodes, by the function that they compute."""

import math
from collections.abc import Callable
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from accelc.compiler.frontend.source import Node, Source
from accelc.golden import activations
from accelc.golden.graph import Activation, Array

FAR = np.geomspace(12, 1e6, 60)
PROBES = np.concatenate([-FAR, np.linspace(-12, 12, 769), FAR])
# Of the larger of 1 and |x|: below half a step of any 16-bit format that holds x, and above the error of
# constants written to six digits.
TOLERANCE = 1.5e-5
# How many nodes back an activation's input may lie.
MAX_BASES = 12
NAMED = ("silu", "hard_swish", "mish", "gelu", "gelu_tanh", "sigmoid", "tanh")

Function = Callable[..., Array]
FUNCTIONS: dict[str, Function] = {
    "Abs": np.abs,
    "Add": np.add,
    "Clip": lambda x, low=None, high=None, *, min=-np.inf, max=np.inf: np.clip(
        x, min if low is None else low, max if high is None else high
    ),
    "Div": np.divide,
    "Erf": np.vectorize(math.erf),
    "Exp": np.exp,
    "HardSigmoid": lambda x, *, alpha=0.2, beta=0.5: activations.hard_sigmoid(x, alpha, beta),
    "Identity": activations.identity,
    "Log": np.log,
    "Max": lambda *operands: reduce(np.maximum, operands),
    "Min": lambda *operands: reduce(np.minimum, operands),
    "Mul": np.multiply,
    "Neg": np.negative,
    "Pow": np.power,
    "Reciprocal": np.reciprocal,
    "Relu": lambda x: np.maximum(x, 0),
    "Sigmoid": activations.sigmoid,
    "Softplus": lambda x: np.logaddexp(0, x),
    "Sub": np.subtract,
    "Sum": lambda *operands: reduce(np.add, operands),
    "Tanh": np.tanh,
}


class Spelling(NamedTuple):
    """A node's output is `scale * activation(base)`."""

    base: str
    activation: Activation
    scale: float


@cache
def probed(name: str) -> Array:
    return activations.activate(Activation(name), PROBES)


def recognize(base: str, samples: Array) -> Spelling | None:
    slopes = samples[[len(FAR) - 1, -1]] / PROBES[[len(FAR) - 1, -1]]
    leaky = Activation("leaky_relu", (float(slopes[0] / slopes[1]),))
    candidates = {Activation(name): probed(name) for name in NAMED} | {
        leaky: activations.activate(leaky, PROBES)
    }
    for activation, expected in candidates.items():
        scale = samples[-1] / expected[-1]
        reach = np.maximum(1, np.minimum(np.abs(PROBES), np.abs(expected).max()))
        if (np.abs(samples / scale - expected) <= TOLERANCE * reach).all():
            return Spelling(base, Activation() if activation.parameters == (1,) else activation, float(scale))
    return None


def find_spellings(source: Source) -> dict[Node, Spelling]:
    """The nodes that end a spelled-out activation."""
    # For each value, its samples as a function of each recent value that alone decides it, the nearest first.
    curves: dict[str, dict[str, Array]] = {}
    spellings = {}
    last_readers = {name: node for node in source.nodes for name in node.needs}
    for node in source.nodes:
        known = {name: {name: PROBES} | curves.get(name, {}) for name in source.variables(node)}
        for name in known:
            if last_readers[name] is node:
                curves.pop(name, None)
        if not is_elementwise(source, node):
            continue
        first, *others = known.values()
        bases = [base for base in first if all(base in other for other in others)][:MAX_BASES]
        with np.errstate(all="ignore"):
            curves[node.outputs[0]] = found = {base: sample(source, node, known, base) for base in bases}
            if others or (node.op_type in ("Div", "Reciprocal") and node.inputs[-1] in known):
                matches = (recognize(base, samples) for base, samples in found.items())
                if spelling := next(filter(None, matches), None):
                    spellings[node] = spelling
    return spellings


def is_elementwise(source: Source, node: Node) -> bool:
    """Whether each element of the output depends only on that element of the variable operands."""
    if node.op_type not in FUNCTIONS or not source.is_float(node.outputs[0]):
        return False
    shape = source.shapes.get(node.outputs[0])
    return shape is not None and all(
        source.constants[name].size == 1 if name in source.constants else source.shapes.get(name) == shape
        for name in node.needs
    )


def sample(source: Source, node: Node, known: dict[str, dict[str, Array]], base: str) -> Array:
    operands = [
        known[name][base] if name in known else float(source.constants[name].item()) if name else None
        for name in node.inputs
    ]
    return FUNCTIONS[node.op_type](*operands, **node.attributes)

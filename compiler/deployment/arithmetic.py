"""ONNX operators that compute, as the arena's steps."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

from accelc.boards.image_format import Operation
from accelc.compiler.deployment.arena import Arena, Operand, Unsupported, View
from accelc.compiler.deployment.nodes import Node, Rule

ADD, SUBTRACT, MULTIPLY, DIVIDE = Operation.ADD, Operation.SUBTRACT, Operation.MULTIPLY, Operation.DIVIDE


def _unary(operation: Operation) -> Rule:
    return lambda node: node.arena.apply(operation, node.view())


def _folded(operation: Operation) -> Rule:
    return lambda node: reduce(partial(node.arena.apply, operation), node.views())


def _clipped(arena: Arena, x: View, low: Operand | None, high: Operand | None) -> View:
    for operation, bound in ((Operation.MAXIMUM, low), (Operation.MINIMUM, high)):
        if bound is not None:
            x = arena.apply(operation, x, bound)
    return x


def _clip(node: Node) -> View:
    low, high = (node.attribute(name, node.given(index)) for index, name in enumerate(("min", "max"), 1))
    return _clipped(node.arena, node.view(), low, high)


def _abs(node: Node) -> View:
    return node.arena.apply(Operation.MAXIMUM, node.view(), node.arena.apply(SUBTRACT, 0.0, node.view()))


def _leaky_relu(node: Node) -> View:
    arena, x = node.arena, node.view()
    below = arena.apply(MULTIPLY, _clipped(arena, x, None, 0.0), node.attribute("alpha", 0.01))
    return arena.apply(ADD, _clipped(arena, x, 0.0, None), below)


def _hard_sigmoid(node: Node, alpha: float = 0.2) -> View:
    arena = node.arena
    scaled = arena.apply(MULTIPLY, node.view(), node.attribute("alpha", alpha))
    return _clipped(arena, arena.apply(ADD, scaled, node.attribute("beta", 0.5)), 0.0, 1.0)


def _softmax(node: Node, logarithm: bool = False) -> View:
    arena, x = node.arena, node.view()
    shape, axis = x.shape, node.attribute("axis", -1 if node.opset >= 13 else 1)
    if node.opset < 13:
        x, axis = arena.reshaped(x, [math.prod(shape[:axis]), math.prod(shape[axis:])]), 1
    shifted = arena.apply(SUBTRACT, x, arena.reduce(Operation.GREATEST, axis, x))
    powers = arena.apply(Operation.EXP, shifted)
    total = _sum(arena, powers, [axis])
    if logarithm:
        return arena.reshaped(arena.apply(SUBTRACT, shifted, arena.apply(Operation.LOG, total)), shape)
    return arena.reshaped(arena.apply(DIVIDE, powers, total), shape)


def _sum(arena: Arena, x: View, axes: Sequence[int]) -> View:
    for axis in axes:
        x = arena.reduce(Operation.DOT, axis, x, 1.0)
    return x


def _mean(arena: Arena, x: View, axes: Sequence[int]) -> View:
    return arena.apply(DIVIDE, _sum(arena, x, axes), math.prod(x.shape[axis] for axis in axes))


def _greatest(arena: Arena, x: View, axes: Sequence[int]) -> View:
    for axis in axes:
        x = arena.reduce(Operation.GREATEST, axis, x)
    return x


def _length(arena: Arena, x: View, axes: Sequence[int]) -> View:
    return arena.apply(Operation.SQRT, _sum(arena, arena.apply(MULTIPLY, x, x), axes))


def _keeping(node: Node, x: View, axes: Sequence[int]) -> View:
    dropped = () if node.attribute("keepdims", 1) else [axis % x.rank for axis in axes]
    return x.transposed([axis for axis in range(x.rank) if axis not in dropped])


def _reduction(combine: Callable[[Arena, View, Sequence[int]], View]) -> Rule:
    def rule(node: Node) -> View:
        x, of_none = node.view(), node.attribute("noop_with_empty_axes", 0)
        axes = node.setting(1, "axes") or range(0 if of_none else x.rank)
        return _keeping(node, combine(node.arena, x, axes), axes)

    return rule


def _arg_max(node: Node) -> View:
    node.require("select_last_index", 0)
    axis = node.attribute("axis", 0)
    places = node.arena.reduce(Operation.PLACE_OF_GREATEST, axis, node.view())
    return replace(_keeping(node, places, [axis]), dtype="int64")


def _product(arena: Arena, left: View, right: View) -> View:
    """Of matrices, or of stacks of them."""
    sums = arena.reduce(Operation.DOT, -2, left.with_new_axis(left.rank), right.with_new_axis(right.rank - 2))
    return arena.reshaped(sums, [*sums.shape[:-2], sums.shape[-1]])


def _mat_mul(node: Node) -> View:
    left, right = node.views()
    rows, columns = left.shape[-2:-1], right.shape[1:][-1:]
    result = _product(
        node.arena, left if rows else left.with_new_axis(0), right if columns else right.with_new_axis(1)
    )
    return node.arena.reshaped(result, [*result.shape[:-2], *rows, *columns])


def _gemm(node: Node) -> View:
    arena = node.arena
    if any(len(operand.shape) != 2 for operand in node.operands[:2] if operand is not None):
        raise Unsupported("a factor is no matrix")
    left, right = (
        node.view(index).transposed([1, 0] if node.attribute(name, 0) else [0, 1])
        for index, name in enumerate(("transA", "transB"))
    )
    result = arena.apply(MULTIPLY, _product(arena, left, right), node.attribute("alpha", 1.0))
    beta = node.attribute("beta", 1.0)
    return (
        result
        if node.given(2) is None
        else arena.apply(ADD, result, arena.apply(MULTIPLY, node.view(2), beta))
    )


def _conv(node: Node) -> View:
    """Only what a tail has, such as the weighted sum that ends a distribution over box sides."""
    arena, x, weights = node.arena, node.view(), node.view(1)
    axes, (outputs, inputs) = x.rank - 2, weights.shape[:2]
    if weights.size != outputs * inputs:
        raise Unsupported("its kernel is larger than one pixel")
    node.require("group", 1)
    node.require("strides", [1] * axes)
    node.require("pads", [0] * 2 * axes)
    for name in ("kernel_shape", "dilations", "auto_pad"):  # None of them changes a kernel of one pixel.
        node.attribute(name)
    pixels = arena.reshaped(x, [*x.shape[:2], math.prod(x.shape[2:])])
    result = _product(arena, arena.reshaped(weights, [outputs, inputs]), pixels)
    if node.given(2) is not None:
        result = arena.apply(ADD, result, node.view(2).with_new_axis(1))
    return arena.reshaped(result, [x.shape[0], outputs, *x.shape[2:]])


ARITHMETIC: dict[str, Rule] = {
    **{
        name: _unary(Operation[name.upper()])
        for name in ("Cos", "Exp", "Floor", "Log", "Sigmoid", "Sin", "Sqrt", "Tanh")
    },
    "Abs": _abs,
    "Add": _folded(ADD),
    "ArgMax": _arg_max,
    "Clip": _clip,
    "Conv": _conv,
    "Div": _folded(DIVIDE),
    "Gemm": _gemm,
    "GlobalAveragePool": lambda node: _mean(node.arena, node.view(), range(2, node.view().rank)),
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda node: node.arena.apply(MULTIPLY, node.view(), _hard_sigmoid(node, 1 / 6)),
    "LeakyRelu": _leaky_relu,
    "LogSoftmax": partial(_softmax, logarithm=True),
    "MatMul": _mat_mul,
    "Max": _folded(Operation.MAXIMUM),
    "Min": _folded(Operation.MINIMUM),
    "Mul": _folded(MULTIPLY),
    "Neg": lambda node: node.arena.apply(MULTIPLY, node.view(), -1.0),
    "Pow": _folded(Operation.POWER),
    "Reciprocal": lambda node: node.arena.apply(DIVIDE, 1.0, node.view()),
    "ReduceL2": _reduction(_length),
    "ReduceMax": _reduction(_greatest),
    "ReduceMean": _reduction(_mean),
    "ReduceSum": _reduction(_sum),
    "Relu": lambda node: _clipped(node.arena, node.view(), 0.0, None),
    "Softmax": _softmax,
    "Sub": _folded(SUBTRACT),
    "Sum": _folded(ADD),
}

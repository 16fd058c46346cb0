"""Sums and products of elements, with broadcasting."""

from functools import reduce

import numpy as np

from accelc.compiler.frontend.builder import Builder
from accelc.compiler.frontend.limits import Limit, Unsupported
from accelc.compiler.frontend.masks import MASKED
from accelc.compiler.frontend.placement import arrange_like, settle
from accelc.compiler.frontend.registry import Call, converts
from accelc.compiler.frontend.values import Value, without_repeats
from accelc.golden.graph import Array, Multiply

Operand = Value | Array

MODEST_FILL = Limit(f"a constant must be within ±{-MASKED:,.0f}, unless it masks a softmax")


def carrier(builder: Builder, x: Value, other: Operand) -> tuple[Value, Operand]:
    """Of two operands, the one whose layout the result takes, whole and at full size, and the other."""
    try:
        shape = np.broadcast_shapes(x.shape, other.shape)
    except ValueError as error:
        raise Unsupported(f"{list(x.shape)} and {list(other.shape)} do not broadcast") from error
    if isinstance(other, Value) and preference(other) > preference(x):
        x, other = other, x
    return settle(builder, x.broadcast(shape)), other


def preference(x: Value) -> tuple[int, bool, int]:
    return min(x.size, x.tensor.size), x.is_whole, -len(x.steps)


def add(builder: Builder, x: Value, other: Operand, weight: float = 1, own_weight: float = 1) -> Value:
    """own_weight * x + weight * other."""
    result, second = carrier(builder, x, other)
    if isinstance(second, Value):
        weights = (own_weight, weight) if second is other else (weight, own_weight)
        return result.over(builder.sum(result.tensor, arrange_like(builder, second, result), weights))
    planes = without_repeats(result.in_tensor_order(weight * second.astype(np.float32)))
    if planes.shape[1:] == (1, 1):
        return result.over(builder.pointwise(result.tensor, own_weight, planes.ravel()))
    return result.over(builder.sum(result.tensor, builder.constant(planes), (own_weight, 1)))


def multiply(builder: Builder, x: Value, other: Operand) -> Value:
    result, second = carrier(builder, x, other)
    if isinstance(second, Value):
        factor = result.tensor if x is other else arrange_like(builder, second, result)
    else:
        planes = without_repeats(result.in_tensor_order(second.astype(np.float32)))
        if planes.shape[1:] == (1, 1):
            return result.over(builder.pointwise(result.tensor, planes.ravel()))
        factor = builder.constant(planes)
    return result.over(builder.add(Multiply, [result.tensor, factor], result.tensor.shape))


def operands(call: Call) -> tuple[Value, list[Operand]]:
    """The first operand that is not a constant, and the others."""
    given = [call.operand(index) for index in range(len(call.node.inputs))]
    first = next(index for index, operand in enumerate(given) if isinstance(operand, Value))
    return call.value(first), given[:first] + given[first + 1 :]


@converts("Add", "Sum", becomes="Add, or the bias of the layer before")
def add_all(call: Call) -> Value:
    x, others = operands(call)
    return reduce(lambda total, other: add(call.builder, total, other), others, x)


@converts("Sub", becomes="Add, or the bias of the layer before")
def subtract(call: Call) -> Value:
    x, (other,) = operands(call)
    sign = 1 if isinstance(call.operand(0), Value) else -1
    return add(call.builder, x, other, -sign, sign)


@converts("Mul", becomes="Multiply, or the weights of the layer before")
def mul(call: Call) -> Value:
    x, (other,) = operands(call)
    return multiply(call.builder, x, other)


@converts("Where", becomes="Multiplies by constant masks, and their Add", limits=(MODEST_FILL,))
def where(call: Call) -> Value:
    condition = call.constant(0)
    terms = [(call.operand(1), condition), (call.operand(2), ~condition)]
    (x, mask), (other, rest) = sorted(terms, key=lambda term: not isinstance(term[0], Value))
    assert isinstance(x, Value)
    if isinstance(other, Value):
        other = multiply(call.builder, other, rest)
    else:
        other = np.where(rest, other, 0)
        MODEST_FILL.require(np.abs(other).max() < -MASKED)
    return add(call.builder, multiply(call.builder, x, mask), other)


@converts("Neg", becomes="the weights of the layer before")
def neg(call: Call) -> Value:
    return multiply(call.builder, call.value(), np.array(-1))

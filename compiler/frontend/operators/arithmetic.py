"""Sums and products of elements, with broadcasting."""

from functools import reduce

import numpy as np

from accelc.compiler.frontend.builder import Builder
from accelc.compiler.frontend.constant_maps import SIMPLE_CONSTANT, constant_map
from accelc.compiler.frontend.limits import Limit, Unsupported
from accelc.compiler.frontend.placement import arrange, arrange_like, settle
from accelc.compiler.frontend.registry import Call, converts
from accelc.compiler.frontend.values import Value
from accelc.golden.graph import Array, Multiply, Shape

Operand = Value | Array

CONSTANT_DIVISOR = Limit("the divisor must be a constant")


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
    return x.size, x.is_whole, -len(x.steps)


def same_for_each_pixel(planes: Array) -> bool:
    return not any(planes.strides[1:]) or bool((planes == planes[:, :1, :1]).all())


def add(builder: Builder, x: Value, other: Operand, weight: float = 1, own_weight: float = 1) -> Value:
    """own_weight * x + weight * other."""
    result, second = carrier(builder, x, other)
    if isinstance(second, Value):
        weights = (own_weight, weight) if second is other else (weight, own_weight)
        return result.over(builder.sum(result.tensor, arrange_like(builder, second, result), weights))
    planes = result.in_tensor_order(weight * second.astype(np.float32))
    if same_for_each_pixel(planes):
        return result.over(builder.pointwise(result.tensor, own_weight, planes[:, 0, 0]))
    return result.over(
        builder.sum(result.tensor, constant_map(builder, result.tensor, planes), (own_weight, 1))
    )


def multiply(builder: Builder, x: Value, other: Operand) -> Value:
    result, second = carrier(builder, x, other)
    shape = result.tensor.shape
    if isinstance(second, Value):
        positions = result.in_tensor_order(second.positions())
        if same_for_each_pixel(positions):
            factor = arrange(builder, second.picking(positions[:, 0, 0]), Shape(shape.channels, 1, 1))
        else:
            factor = arrange_like(builder, second, result)
    else:
        planes = result.in_tensor_order(second.astype(np.float32))
        if same_for_each_pixel(planes):
            return result.over(builder.pointwise(result.tensor, planes[:, 0, 0]))
        factor = constant_map(builder, result.tensor, planes)
    return result.over(builder.add(Multiply, [result.tensor, factor], shape))


def operands(call: Call) -> tuple[Value, list[Operand]]:
    """The first operand that is not a constant, and the others."""
    given = [call.operand(index) for index in range(len(call.node.inputs))]
    first = next(index for index, operand in enumerate(given) if isinstance(operand, Value))
    return call.value(first), given[:first] + given[first + 1 :]


@converts("Add", "Sum", becomes="Add, or the bias of the layer before", limits=(SIMPLE_CONSTANT,))
def add_all(call: Call) -> Value:
    x, others = operands(call)
    return reduce(lambda total, other: add(call.builder, total, other), others, x)


@converts("Sub", becomes="Add, or the bias of the layer before", limits=(SIMPLE_CONSTANT,))
def subtract(call: Call) -> Value:
    x, (other,) = operands(call)
    sign = 1 if isinstance(call.operand(0), Value) else -1
    return add(call.builder, x, other, -sign, sign)


@converts("Mul", becomes="Multiply, or the weights of the layer before", limits=(SIMPLE_CONSTANT,))
def mul(call: Call) -> Value:
    x, (other,) = operands(call)
    return multiply(call.builder, x, other)


@converts("Div", becomes="the weights of the layer before", limits=(CONSTANT_DIVISOR, SIMPLE_CONSTANT))
def div(call: Call) -> Value:
    CONSTANT_DIVISOR.require(not isinstance(call.operand(1), Value))
    return multiply(call.builder, call.value(), 1 / call.constant(1))


@converts("Neg", becomes="the weights of the layer before")
def neg(call: Call) -> Value:
    return multiply(call.builder, call.value(), np.array(-1))


@converts(
    "BatchNormalization",
    becomes="the weights and bias of the layer before, or a 1×1 Depthwise",
    choices={"training_mode": (0,), "spatial": (1,)},
    inert=("momentum",),
)
def batch_normalization(call: Call, *, epsilon: float = 1e-5) -> Value:
    x = call.value()
    along_channels = (-1,) + (1,) * (len(x.shape) - 2)
    gain, shift, mean, variance = (call.constant(index).reshape(along_channels) for index in range(1, 5))
    scale = gain / np.sqrt(variance.astype(np.float64) + epsilon)
    return add(call.builder, multiply(call.builder, x, scale), shift - mean * scale)

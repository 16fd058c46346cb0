"""Steep functions of one element: powers, roots, quotients, exponentials and logarithms."""

import numpy as np

from accelc.compiler.frontend.builder import power
from accelc.compiler.frontend.limits import AFTER_LAST_LAYER, Limit
from accelc.compiler.frontend.operators.activation import FUSED, apply
from accelc.compiler.frontend.operators.arithmetic import add, multiply
from accelc.compiler.frontend.placement import settle
from accelc.compiler.frontend.registry import Call, converts
from accelc.compiler.frontend.values import Value
from accelc.golden.graph import Activation

ONE_EXPONENT = Limit("the exponent must be one constant")
STEEP = {"Exp": Activation("exp"), "Log": Activation("log"), "Sqrt": power(0.5), "Reciprocal": power(-1.0)}


@converts(*STEEP, becomes=FUSED)
def steep(call: Call) -> Value:
    AFTER_LAST_LAYER.require(not call.builder.is_trailing)
    return apply(call.builder, call.value(), STEEP[call.node.op_type])


@converts("Pow", becomes=f"Multiply for a square, otherwise {FUSED}", limits=(ONE_EXPONENT,))
def raise_to(call: Call) -> Value:
    AFTER_LAST_LAYER.require(not call.builder.is_trailing)
    builder, exponents = call.builder, call.operand(1)
    if isinstance(exponents, Value) or (exponents != exponents.flat[0]).any():
        raise ONE_EXPONENT.refusal()
    x, exponent = settle(builder, call.value()), float(exponents.flat[0])
    if exponent == 0:
        x = add(builder, x, np.ones(()), own_weight=0)
    elif exponent == 2:
        x = multiply(builder, x, x)
    elif exponent != 1:
        x = apply(builder, x, power(exponent))
    return x.broadcast(call.shape)


@converts("Div", becomes="the weights of the layer before, or a Multiply by a reciprocal")
def divide(call: Call) -> Value:
    divisor = call.operand(1)
    if not isinstance(divisor, Value):
        return multiply(call.builder, call.value(), 1 / call.constant(1))
    AFTER_LAST_LAYER.require(not call.builder.is_trailing)
    return multiply(call.builder, apply(call.builder, divisor, power(-1.0)), call.operand(0))

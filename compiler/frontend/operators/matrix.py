"""Products with a constant matrix."""

import numpy as np

from accelc.compiler.frontend.builder import Builder
from accelc.compiler.frontend.gather import whole_map
from accelc.compiler.frontend.limits import Limit, zero_weights
from accelc.compiler.frontend.operators.arithmetic import Operand, add
from accelc.compiler.frontend.placement import arrange, settle
from accelc.compiler.frontend.registry import Call, converts
from accelc.compiler.frontend.values import FILLED, Value
from accelc.golden.graph import Array, Shape

ONE_MATRIX = Limit("one factor must be a constant vector or matrix")
# Reading a crop where it lies may cost this many times the weights.
MAX_GROWTH = 4


def times_matrix(builder: Builder, x: Value, matrix: Array) -> Value:
    """x @ matrix, where the matrix is [inputs, outputs]."""
    inputs, outputs = matrix.shape
    if x.size == inputs:
        # A flattened map: a kernel as large as the map takes each value where it lies.
        if x.fill or x.tensor.size > MAX_GROWTH * x.size:
            x = settle(builder, x)
        source, positions = x.tensor, x.positions().ravel()
        weights = zero_weights(outputs, source.size)
        if x.is_whole:
            weights[:, positions] = matrix.T
        else:
            np.add.at(weights.T, positions[positions != FILLED], matrix[positions != FILLED])
        result = builder.conv(source, weights.reshape(-1, *source.shape), (1, 1), whole_map(source.shape))
        return Value(result, (*x.shape[:-1], outputs))
    rank = len(x.shape)
    moved = x.transposed((rank - 1, *range(rank - 1)))
    stored = moved.tensor.shape
    if not moved.is_whole or moved.steps or stored.channels != inputs:
        width = x.shape[-2]
        stored = Shape(inputs, x.size // (inputs * width), width)
    result = builder.mix(arrange(builder, moved, stored), matrix.T)
    return Value(result, (outputs, *x.shape[:-1])).transposed((*range(1, rank), 0))


def swap_last_axes(x: Value) -> Value:
    rank = len(x.shape)
    return x.transposed((*range(rank - 2), rank - 1, rank - 2)) if rank > 1 else x


def product(builder: Builder, left: Operand, right: Operand, scale: float = 1) -> Value:
    if isinstance(left, Value) and not isinstance(right, Value):
        ONE_MATRIX.require(right.size == np.prod(right.shape[-2:]))
        return times_matrix(builder, left, scale * right.reshape(left.shape[-1], -1))
    if isinstance(right, Value) and not isinstance(left, Value):
        ONE_MATRIX.require(left.size == np.prod(left.shape[-2:]))
        return swap_last_axes(
            product(builder, swap_last_axes(right), left.reshape(-1, left.shape[-1]).T, scale)
        )
    raise ONE_MATRIX.refusal()


@converts("MatMul", becomes="Conv", limits=(ONE_MATRIX,))
def matmul(call: Call) -> Value:
    return product(call.builder, call.operand(0), call.operand(1)).reshaped(call.shape)


@converts("Gemm", becomes="Conv", limits=(ONE_MATRIX,))
def gemm(call: Call, *, alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0) -> Value:
    def factor(index: int, transpose: int) -> Operand:
        operand = call.operand(index)
        if not transpose:
            return operand
        return swap_last_axes(operand) if isinstance(operand, Value) else operand.T

    result = product(call.builder, factor(0, transA), factor(1, transB), alpha)
    return add(call.builder, result, call.operand(2), beta) if any(call.node.inputs[2:]) else result

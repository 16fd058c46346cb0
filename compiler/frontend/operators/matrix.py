"""Matrix products."""

import numpy as np

from accelc.compiler.frontend.builder import Builder
from accelc.compiler.frontend.gather import whole_map
from accelc.compiler.frontend.limits import zero_weights
from accelc.compiler.frontend.masks import MAX_STEPS, ON_SCORES, SOFTMAXES
from accelc.compiler.frontend.operators.arithmetic import Operand, add, multiply
from accelc.compiler.frontend.operators.products import batched_product, reshaped, swapped, transposed
from accelc.compiler.frontend.placement import in_channels, settle, with_new_channels
from accelc.compiler.frontend.registry import Call, converts
from accelc.compiler.frontend.values import FILLED, Value
from accelc.golden.graph import Array
from accelc.golden.widths import MAX_PRODUCT_TERMS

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
    axes = [len(x.shape) - 1]
    x = in_channels(builder, x, axes)
    return with_new_channels(x, axes, builder.mix(x.tensor, matrix.T))


def product(builder: Builder, left: Operand, right: Operand, softmax_axis: int | None = None) -> Value:
    """For factors of two axes or more."""
    if isinstance(left, Value) and not isinstance(right, Value) and right.size == np.prod(right.shape[-2:]):
        return times_matrix(builder, left, right.reshape(right.shape[-2:]))
    if isinstance(right, Value) and not isinstance(left, Value) and left.size == np.prod(left.shape[-2:]):
        order = swapped(len(right.shape))
        return times_matrix(builder, right.transposed(order), left.reshape(left.shape[-2:]).T).transposed(
            order
        )
    return batched_product(builder, left, right, softmax_axis)


def softmax_axis(call: Call) -> int | None:
    """Counted from the end, the axis of a softmax that the node's result reaches element by element."""
    source, name = call.source, call.node.outputs[0]
    for _ in range(MAX_STEPS):
        for node in source.readers[name]:
            if node.op_type in SOFTMAXES and source.shapes[name]:
                axis = source.softmax_axes(node)[-1] - len(source.shapes[name])
                return axis if axis >= -len(call.shape) else None
        outputs = [node.outputs[0] for node in source.readers[name] if node.op_type in ON_SCORES]
        if not outputs or source.shapes.get(outputs[0], ())[-2:] != call.shape[-2:]:
            break
        name = outputs[0]
    return None


def vector_product(call: Call, left: Operand, right: Operand) -> Value:
    """Either factor may also be a vector."""
    left = reshaped(left, (1, left.size)) if len(left.shape) == 1 else left
    right = reshaped(right, (right.size, 1)) if len(right.shape) == 1 else right
    return product(call.builder, left, right, softmax_axis(call)).reshaped(call.shape)


@converts(
    "MatMul", becomes=f"Conv for a constant matrix, otherwise MatMul, in parts of {MAX_PRODUCT_TERMS:,} terms"
)
def matmul(call: Call) -> Value:
    return vector_product(call, call.operand(0), call.operand(1))


@converts("Gemm", becomes="as MatMul")
def gemm(call: Call, *, alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0) -> Value:
    left, right = call.operand(0), call.operand(1)
    left = transposed(left, swapped(len(left.shape))) if transA else left
    result = vector_product(call, left, transposed(right, [1, 0]) if transB else right)
    if alpha != 1:
        result = multiply(call.builder, result, np.array(alpha))
    return add(call.builder, result, call.operand(2), beta) if any(call.node.inputs[2:]) else result

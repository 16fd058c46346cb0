"""Batched matrix products whose factors are both tensors. Each item of the batch is a row."""

import math
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from accelc.compiler.frontend.builder import Builder
from accelc.compiler.frontend.limits import MAX_SIDE, REARRANGEMENT
from accelc.compiler.frontend.model import Dimensions
from accelc.compiler.frontend.operators.arithmetic import Operand, add, multiply
from accelc.compiler.frontend.placement import arrange, axis_groups, folded, has_channels, with_new_channels
from accelc.compiler.frontend.values import Tensor, Value, without_repeats
from accelc.golden.graph import MatMul, Shape
from accelc.golden.widths import MAX_PRODUCT_TERMS

# Rounding fewer products than this costs their sum less than 15 dB.
LONG_SUM = 32
MAX_WEIGHT_SETS = 64


def transposed(x: Operand, order: list[int]) -> Operand:
    return x.transposed(order) if isinstance(x, Value) else x.transpose(order)


def reshaped(x: Operand, shape: Dimensions) -> Operand:
    return x.reshaped(shape) if isinstance(x, Value) else x.reshape(shape)


def swapped(rank: int) -> list[int]:
    """The order that swaps the last two axes."""
    return [*range(rank - 2), rank - 1, rank - 2] if rank > 1 else [0]


def sums_channels(x: Operand) -> bool:
    """Whether a factor can be read without a Transpose, if the terms are its last axis."""
    return not isinstance(x, Value) or len(x.shape) - 1 in axis_groups(x)[0]


def batched_product(builder: Builder, left: Operand, right: Operand, softmax_axis: int | None) -> Value:
    """[..., m, k] times [..., k, n]. One of m and n becomes the result's channels, and the other its columns.

    The axis of a softmax that follows, -2 or -1, takes the channels. Otherwise an axis that is in channels
    stays there, as the features of attention's values do.
    """
    right = transposed(right, swapped(len(right.shape)))
    if softmax_axis == -2 or (softmax_axis is None and sums_channels(right) and not sums_channels(left)):
        result = inner_products(builder, right, left)
        return result.transposed(swapped(len(result.shape)))
    return inner_products(builder, left, right)


def inner_products(builder: Builder, first: Operand, second: Operand) -> Value:
    """[..., m, n] from [..., m, k] and [..., n, k], with n in channels."""
    factors, scale = [], 1.0
    for factor in (first, second):
        if isinstance(factor, Value) and not factor.is_padded:
            # A MatMul has no weights to take a scale. The layer after it usually has.
            tensor, own = builder.unscaled(factor.tensor)
            factor, scale = factor.over(tensor), scale * own
        factors.append(factor)
    parts = [
        one_product(builder, *(terms_from(factor, start) for factor in factors))
        for start in range(0, first.shape[-1], MAX_PRODUCT_TERMS)
    ]
    total = reduce(partial(add, builder), parts)
    return total if scale == 1 else multiply(builder, total, np.array(scale))


def terms_from(x: Operand, start: int) -> Operand:
    if not isinstance(x, Value):
        return x[..., start : start + MAX_PRODUCT_TERMS]
    return (
        x if x.shape[-1] <= MAX_PRODUCT_TERMS else x.part(len(x.shape) - 1, start, start + MAX_PRODUCT_TERMS)
    )


def stored(builder: Builder, x: Operand, batch: Dimensions, rows: int) -> Tensor:
    """[..., m, k] as k channels, repeated for this batch."""
    full = (*batch, *x.shape[-2:])
    order = [len(full) - 1, *range(len(full) - 1)]
    shape = Shape(full[-1], rows, math.prod(full[:-1]) // rows)
    REARRANGEMENT.require(max(shape[1:]) <= MAX_SIDE)
    if isinstance(x, Value):
        return arrange(builder, x.broadcast(full).transposed(order), shape)
    return builder.constant(np.broadcast_to(x, full).transpose(order).reshape(shape))


def one_product(builder: Builder, first: Operand, second: Operand) -> Value:
    batch = np.broadcast_shapes(first.shape[:-2], second.shape[:-2])
    (length, _), count, last = first.shape[-2:], second.shape[-2], len(batch) + 1
    rows = math.prod(batch) * folded(length)[0]
    if math.prod(second.shape[:-2]) == 1:
        weights = stored(builder, reshaped(second, second.shape[-2:]), (), 1)
        if isinstance(first, Value) and has_channels(first, [len(first.shape) - 1]):
            # One matrix serves every pixel, so they can stay where they are.
            result = builder.add(MatMul, [first.tensor, weights], (count, *first.tensor.shape[1:]))
            return with_new_channels(first.reshaped((*batch, *first.shape[-2:])), [last], result)
    else:
        copies = reshaped(second, (*second.shape[:-2], 1, *second.shape[-2:]))
        weights = stored(builder, copies, (*batch, rows // math.prod(batch)), rows)
    operands = stored(builder, first, batch, rows)
    result = builder.add(MatMul, [operands, weights], (count, *operands.shape[1:]))
    return Value(result, (count, *batch, length)).transposed([*range(1, last + 1), 0])


def weighted_sum(builder: Builder, x: Value, axes: Sequence[int]) -> Value | None:
    """A long sum of products that share their weights, as in attention pooling, without rounding each.

    `x` is whole. The result keeps the axes, with a size of 1. None if it is no such sum.
    """
    factors, terms = builder.factors_of(x.tensor), math.prod(x.shape[axis] for axis in axes)
    if not factors or builder.is_trailing or not LONG_SUM <= terms <= MAX_SIDE:
        return None
    values, weights = factors
    places = without_repeats(np.broadcast_to(weights.positions(), values.shape).ravel()[x.positions()])
    sharing = [axis for axis, size in enumerate(x.shape) if places.shape[axis] < size]
    batch = [axis for axis in range(len(x.shape)) if axis not in (*axes, *sharing)]
    sets = places.size // terms
    if not sharing or set(sharing) & set(axes) or sets > MAX_WEIGHT_SETS:
        return None
    order = [*batch, *sharing, *axes]
    left = x.over(values).transposed(order).reshaped((sets, x.size // places.size, terms))
    right = Value(weights, weights.shape).picking(places).transposed(order).reshaped((sets, terms, 1))
    sums = batched_product(builder, left, right, None)
    kept = [1 if axis in axes else x.shape[axis] for axis in order]
    return sums.reshaped(kept).transposed(np.argsort(order).tolist())

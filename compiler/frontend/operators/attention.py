"""The Attention operator."""

import math

import numpy as np

from accelc.compiler.frontend.limits import FINITE_CONSTANT, Limit
from accelc.compiler.frontend.masks import as_mask
from accelc.compiler.frontend.operators.activation import apply
from accelc.compiler.frontend.operators.arithmetic import add, multiply
from accelc.compiler.frontend.operators.normalization import softmax
from accelc.compiler.frontend.operators.products import batched_product, reshaped, swapped, transposed
from accelc.compiler.frontend.registry import Call, converts
from accelc.compiler.frontend.values import Value
from accelc.golden.graph import Activation, Array

NO_CACHE = Limit("there must be no past keys and values, and no lengths")
FULL_MASK = Limit("a mask must cover every key, and leave each query one")
BY_HEAD = [0, 2, 1, 3]


@converts(
    "Attention",
    becomes="as MatMul and Softmax",
    limits=(NO_CACHE, FULL_MASK),
    # They give the precision of the float computation, and the meaning of an output that must be unused.
    inert=("softmax_precision", "qk_matmul_output_mode"),
)
def attention(
    call: Call,
    *,
    is_causal: int = 0,
    kv_num_heads: int = 0,
    q_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0,
) -> Value:
    NO_CACHE.require(not any(call.node.inputs[4:]))
    builder, parts = call.builder, []
    for index, heads in enumerate((q_num_heads, kv_num_heads, kv_num_heads)):
        x = call.operand(index)
        if len(x.shape) == 3:
            x = transposed(reshaped(x, (*x.shape[:2], heads, x.shape[2] // heads)), BY_HEAD)
        parts.append(x)
    (batch, heads, count, size), (_, groups, keys, _) = parts[0].shape, parts[1].shape
    # The heads that share keys and values get an axis of their own, along which those broadcast.
    q, k, v = (reshaped(x, (batch, groups, x.shape[1] // groups, *x.shape[2:])) for x in parts)
    scores = batched_product(builder, q, transposed(k, swapped(5)), -1).reshaped((batch, heads, count, keys))
    scores = multiply(builder, scores, np.array(1 / math.sqrt(size) if scale is None else scale))
    if softcap > 0:
        capped = apply(builder, multiply(builder, scores, np.array(1 / softcap)), Activation("tanh"))
        scores = multiply(builder, capped, np.array(softcap))
    bias: Array = np.triu(np.full((count, keys), -np.inf), 1) if is_causal else np.zeros(keys)
    if any(call.node.inputs[3:]):
        mask = call.operand(3)
        FULL_MASK.require(mask.shape[-1:] == (keys,))
        if isinstance(mask, Value):
            FINITE_CONSTANT.require(call.source.is_float(call.node.inputs[3]))
            scores = add(builder, scores, mask)
        else:
            bias = bias + (np.where(mask, 0, -np.inf) if mask.dtype == bool else mask)
    if (constant_mask := as_mask(bias, [-1])) is None:
        raise FULL_MASK.refusal()
    weights = softmax(builder, scores, [3], constant_mask).reshaped((*q.shape[:-1], keys))
    result = batched_product(builder, weights, v, -1).reshaped((batch, heads, count, v.shape[-1]))
    return (result.transposed(BY_HEAD) if len(call.shape) == 3 else result).reshaped(call.shape)

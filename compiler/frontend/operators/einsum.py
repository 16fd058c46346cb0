"""Einsum of one or two operands, as transposes, sums and a matrix product."""

import math
from collections.abc import Sequence

from accelc.compiler.frontend.builder import Builder
from accelc.compiler.frontend.limits import Limit
from accelc.compiler.frontend.model import Dimensions
from accelc.compiler.frontend.operators.arithmetic import Operand, multiply
from accelc.compiler.frontend.operators.matrix import product, softmax_axis
from accelc.compiler.frontend.operators.products import reshaped, transposed
from accelc.compiler.frontend.operators.reduction import reduce_axes
from accelc.compiler.frontend.registry import Call, converts
from accelc.compiler.frontend.values import Value

# Labels for the axes that an ellipsis stands for, the last axis last.
UNNAMED = "0123456789"

PLAIN_EQUATION = Limit("there must be one or two operands, and no index twice in one")


def labels_of(equation: str, shapes: Sequence[Dimensions]) -> tuple[list[str], str]:
    """A character for each axis of each operand, and of the result."""
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    terms, longest = [], ""
    for term, shape in zip(given.split(","), shapes, strict=True):
        unnamed = UNNAMED[len(UNNAMED) - (len(shape) - len(term.replace("...", ""))) :]
        terms.append(term.replace("...", unnamed))
        longest = max(longest, unnamed, key=len)
    if not arrow:
        wanted = "..." + "".join(
            sorted(label for label in given if label.isalpha() and given.count(label) == 1)
        )
    return terms, wanted.replace("...", longest)


def summed(builder: Builder, x: Operand, term: str, needed: str) -> tuple[Operand, str]:
    """Without the axes that nothing else has."""
    axes = [axis for axis, label in enumerate(term) if label not in needed]
    if not axes:
        return x, term
    shape = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
    x = reduce_axes(builder, x, axes, "sum") if isinstance(x, Value) else x.sum(tuple(axes))
    return reshaped(x, shape), "".join(label for label in term if label in needed)


def grouped(x: Operand, term: str, groups: Sequence[str]) -> Operand:
    """With an axis for each group of labels."""
    sizes = dict(zip(term, x.shape, strict=True))
    x = transposed(x, [term.index(label) for label in "".join(groups) if label in term])
    return reshaped(x, tuple(math.prod(sizes.get(label, 1) for label in group) for group in groups))


@converts("Einsum", becomes="as MatMul, Mul, ReduceSum and Transpose", limits=(PLAIN_EQUATION,))
def einsum(call: Call, *, equation: str) -> Value:
    builder, operands = call.builder, [call.operand(index) for index in range(len(call.node.inputs))]
    terms, wanted = labels_of(equation, [operand.shape for operand in operands])
    PLAIN_EQUATION.require(len(terms) <= 2 and all(len(set(term)) == len(term) for term in terms))
    factors = []
    for index, (operand, term) in enumerate(zip(operands, terms, strict=True)):
        # An axis of size 1 broadcasts, as if the operand did not have it.
        long = {label: size for label, size in zip(term, operand.shape, strict=True) if size > 1}
        operands[index], terms[index] = reshaped(operand, tuple(long.values())), "".join(long)
    for index, (operand, term) in enumerate(zip(operands, terms, strict=True)):
        factors.append(summed(builder, operand, term, "".join([wanted, *terms[:index], *terms[index + 1 :]])))
    factors.sort(key=lambda factor: not isinstance(factor[0], Value))
    result, labels = factors[0] if len(factors) == 1 else contracted(call, *factors[0], *factors[1], wanted)
    result = grouped(result, labels, wanted)
    assert isinstance(result, Value)
    return result


def contracted(
    call: Call, left: Operand, own: str, right: Operand, other: str, wanted: str
) -> tuple[Value, str]:
    """The product, and its labels. The left factor is not a constant."""
    terms = "".join(label for label in own if label not in wanted)
    if not terms:
        left = grouped(left, own, wanted)
        assert isinstance(left, Value)
        return multiply(call.builder, left, grouped(right, other, wanted)), wanted
    batch, rows, columns = (
        "".join(label for label in wanted if (label in own, label in other) == holders)
        for holders in ((True, True), (True, False), (False, True))
    )
    axis = softmax_axis(call)
    axis = None if axis is None else -2 if wanted[axis] in rows else -1
    factors = grouped(left, own, [batch, rows, terms]), grouped(right, other, [batch, terms, columns])
    sizes, labels = dict(zip(wanted, call.shape, strict=True)), batch + rows + columns
    return product(call.builder, *factors, axis).reshaped([sizes[label] for label in labels]), labels

"""Respells the softmaxes that 16 bits could not hold as they are written."""

from collections.abc import Sequence

import numpy as np

from accelc.compiler.frontend.respelling import RESHAPES, Rewriter
from accelc.compiler.frontend.source import ONE_AXIS_SOFTMAX_OPSET, Node, Source
from accelc.golden.graph import Array

MASKED = -1000.0
"""A constant that adds this or less to a score is there to remove it."""
MASK_DEPTH = 100.0
"""How far below the lowest other bias such a constant is put instead."""
ON_SCORES = ("Add", "Sub", "Mul", "Div", "Where", "Cast", "Expand", *RESHAPES)
MAX_STEPS = 8
"""Of those, between a product and its softmax."""


def finite_mask(bias: Array, axes: Sequence[int]) -> Array | None:
    """The bias without its huge negative values, unless a softmax along these axes would see only those."""
    masked = bias <= MASKED
    if masked.all(tuple(axes)).any():
        return None
    return np.where(masked, bias[~masked].min() - MASK_DEPTH, bias)


def has_huge_terms(source: Source, scores: str) -> bool:
    """Whether a constant as large as a mask's goes into these scores, which then fit no 16-bit format."""
    names = {scores}
    for _ in range(MAX_STEPS):
        names = {name for node in source.makers(names) if node.op_type in ON_SCORES for name in node.needs}
        constants = (
            source.constants[name] for name in names if name in source.constants and source.is_float(name)
        )
        if any(np.abs(values).max(initial=0) >= -MASKED for values in constants):
            return True
    return False


class SoftmaxRespeller(Rewriter):
    def replace(self, node: Node) -> bool:
        if not all(name in self.source.shapes for name in node.needs):
            return False
        if node.op_type == "Softmax":
            return self.shallow_masks(node)
        if node.op_type == "Where":
            return self.drop_nan_guard(node)
        return node.op_type in ("Div", "Mul") and len(node.inputs) == 2 and self.join_softmax(node)

    def maker(self, name: str, *op_types: str) -> Node | None:
        node = self.source.producers.get(name)
        return node if node and node.op_type in op_types else None

    def reduced_axis(self, name: str, op_type: str, terms: str) -> int | None:
        """If `name` broadcasts to this reduction of `terms` along one axis: that axis."""
        source, shape = self.source, self.source.shapes[terms]
        if (expand := self.maker(name, "Expand")) and source.shapes.get(name) == shape:
            name = expand.inputs[0]
        sizes = source.shapes.get(name, ())
        while reshape := self.maker(name, *RESHAPES):
            name = reshape.inputs[0]
        node = self.maker(name, op_type)
        if not node or node.inputs[0] != terms:
            return None
        axes = np.ravel(node.attributes.get("axes", source.constants.get("".join(node.inputs[1:]), [])))
        if len(axes) != 1:
            return None
        axis = int(axes[0]) % len(shape)
        return (
            axis
            if (1,) * (len(shape) - len(sizes)) + sizes == (*shape[:axis], 1, *shape[axis + 1 :])
            else None
        )

    def join_softmax(self, node: Node) -> bool:
        """Exponentials over their sum. Only a Softmax subtracts the largest score first in every case."""
        terms, total = node.inputs
        if node.op_type == "Mul":
            terms, total = (total, terms) if self.maker(total, "Exp") else (terms, total)
            if not (inverse := self.maker(total, "Reciprocal")):
                return False
            total = inverse.inputs[0]
        exp = self.maker(terms, "Exp")
        if not exp or (axis := self.reduced_axis(total, "ReduceSum", terms)) is None:
            return False
        scores, rank = exp.inputs[0], len(self.source.shapes[terms])
        lowered = self.maker(scores, "Sub")
        if lowered and self.reduced_axis(lowered.inputs[1], "ReduceMax", lowered.inputs[0]) == axis:
            scores = lowered.inputs[0]
        if axis == rank - 1 or self.source.opsets[""] >= ONE_AXIS_SOFTMAX_OPSET:
            self.emit("Softmax", [scores], node.outputs[0], axis=axis)
            return True
        order = [*range(axis), *range(axis + 1, rank), axis]
        result = self.emit("Softmax", [self.emit("Transpose", [scores], perm=order)], axis=rank - 1)
        self.emit("Transpose", [result], node.outputs[0], perm=np.argsort(order).tolist())
        return True

    def steps_to(self, name: str) -> list[Node]:
        """The additions, fills and reshapes that lead to a softmax's input, the last first."""
        source = self.source
        steps: list[Node] = []
        while len(steps) < MAX_STEPS and (node := self.maker(name, "Add", "Where", *RESHAPES)):
            variables = source.variables(node)
            if len(variables) != 1 or not source.is_float(variables[0]) or name not in source.shapes:
                break
            if np.prod(source.shapes.get(variables[0], 0)) != np.prod(source.shapes[name]):
                break
            steps.append(node)
            name = variables[0]
        return steps

    def bias_of(self, node: Node) -> Array | None:
        """What a step adds, if it is a mask. Filling with a huge negative value is as good as adding it."""
        constants = [self.source.constants[name] for name in node.inputs if name in self.source.constants]
        if node.op_type == "Add" and constants[0].min() <= MASKED:
            return constants[0]
        if node.op_type == "Where" and len(constants) == 2 and constants[1].max() <= MASKED:
            return np.where(constants[0] == (node.inputs[1] in self.source.constants), -np.inf, 0)
        return None

    def shallow_masks(self, node: Node) -> bool:
        source, scores = self.source, node.inputs[0]
        shape, steps = source.shapes[scores], self.steps_to(scores)
        biases = {step: bias for step in steps if (bias := self.bias_of(step)) is not None}
        if not biases:
            return False
        axes = source.softmax_axes(node)
        total = sum(
            np.broadcast_to(bias, source.shapes[step.outputs[0]]).reshape(shape)
            for step, bias in biases.items()
        )
        if finite_mask(np.asarray(total), axes) is None:
            return False
        name = source.variables(steps[-1])[0]
        for step in reversed(steps):
            if step in biases:
                name = self.emit(
                    "Add",
                    [name, np.asarray(finite_mask(biases[step].ravel(), [0])).reshape(biases[step].shape)],
                )
            else:
                inputs = [operand if operand in source.constants else name for operand in step.inputs]
                name = self.emit(step.op_type, inputs, **step.attributes)
        self.emit("Softmax", [name], node.outputs[0], **node.attributes)
        return True

    def drop_nan_guard(self, node: Node) -> bool:
        """PyTorch zeroes the NaNs of a query whose keys are all masked. Finite scores give none."""
        guard, weights = self.maker(node.inputs[0], "IsNaN"), node.inputs[-1]
        softmax, fill = self.maker(weights, "Softmax"), self.source.shapes[node.inputs[1]]
        if not guard or not softmax or guard.inputs[0] != weights or np.prod(fill) > 1:
            return False
        steps = self.steps_to(softmax.inputs[0])
        start = self.source.variables(steps[-1])[0] if steps else softmax.inputs[0]
        if not self.maker(start, "MatMul") or any(self.bias_of(step) is not None for step in steps):
            return False
        self.emit("Identity", [weights], node.outputs[0])
        return True

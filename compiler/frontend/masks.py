"""Finds softmaxes and their masks in any spelling. 16 bits could not hold them as they are written."""

from collections.abc import Sequence

import numpy as np

from accelc.compiler.frontend.respelling import RESHAPES, Rewriter
from accelc.compiler.frontend.source import ONE_AXIS_SOFTMAX_OPSET, Node, Source
from accelc.compiler.frontend.values import without_repeats
from accelc.golden.graph import Array

MASKED = -1000.0
"""A constant that adds this or less to a score is there to remove it."""
SOFTMAXES = ("Softmax", "LogSoftmax")
ON_SCORES = ("Add", "Sub", "Mul", "Div", "Where", "Cast", "Expand", *RESHAPES)
MAX_STEPS = 8
"""Of those, between a product and its softmax."""


def as_mask(bias: Array, axes: Sequence[int]) -> Array | None:
    """The same bias to a softmax along these axes: 0 at its highest, and -inf where it removes a score.

    None if some query has no key left. What that gives depends on float rounding.
    """
    highest = bias.max(tuple(axes), keepdims=True)
    if not ((highest > MASKED) & (highest < np.inf)).all():
        return None
    return np.where(bias <= highest + MASKED, -np.inf, bias - highest)


def step_mask(source: Source, node: Node) -> Array | None:
    """What a node adds, if it is a mask. Filling with a huge negative value is as good as adding -inf."""
    constants = [source.constants[name] for name in node.inputs if name in source.constants]
    if node.op_type == "Add" and constants[0].min(initial=0) <= MASKED:
        return constants[0]
    if node.op_type == "Where" and len(constants) == 2 and constants[1].max(initial=-np.inf) <= MASKED:
        return np.where(constants[0] == (node.inputs[1] in source.constants), -np.inf, 0)
    return None


def steps_before(source: Source, name: str) -> list[Node]:
    """The additions, fills and reshapes that lead to a softmax's input, the last first."""
    steps: list[Node] = []
    while len(steps) < MAX_STEPS and (node := source.producers.get(name)):
        variables = source.variables(node)
        if node.op_type not in ("Add", "Where", *RESHAPES) or len(variables) != 1:
            break
        if not source.is_float(variables[0]) or name not in source.shapes:
            break
        if np.prod(source.shapes.get(variables[0], 0)) != np.prod(source.shapes[name]):
            break
        steps.append(node)
        name = variables[0]
    return steps


def masked_scores(source: Source, softmax: Node) -> tuple[str, Array | None]:
    """A Softmax's input before the Add of its mask, and that mask. Or its own input, and None."""
    name = softmax.inputs[0]
    for step in steps_before(source, name)[:1] if softmax.op_type == "Softmax" else ():
        if step.op_type == "Add" and (bias := step_mask(source, step)) is not None:
            compact = without_repeats(np.broadcast_to(bias, source.shapes[name]))
            if (mask := as_mask(compact, source.softmax_axes(softmax))) is not None:
                return source.variables(step)[0], mask
    return name, None


def huge_terms(source: Source, softmax: Node) -> set[Node]:
    """The nodes that bring a huge constant into a softmax's scores, other than as its mask.

    The scores then fit no 16-bit format.
    """

    def is_huge(name: str) -> bool:
        values = source.constants.get(name)
        return values is not None and source.is_float(name) and np.abs(values).max(initial=0) >= -MASKED

    names, found = {masked_scores(source, softmax)[0]}, set[Node]()
    for _ in range(MAX_STEPS):
        nodes = [node for node in source.makers(names) if node.op_type in ON_SCORES]
        found.update(node for node in nodes if any(map(is_huge, node.needs)))
        names = {name for node in nodes for name in node.needs}
    return found


class SoftmaxRespeller(Rewriter):
    def replace(self, node: Node) -> bool:
        if not all(name in self.source.shapes for name in node.needs):
            return False
        if node.op_type == "Softmax":
            return self.join_masks(node)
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

    def join_masks(self, node: Node) -> bool:
        """All of a softmax's masks as one Add just before it, where `masked_scores` looks."""
        source, scores = self.source, node.inputs[0]
        shape, steps = source.shapes[scores], steps_before(source, scores)
        biases = {step: bias for step in steps if (bias := step_mask(source, step)) is not None}
        if not biases or ([*biases] == steps[:1] and steps[0].op_type == "Add"):
            return False
        total = np.zeros(shape)
        for step, bias in biases.items():
            total += np.broadcast_to(bias, source.shapes[step.outputs[0]]).reshape(shape)
        if (mask := as_mask(without_repeats(total), source.softmax_axes(node))) is None:
            return False
        name = source.variables(steps[-1])[0]
        for step in reversed(steps):
            if step not in biases:
                inputs = [operand if operand in source.constants else name for operand in step.inputs]
                name = self.emit(step.op_type, inputs, **step.attributes)
            elif source.shapes[name] != source.shapes[step.outputs[0]]:
                name = self.emit("Add", [name, np.zeros((1,) * len(source.shapes[step.outputs[0]]))])
        self.emit("Softmax", [self.emit("Add", [name, mask])], node.outputs[0], **node.attributes)
        return True

    def drop_nan_guard(self, node: Node) -> bool:
        """PyTorch zeroes the NaNs of a query whose keys are all masked. Finite scores give none."""
        source = self.source
        guard, weights = self.maker(node.inputs[0], "IsNaN"), node.inputs[-1]
        softmax, fill = self.maker(weights, "Softmax"), source.shapes[node.inputs[1]]
        if not guard or not softmax or guard.inputs[0] != weights or np.prod(fill) > 1:
            return False
        scores, _ = masked_scores(source, softmax)
        steps = steps_before(source, scores)
        start = source.variables(steps[-1])[0] if steps else scores
        if not self.maker(start, "MatMul") or any(step_mask(source, step) is not None for step in steps):
            return False
        self.emit("Identity", [weights], node.outputs[0])
        return True

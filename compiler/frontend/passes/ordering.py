"""Puts operations in the order that the scheduler fuses best."""

from dataclasses import replace

import numpy as np

from accelc.compiler.frontend.model import ImportedModel
from accelc.compiler.frontend.passes.editing import Editor
from accelc.compiler.frontend.traversal import postorder
from accelc.golden.graph import Constant, Depthwise, Layer, MatMul


def order_ops(model: ImportedModel) -> ImportedModel:
    """Needs nothing. Leaves only operations that an output needs, each as close after its producer as a
    depth-first walk puts it, constants first, and no output that is a graph input.
    """
    model = copy_passed_inputs(model)
    graph = model.graph
    ops, shapes = {op.name: op for op in graph.ops}, graph.shapes
    depths = dict.fromkeys(graph.inputs, 0)
    for op in graph.ops:
        depths[op.name] = isinstance(op, Layer) + max((depths[name] for name in op.sources), default=0)

    def sources(name: str) -> list[str]:
        # Gates and long branches go first, so that a short branch streams straight into the join.
        names = ops[name].sources if name in ops else ()
        if isinstance(ops.get(name), MatMul):
            # The second factor is read from DDR, and the first can stream in.
            return list(reversed(names))
        return sorted(names, key=lambda source: (shapes[source][1:] != (1, 1), -depths[source]))

    constants = [op.name for op in graph.ops if isinstance(op, Constant)]
    order = postorder([*constants, *sorted(graph.outputs, key=depths.__getitem__)], sources)
    return replace(model, graph=replace(graph, ops=tuple(ops[name] for name in order if name in ops)))


def copy_passed_inputs(model: ImportedModel) -> ImportedModel:
    editor = Editor(model)
    for name, shape in model.graph.inputs.items():
        if name in model.graph.outputs:
            weights, bias = np.ones((shape.channels, 1, 1), np.float32), np.zeros(shape.channels, np.float32)
            copy = Depthwise(name=f"{name}.copy", sources=(name,), shape=shape, weights=weights, bias=bias)
            editor.aliases[name] = editor.add(copy)
    return editor.finish()

"""Converts each node that the accelerator can run, and leaves the others to the CPU."""

import math
from collections.abc import Iterable

import numpy as np

from accelc.compiler.frontend.builder import ONE_TAP, Builder, readable
from accelc.compiler.frontend.curves import find_spellings
from accelc.compiler.frontend.limits import FLOAT_ARITHMETIC, STATIC_SHAPES, Limit, Unsupported
from accelc.compiler.frontend.masks import SOFTMAXES, huge_terms, masked_scores
from accelc.compiler.frontend.model import InputPort
from accelc.compiler.frontend.operators import OPERATORS
from accelc.compiler.frontend.operators.activation import apply
from accelc.compiler.frontend.operators.arithmetic import multiply
from accelc.compiler.frontend.operators.normalization import CONSTANT_MASK
from accelc.compiler.frontend.operators.warp import grid_recipe
from accelc.compiler.frontend.placement import settle
from accelc.compiler.frontend.registry import Call
from accelc.compiler.frontend.roles import reads_channels_last, trailing_nodes
from accelc.compiler.frontend.source import Node, Source
from accelc.compiler.frontend.traversal import postorder
from accelc.compiler.frontend.values import Tensor, Value
from accelc.golden.graph import Add, Depthwise, Op

KNOWN_OPERATOR = Limit("the accelerator has no such operator")
FIRST_OUTPUT = Limit("indices, masks and running statistics must be unused")


def fuses(op: Op) -> bool:
    return isinstance(op, Add) or (isinstance(op, Depthwise) and op.window == ONE_TAP)


class Lowering:
    def __init__(self, source: Source, whole: Source | None = None) -> None:
        """`whole` is the model, if `source` is what earlier programs left of it."""
        self.source = source
        self.whole = whole or source
        self.is_later = whole is not None
        self.builder = Builder()
        self.values: dict[str, Value] = {}
        """The ONNX values that the accelerator holds."""
        self.handed: dict[str, InputPort] = {}
        """Those of them that it gets from the CPU, apart from the first program's `inputs`."""
        self.converted: set[Node] = set()
        self.refusals: dict[Node, str] = {}
        """Why a node was not converted although its operands were."""
        self.cheap: set[Node] = set()
        """Nodes that only rename values, or that became layers of the kind that fuse."""
        self.spellings = find_spellings(source)
        self.trailing = trailing_nodes(source)
        softmaxes = (node for node in source.nodes if node.op_type in SOFTMAXES and node.inputs)
        self.huge_terms = {term for node in softmaxes for term in huge_terms(source, node)}
        """They go to the CPU with their softmax."""
        self.inputs = () if self.is_later else tuple(map(self.add_input, source.inputs))
        for name in source.inputs if self.is_later else ():
            self.receive(name)

    def receive(self, name: str) -> None:
        """Takes a value from the CPU, if a port can hold it."""
        if self.source.is_float(name) and 0 not in self.source.shapes.get(name, (0,)):
            self.handed[name] = self.add_input(name)

    def add_input(self, name: str) -> InputPort:
        shape = self.source.shapes[name]
        tensor = self.builder.names.fresh(readable(name) or "input")
        port = InputPort(name, shape, tensor, reads_channels_last(self.whole, name))
        value = Value(Tensor(tensor, port.image_shape), shape)
        if port.channels_last:
            value = value.reshaped((shape[-1], math.prod(shape[:-1]))).transposed((1, 0)).reshaped(shape)
        self.values[name] = value
        return port

    def operands(self, node: Node) -> list[str]:
        """The values that a node's converter reads: theta for a warp's grid, and scores before their mask."""
        if node in self.spellings:
            return [self.spellings[node].base]
        if node.op_type == "Softmax" and node.inputs[0] in self.source.producers:
            return [masked_scores(self.source, node)[0]]
        if node.op_type == "GridSample" and len(node.inputs) == 2:
            names = [node.inputs[0], *grid_recipe(self.source, node.inputs[1])[0]]
            return [name for name in names if name not in self.source.constants]
        return self.source.variables(node)

    def makers(self, names: Iterable[str]) -> list[Node]:
        return self.source.makers(name for name in names if name not in self.handed)

    def ancestors(self, nodes: list[Node]) -> list[Node]:
        """These nodes and all that their converters need, in running order."""
        return postorder(nodes, lambda node: self.makers(self.operands(node)))

    def convert(self, node: Node) -> bool:
        if not all(name in self.values for name in self.operands(node)):
            return False
        self.builder.label = readable(node.proto.name) or readable(f"{node.op_type}_{node.outputs[0]}")
        self.builder.is_trailing = node in self.trailing
        before = len(self.builder.ops)
        try:
            with np.errstate(all="ignore"):
                results = self.results(node)
        except Unsupported as refusal:
            self.refusals[node] = str(refusal)
            return False
        self.values.update(results)
        self.converted.add(node)
        fusing = all(map(fuses, self.builder.ops[before:]))
        if fusing and node.op_type != "Concat" and all(value.is_whole for value in results.values()):
            self.cheap.add(node)
        return True

    def settle(self, name: str) -> bool:
        """Makes a value whole, so that a port can return it, if the accelerator can."""
        if name not in self.values:
            return False
        self.builder.label = readable(name) or "output"
        self.builder.is_trailing = self.source.producers.get(name) in self.trailing
        try:
            self.values[name] = settle(self.builder, self.values[name])
        except Unsupported as refusal:
            self.refusals[self.source.producers[name]] = str(refusal)
            return False
        return True

    def results(self, node: Node) -> dict[str, Value]:
        source = self.source
        if node in self.spellings:
            base, activation, scale = self.spellings[node]
            activated = apply(self.builder, self.values[base], activation)
            return {node.outputs[0]: multiply(self.builder, activated, np.array(scale))}
        CONSTANT_MASK.require(node not in self.huge_terms)
        KNOWN_OPERATOR.require(node.op_type in OPERATORS)
        operator = OPERATORS[node.op_type]
        used = [name for name in node.outputs if source.readers.get(name) or name in source.outputs]
        STATIC_SHAPES.require(
            all(0 not in source.shapes.get(name, (0,)) for name in (node.outputs[0], *used))
        )
        FLOAT_ARITHMETIC.require(operator.moves_only or source.is_float(node.outputs[0]))
        FLOAT_ARITHMETIC.require(self.operands(node))
        results = dict(
            zip(node.outputs, operator(Call(self.builder, source, node, self.values)), strict=False)
        )
        FIRST_OUTPUT.require(all(name in results for name in used))
        STATIC_SHAPES.require(all(results[name].shape == source.shapes[name] for name in used))
        return results

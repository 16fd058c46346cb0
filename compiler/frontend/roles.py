"""What the nodes of a model are for: which are layers, which follow the last layer, and what inputs hold."""

import math
from collections.abc import Iterable

import numpy as np

from accelc.compiler.frontend.operators.einsum import labels_of
from accelc.compiler.frontend.respelling import RESHAPES
from accelc.compiler.frontend.source import Node, Source
from accelc.compiler.frontend.traversal import postorder

# The nodes that a network is timed by. What follows the last of them may be left to the CPU.
PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul", "Einsum", "Attention")
POOLS = ("MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool")
WINDOWED = frozenset({*PRODUCTS, *POOLS, "GridSample"})
HEAVY = WINDOWED | {"Resize", "Upsample"}
MAX_IMAGE_CHANNELS = 4

NORMALIZATIONS = frozenset(f"{kind}Normalization" for kind in ("Layer", "RMS", "Lp", "Instance", "Group"))
ROOTS = frozenset({"Sqrt", "Pow", "ReduceL2"})
SUMS = frozenset({"ReduceMean", "ReduceSum", "ReduceSumSquare", "ReduceL2", "GlobalAveragePool"})
ON_STATISTICS = ROOTS | {"Add", "Sub", "Mul", "Div", "Reciprocal", "Clip", "Max", "Cast", "Expand", *RESHAPES}
MAX_STATISTIC_STEPS = 8


def multiply_accumulates(source: Source, nodes: Iterable[Node]) -> int:
    total = 0
    for node in nodes:
        if node.op_type not in PRODUCTS or len(node.inputs) < 2:
            continue
        if not all(name in source.shapes for name in (*node.needs, node.outputs[0])):
            continue
        first, second, result = (source.shapes[name] for name in (*node.inputs[:2], node.outputs[0]))
        if node.op_type.startswith("Conv"):
            total += math.prod(result if node.op_type == "Conv" else first) * math.prod(second[1:])
        elif node.op_type == "Attention":
            total += (math.prod(first) + math.prod(result)) * second[-2]
        elif node.op_type == "Einsum":
            shapes = [source.shapes[name] for name in node.inputs]
            terms, wanted = labels_of(node.attributes["equation"], shapes)
            sizes = dict(sorted(zip("".join(terms), sum(shapes, ()), strict=False)))
            total += math.prod(sizes.values()) if set(sizes) - set(wanted) else 0
        else:
            total += math.prod(result) * first[-2:][0 if node.attributes.get("transA") else -1]
    return total


def is_heavy(source: Source, node: Node) -> bool:
    is_global_pool = node.op_type == "ReduceMean" and len(source.shapes.get(node.inputs[0], ())) == 4
    return is_global_pool or node.op_type in HEAVY


def squares(source: Source, node: Node) -> bool:
    return node.op_type == "Pow" and bool(np.all(source.constants.get(node.inputs[1], 0) == 2))


def normalizes(source: Source, node: Node) -> bool:
    """Whether it divides by a norm or a deviation, also as the last step of a spelled-out form."""
    if node.op_type not in ("Div", "Mul"):
        return node.op_type in NORMALIZATIONS
    kinds: set[str] = set()
    makers = source.makers(node.needs)
    for _ in range(MAX_STATISTIC_STEPS):
        kinds.update(maker.op_type for maker in makers if not squares(source, maker))
        if kinds & ROOTS and kinds & SUMS:
            return True
        names = {name for maker in makers if maker.op_type in ON_STATISTICS for name in maker.needs}
        makers = source.makers(names)
    return False


def is_layer(source: Source, node: Node) -> bool:
    return is_heavy(source, node) or normalizes(source, node)


def trailing_nodes(source: Source) -> set[Node]:
    """Those that no layer waits for. A model without layers has none."""
    layers = [node for node in source.nodes if is_layer(source, node)]
    needed = postorder(layers, lambda node: source.makers(node.needs))
    return set(source.nodes).difference(needed) if layers else set()


def made_channels_last(source: Source, name: str) -> bool:
    """Whether a value's last axis holds its channels, judging by the nodes that lead to it."""
    rank = len(source.shapes[name])
    while node := source.producers.get(name):
        if node.op_type == "Transpose":
            return bool(node.attributes.get("perm", [])[-1:] == [1])
        alike = [other for other in source.variables(node) if len(source.shapes.get(other, ())) == rank]
        if node.op_type in WINDOWED or not alike:
            return node.op_type == "MatMul"
        name = alike[0]
    return source.shapes[name][-1] <= MAX_IMAGE_CHANNELS < source.shapes[name][1]


def reads_channels_last(source: Source, name: str) -> bool:
    """Whether an input's last axis holds its channels, judging by the first layers that read it."""
    shape, readers = source.shapes[name], source.readers
    if len(shape) == 2:
        return shape[0] > 1 and any(
            node.op_type in ("Gemm", "MatMul")
            and node.inputs[0] == name
            and not node.attributes.get("transA")
            for node in readers[name]
        )
    if len(shape) < 3 or (shape[0] > 1 and len(shape) > 3):
        return False

    def alike(value: str) -> list[str]:
        nodes = [node for node in readers[value] if node.op_type not in (*WINDOWED, "Transpose")]
        return [
            out for node in nodes for out in node.outputs if len(source.shapes.get(out, ())) == len(shape)
        ]

    for node in (node for value in reversed(postorder([name], alike)) for node in readers[value]):
        if node.op_type == "Transpose":
            return shape[0] == 1 and node.attributes.get("perm", [])[1:2] == [len(shape) - 1]
        if node.op_type in WINDOWED:
            return node.op_type in ("MatMul", "Attention")
    return shape[0] == 1 and made_channels_last(source, name)

"""Cuts a model into accelerator programs, and the CPU's work before, between and after them.

Each round takes what is left of the model. The CPU computes whatever it must that needs no further layer, and
then one program runs every layer that this makes possible, so no other cut has fewer programs.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from accelc.compiler.frontend.limits import MAX_PROGRAMS, MAX_TAIL_SHARE
from accelc.compiler.frontend.lowering import HEAVY, PRODUCTS, Lowering
from accelc.compiler.frontend.source import Node, Source
from accelc.compiler.frontend.traversal import postorder
from accelc.errors import InputError


@dataclass(frozen=True, eq=False)
class Cut:
    lowering: Lowering
    head: list[Node]
    """What the CPU runs before the program."""
    ports: tuple[str, ...]
    """The ONNX values that the program returns."""
    rest: Source
    """What is left after it. Its inputs are all the values that must be kept."""


def multiply_accumulates(source: Source, nodes: Iterable[Node]) -> int:
    total = 0
    for node in nodes:
        names = (*node.inputs[:2], *node.outputs[:1])
        if node.op_type not in PRODUCTS or not all(name in source.shapes for name in names):
            continue
        first, second, result = (source.shapes[name] for name in names)
        if node.op_type.startswith("Conv"):
            total += math.prod(result if node.op_type == "Conv" else first) * math.prod(second[1:])
        else:
            total += math.prod(result) * first[0 if node.attributes.get("transA") else -1]
    return total


def partition(source: Source) -> tuple[list[Cut], dict[Node, str]]:
    """The programs in running order, and why each refused node was. The last `rest` is the tail.

    If the accelerator has nothing to do, the only cut has no ports.
    """
    budget = MAX_TAIL_SHARE * multiply_accumulates(source, source.nodes)
    cuts = [cut_program(Lowering(source))]
    refusals = dict(cuts[0].lowering.refusals)
    while cuts[-1].ports and multiply_accumulates(source, cuts[-1].rest.nodes) > budget:
        cut = cut_program(Lowering(cuts[-1].rest, source))
        refusals |= cut.lowering.refusals
        if not cut.ports:
            break
        cuts.append(cut)
        if len(cuts) > MAX_PROGRAMS:
            node, reason = next(iter(refusals.items()))
            raise InputError(
                f"operators that only the CPU runs cut the model into more than {MAX_PROGRAMS} programs. "
                f"Replace them, starting with {node} ({reason}), and export the model again"
            )
    return cuts, refusals


def cut_program(lowering: Lowering) -> Cut:
    source = lowering.source
    convert_nodes(lowering)
    head = postorder(source.makers(lowering.handed), lambda node: source.makers(node.needs))
    # A value with no tensor type cannot pass between ONNX models, so a later reader computes it again.
    on_cpu = {name for node in head for name in node.outputs if source.element_type(name)}
    on_cpu.update(source.inputs if lowering.is_later else ())
    wanted = tuple(name for name in source.outputs if name not in on_cpu)
    if all(map(lowering.settle, wanted)):
        return Cut(lowering, head, wanted, source.remainder([], source.outputs))
    held, ports = worth_holding(lowering), []

    def host_makers(names: Iterable[str]) -> list[Node]:
        left = []
        for name in names:
            if name in on_cpu:
                continue
            if name in held and lowering.settle(name):
                ports.append(name)
            else:
                left.append(name)
        return source.makers(left)

    nodes = postorder(host_makers(source.outputs), lambda node: host_makers(node.needs))
    read = {name for node in nodes for name in node.needs}.union(source.outputs)
    made = [name for node in head for name in node.outputs if name in on_cpu]
    kept = [*ports, *(name for name in (*source.inputs, *made) if name in read)]
    return Cut(lowering, head, tuple(dict.fromkeys(ports)), source.remainder(nodes, kept))


def convert_nodes(lowering: Lowering) -> None:
    """Where a layer waits for a node that the CPU can run before the program, its result becomes an input."""
    source = lowering.source
    nodes = lowering.ancestors(lowering.makers(source.outputs))
    heavy = [node for node in nodes if is_heavy(source, node)]
    awaited = set(
        lowering.ancestors([maker for n in heavy for maker in lowering.makers(lowering.operands(n))])
    )
    after_a_layer: set[str] = set()
    for node in nodes:
        operands = lowering.operands(node)
        is_early = after_a_layer.isdisjoint(operands)
        converted = lowering.convert(node)
        if is_early and is_heavy(source, node) and node in lowering.refusals:
            converted = convert_with_handed_operands(lowering, node)
        if not is_early or (converted and is_heavy(source, node)):
            after_a_layer.update(node.outputs)
        elif not converted and node in awaited:
            for name in node.outputs:
                lowering.receive(name)


def convert_with_handed_operands(lowering: Lowering, node: Node) -> bool:
    """A layer may be refused only for the way its operands lie in memory, which the CPU can change."""
    computed = [name for name in lowering.operands(node) if lowering.makers([name])]
    before = {name: lowering.values[name] for name in computed}
    for name in computed:
        lowering.receive(name)
    if computed and lowering.convert(node):
        return True
    for name in computed:
        lowering.handed.pop(name, None)
    lowering.values.update(before)
    return False


def is_heavy(source: Source, node: Node) -> bool:
    is_global_pool = node.op_type == "ReduceMean" and len(source.shapes.get(node.inputs[0], ())) == 4
    return is_global_pool or node.op_type in HEAVY


def worth_holding(lowering: Lowering) -> set[str]:
    """Where the CPU works anyway, it also takes what would cost the accelerator layers of its own."""
    source = lowering.source
    converted = [node for node in source.nodes if node in lowering.converted]
    heavy = [node for node in converted if is_heavy(source, node)]
    held = {name for node in lowering.ancestors(heavy) for name in node.outputs}
    for node in converted:
        if node in lowering.cheap and held.issuperset(lowering.operands(node)):
            held.update(node.outputs)
    return held

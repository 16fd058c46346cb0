"""Cuts a model into accelerator programs, and the CPU's work before, between and after them.

Each round takes what is left of the model. The CPU computes whatever it must that needs no further layer, and
then one program runs every layer that this makes possible, so no other cut has fewer programs.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from accelc.compiler.frontend.limits import MAX_PROGRAMS, MAX_TAIL_SHARE
from accelc.compiler.frontend.lowering import Lowering
from accelc.compiler.frontend.roles import is_heavy, is_layer, multiply_accumulates
from accelc.compiler.frontend.source import Node, Source
from accelc.compiler.frontend.traversal import postorder
from accelc.errors import InputError
from accelc.golden.graph import Move


@dataclass(frozen=True, eq=False)
class Cut:
    lowering: Lowering
    head: list[Node]
    """What the CPU runs before the program."""
    ports: tuple[str, ...]
    """The ONNX values that the program returns."""
    rest: Source
    """What is left after it. Its inputs are all the values that must be kept."""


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


def worth_holding(lowering: Lowering) -> set[str]:
    """Where the CPU works anyway, it also takes what would cost the accelerator layers of its own."""
    source = lowering.source
    converted = [node for node in source.nodes if node in lowering.converted]
    layers = [node for node in converted if is_layer(source, node)]
    held = {name for node in lowering.ancestors(layers) for name in node.outputs}
    for node in converted:
        if node in lowering.cheap and held.issuperset(lowering.operands(node)):
            held.update(node.outputs)
    return held - joined_by_moves(lowering, converted)


def joined_by_moves(lowering: Lowering, nodes: list[Node]) -> set[str]:
    """Values that a Gather joined, and parts of them. The CPU reads the pieces, which are in DDR anyway."""
    names: set[str] = set()
    for node in nodes:
        made = [name for name in node.outputs if name in lowering.values]
        if node.op_type == "Concat":
            makers = (lowering.builder.makers.get(lowering.values[name].tensor.name) for name in made)
            names.update(made if any(isinstance(maker, Move) for maker in makers) else ())
        elif node.op_type in ("Split", "Slice") and node.inputs[0] in names:
            names.update(made)
    return names

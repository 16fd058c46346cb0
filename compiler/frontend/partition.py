"""Decides where the accelerator's work ends and the tail begins."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from accelc.compiler.frontend.limits import MAX_TAIL_SHARE
from accelc.compiler.frontend.lowering import HEAVY, PRODUCTS, Lowering
from accelc.compiler.frontend.source import Node, Source
from accelc.compiler.frontend.tail import RuntimeFailure, Session
from accelc.compiler.frontend.traversal import postorder
from accelc.errors import InputError


@dataclass(frozen=True)
class Partition:
    ports: tuple[str, ...]
    """The ONNX values that the accelerator returns."""
    tail: bytes | None = None
    host_ops: tuple[str, ...] = ()
    host_reasons: tuple[str, ...] = ()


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


def partition(lowering: Lowering) -> Partition:
    source = lowering.source
    if all(map(lowering.settle, source.outputs)):
        return Partition(source.outputs)
    held, ports = worth_holding(lowering), []

    def host_makers(names: Iterable[str]) -> list[Node]:
        left = []
        for name in names:
            if name in held and lowering.settle(name):
                ports.append(name)
            else:
                left.append(name)
        return lowering.makers(left)

    nodes = postorder(host_makers(source.outputs), lambda node: host_makers(node.needs))
    check_middle(lowering, nodes, bool(ports))
    read = {name for node in nodes for name in node.needs}.union(source.outputs)
    fed = [*dict.fromkeys(ports), *(name for name in source.inputs if name in read)]
    tail = source.extract(nodes, fed, source.outputs).SerializeToString()
    try:
        Session(tail)
    except RuntimeFailure as error:
        raise InputError(
            f"neither the accelerator nor the CPU can run the end of the model ({error}): "
            "export it with standard ONNX operators"
        ) from error
    host_ops = tuple(dict.fromkeys(node.proto.op_type for node in nodes))
    return Partition(tuple(dict.fromkeys(ports)), tail, host_ops, reasons(lowering, nodes))


def is_heavy(source: Source, node: Node) -> bool:
    is_global_pool = node.op_type == "ReduceMean" and len(source.shapes.get(node.inputs[0], ())) == 4
    return is_global_pool or node.op_type in HEAVY


def worth_holding(lowering: Lowering) -> set[str]:
    """Where the CPU works anyway, it also takes what would cost the accelerator layers of its own."""
    source = lowering.source
    converted = [node for node in source.nodes if node.outputs[0] in lowering.values]
    heavy = [node for node in converted if is_heavy(source, node)]
    held = {name for node in lowering.ancestors(heavy) for name in node.outputs}
    for node in converted:
        if node in lowering.cheap and held.issuperset(lowering.operands(node)):
            held.update(node.outputs)
    return held


def check_middle(lowering: Lowering, nodes: list[Node], has_ports: bool) -> None:
    """Refuses a tail that would hold the network's real work."""
    source = lowering.source
    budget = MAX_TAIL_SHARE * multiply_accumulates(source, source.nodes)
    products = [node for node in nodes if node.op_type in PRODUCTS]
    unknown = any(
        node.outputs[0] not in source.shapes for node in products if node.op_type.startswith("Conv")
    )
    if has_ports and not unknown and multiply_accumulates(source, products) <= budget:
        return
    refused = [node for node in (*lowering.ancestors(products), *nodes) if node in lowering.refusals]
    if not refused:
        raise InputError("no output of the model is computed from its inputs: export it again")
    place = "the CPU takes only what follows the last layer" if products else "no layer comes before it"
    raise InputError(
        f"{refused[0]} cannot run on the accelerator ({lowering.refusals[refused[0]]}), and {place}: "
        "replace it and export the model again. docs/operators.md lists what runs"
    )


def reasons(lowering: Lowering, nodes: list[Node]) -> tuple[str, ...]:
    causes: dict[tuple[str, str], Node] = {}
    for node in nodes:
        if node in lowering.refusals:
            causes.setdefault((node.op_type, lowering.refusals[node]), node)
    lines = [f"{node}: {reason}" for (_, reason), node in causes.items()]
    if others := dict.fromkeys(node.op_type for node in nodes if node not in lowering.refusals):
        lines.append(f"{', '.join(others)}: in the same tail, after the accelerator's last layer")
    return tuple(lines)

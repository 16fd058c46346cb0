"""The nodes that are left to the CPU: their ONNX models, the reasons, and what even it cannot take."""

from collections.abc import Mapping, Sequence

from accelc.compiler.frontend.partition import Cut
from accelc.compiler.frontend.source import Node, Source
from accelc.compiler.frontend.tail import RuntimeFailure, Session
from accelc.compiler.frontend.traversal import postorder
from accelc.errors import InputError

REMEDY = "replace it and export the model again. docs/operators.md lists what runs"


def runs_nowhere(failure: RuntimeFailure) -> InputError:
    return InputError(
        f"neither the accelerator nor the CPU can run a part of the model ({failure}): "
        "export it with standard ONNX operators"
    )


def host_model(source: Source, nodes: Sequence[Node], outputs: Sequence[str]) -> bytes:
    read = {name for node in nodes for name in node.needs}.union(outputs)
    fed = [name for name in source.inputs if name in read]
    model = source.extract(nodes, fed, outputs).SerializeToString()
    try:
        Session(model)
    except RuntimeFailure as failure:
        raise runs_nowhere(failure) from failure
    return model


def check_cut(source: Source, last: Cut, refusals: Mapping[Node, str]) -> None:
    """Refuses a model whose real work would fall to the tail."""
    tail = last.rest.nodes
    shapeless = [node for node in tail if node.outputs[0] not in source.shapes]
    if convs := [node for node in shapeless if node.op_type in ("Conv", "ConvTranspose")]:
        # Depth first along unknown shapes, so the first node is one whose operands all have theirs.
        cause = postorder(
            convs[:1], lambda node: source.makers(name for name in node.needs if name not in source.shapes)
        )[0]
        raise InputError(
            f"the shape that {cause} gives depends on the data or cannot be inferred, and {convs[0]} "
            f"follows it, but the accelerator's shapes are fixed when compiling: {REMEDY}"
        )
    if last.ports:
        return
    refused = [node for node in (*last.head, *tail) if node in refusals]
    if not refused:
        raise InputError("no output of the model is computed from its inputs: export it again")
    raise InputError(
        f"{refused[0]} cannot run on the accelerator ({refusals[refused[0]]}), and the model has no layer "
        f"that can: {REMEDY}"
    )


def reasons(cut: Cut, tail: Sequence[Node], refusals: Mapping[Node, str]) -> tuple[str, ...]:
    def lines(nodes: Sequence[Node], company: str) -> list[str]:
        causes: dict[tuple[str, str], Node] = {}
        for node in nodes:
            if node in refusals:
                causes.setdefault((node.op_type, refusals[node]), node)
        found = [f"{node}: {reason}" for (_, reason), node in causes.items()]
        others = dict.fromkeys(node.op_type for node in nodes if node not in refusals)
        return [*found, f"{', '.join(others)}: {company}"] if others else found

    converted = cut.lowering.converted
    left = {*cut.head, *cut.rest.nodes}
    rearranged = [
        f"{node}: the CPU lays out its input, because {reason}"
        for node, reason in refusals.items()
        if node in converted and node not in left and cut.lowering.handed.keys() & node.needs
    ]
    return (
        *lines(cut.head, "with the CPU's other work before a program"),
        *rearranged,
        *lines(tail, "in the same tail, after the accelerator's last layer"),
    )

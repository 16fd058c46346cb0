"""Graphs and schedules as tables for people."""

from collections.abc import Iterable, Sequence

from accelc.compiler.accuracy import LayerAccuracy
from accelc.compiler.chain import Part
from accelc.compiler.program import Program
from accelc.compiler.text import printable
from accelc.golden.graph import Activation, Array, Graph, Layer, Op, QuantizedGraph, Reduce, Window
from accelc.golden.widths import WORD_BITS


def table(header: Sequence[str], rows: Sequence[Sequence[str | int | float]]) -> str:
    """Text stands to the left, and numbers to the right."""
    numeric = [not isinstance(cell, str) for cell in (rows[0] if rows else header)]

    def text(cell: str | int | float) -> str:
        return (
            printable(cell)
            if isinstance(cell, str)
            else f"{cell:.1f}"
            if isinstance(cell, float)
            else f"{cell:,}"
        )

    lines = [list(header), *([text(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(line, widths, numeric, strict=True)
        ).rstrip()
        for line in lines
    )


def by_program(listings: Iterable[str]) -> str:
    """With headings, if there are several."""
    texts = list(listings)
    if len(texts) == 1:
        return texts[0]
    return "\n".join(f"Program {number}:\n{text.rstrip()}\n" for number, text in enumerate(texts, 1))


def dimensions(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))


def q_formats(fraction_bits: Array) -> str:
    """The coarsest and the finest of a tensor's formats. The sign is one of the integer bits."""
    ends = dict.fromkeys((int(fraction_bits.min()), int(fraction_bits.max())))
    return "..".join(f"Q{WORD_BITS - bits}.{bits}" for bits in ends)


def _operation(op: Op) -> str:
    words = [type(op).__name__]
    if isinstance(op, Reduce):
        words.append(op.kind)
    window = getattr(op, "window", None)
    if isinstance(window, Window):
        words.append(dimensions([axis.kernel for axis in window]))
        if any(axis.stride > 1 for axis in window):
            words[-1] += "/" + dimensions(list(dict.fromkeys(axis.stride for axis in window)))
    if isinstance(op, Layer) and op.activation != Activation():
        parameters = ",".join(f"{parameter:g}" for parameter in op.activation.parameters)
        words.append(op.activation.name + (f"({parameters})" if parameters else ""))
    return " ".join(words)


def describe_graph(graph: Graph) -> str:
    rows = [[name, "input", dimensions(shape), ""] for name, shape in graph.inputs.items()]
    rows += [[op.name, _operation(op), dimensions(op.shape), ", ".join(op.sources)] for op in graph.ops]
    header = ["tensor", "operation", "shape", "sources"]
    if isinstance(graph, QuantizedGraph):
        header.insert(3, "formats")
        for row in rows:
            row.insert(3, q_formats(graph.fraction_bits[row[0]]))
    return f"{table(header, rows)}\noutputs: {', '.join(map(printable, graph.outputs))}\n"


def describe_layer_accuracy(parts: Sequence[Part], layers: Sequence[Sequence[LayerAccuracy]]) -> str:
    def listing(part: Part, own: Sequence[LayerAccuracy]) -> str:
        rows: list[list[str | float]] = [
            [layer.name, q_formats(part.graph.fraction_bits[layer.name]), *layer[1:]] for layer in own
        ]
        return table(["layer", "formats", "SQNR dB", "lost dB", "saturations"], rows)

    return by_program(map(listing, parts, layers))


def describe_schedule(graph: QuantizedGraph, program: Program) -> str:
    ops = {op.name: op for op in graph.ops}
    rows: list[list[str | int | float]] = []
    for layer in program.layers:
        op = ops[layer.name]
        formats = [q_formats(graph.fraction_bits[name]) for name in (op.sources[0], op.name)]
        tiling: list[str | int] = [layer.group, layer.tiles, dimensions(layer.tile_shape)]
        identity = [op.name, _operation(op), dimensions(op.shape), layer.engine]
        rows.append([*identity, *formats, *tiling, layer.cycles, layer.ddr_bytes])
    header = [
        "layer",
        "operation",
        "shape",
        "engine",
        "input Q",
        "output Q",
        "group",
        "tiles",
        "tile",
        "cycles",
        "DDR bytes",
    ]
    return (
        "Cycles and bytes are estimated. The layers of a group run fused, and engines overlap.\n"
        "Each channel has its own Q-format; the table gives the coarsest and the finest.\n\n"
        f"{table(header, rows)}\n\n"
        f"Frame: {program.estimated_cycles:,} cycles, "
        f"{sum(layer.ddr_bytes for layer in program.layers):,} DDR bytes\n"
    )

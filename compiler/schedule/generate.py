"""Encodes a plan for a quantized graph as instructions, constants and a map of the memory image."""

from collections import Counter, defaultdict

from accelc.compiler.program import LayerSchedule, Program
from accelc.compiler.schedule.ddr import PAGE_BYTES
from accelc.compiler.schedule.instructions import Lowering
from accelc.compiler.schedule.moves import TRANSPOSE_OVERRUN
from accelc.compiler.schedule.plan import Plan
from accelc.compiler.schedule.playback import play
from accelc.compiler.schedule.search import unroll
from accelc.compiler.schedule.tasks import Compute, Load, Store
from accelc.compiler.schedule.timeline import Entry
from accelc.errors import InputError
from accelc.golden.graph import QuantizedGraph, Transpose
from accelc.golden.widths import BLOCK
from accelc.hw.architecture import WORD_BYTES
from accelc.hw.isa import queues
from accelc.hw.isa.encoding import FieldOverflow, Fields
from accelc.hw.layout import tensor_bytes
from accelc.hw.registers import Unit


def tables_of(graph: QuantizedGraph) -> dict[str, bytes]:
    return {name: stage.table.tobytes() for name, stage in graph.stages.items() if stage.table is not None}


def generate_program(graph: QuantizedGraph, plan: Plan) -> Program:
    entries = unroll(plan.network, plan.groups, tables_of(graph).get)
    lowering = Lowering(graph, plan.network.architecture)
    lowered = [lowering.lower(entry) for entry in entries]
    waits = _needed_waits(entries)
    # The queues' length decides where everything else lies, and does not depend on that.
    sizes: Counter[Unit] = Counter()
    run_bytes = {unit: len(queues.run(unit, {})) for unit in Unit}
    for entry, before, runs in zip(entries, waits, lowered, strict=True):
        sizes[entry.unit] += len(before) + len(runs) * run_bytes[entry.unit]
    weights_offset = _whole_pages(len(queues.assemble({unit: [bytes(size)] for unit, size in sizes.items()})))

    overrun = TRANSPOSE_OVERRUN * WORD_BYTES * any(isinstance(op, Transpose) for op in graph.ops)
    end = weights_offset + _whole_pages(len(lowering.constants) + overrun)
    offsets = {name: weights_offset + start for name, start in lowering.constant_tensors.items()}
    shapes = graph.shapes
    for name in dict.fromkeys([*graph.inputs, *(e.task.layer for e in entries if isinstance(e.task, Store))]):
        offsets[name], end = end, end + _whole_pages(tensor_bytes(shapes[name]) + overrun)
    board = plan.network.board
    if end > board.ddr_mib << 20:
        raise InputError(
            f"the weights and tensors need {end >> 20:,} MiB, and {board.name} has {board.ddr_mib:,} MiB:"
            " use a smaller input"
        )

    encoded: dict[Unit, list[bytes]] = defaultdict(list)
    for entry, before, runs in zip(entries, waits, lowered, strict=True):
        regions = ((fields, offsets[tensor] if tensor else weights_offset) for fields, tensor in runs)
        encoded[entry.unit].append(before + b"".join(_encode(entry, *region) for region in regions))
    layers = [
        (entry.unit, entry.task.layer) for entry, runs in zip(entries, lowered, strict=True) for _ in runs
    ]
    indices = {node.name: index for index, node in enumerate(plan.network.nodes)}
    return Program(
        instructions=queues.assemble(encoded),
        weights=bytes(lowering.constants),
        weights_offset=weights_offset,
        memory_bytes=end,
        tensor_offsets=offsets,
        layers=_layer_schedules(plan, entries),
        instruction_layers=tuple(
            tuple(indices[layer] for own, layer in layers if own == unit) for unit in Unit
        ),
        estimated_cycles=play(plan.network, entries).cycles,
    )


def _whole_pages(size: int) -> int:
    return size + -size % PAGE_BYTES


def _needed_waits(entries: list[Entry]) -> list[bytes]:
    """For each entry, the waits that an earlier one in its queue has not already made."""
    waited: Counter[tuple[Unit, Unit]] = Counter()
    needed = []
    for entry in entries:
        new = {other: count for other, count in entry.waits.items() if count > waited[entry.unit, other]}
        for other, count in new.items():
            waited[entry.unit, other] = count
        needed.append(b"".join(queues.wait(other, count) for other, count in new.items()))
    return needed


def _encode(entry: Entry, fields: Fields, region: int) -> bytes:
    if memory := fields.get("memory"):
        fields = {**fields, "memory": {**memory, "offset": memory["offset"] + region // WORD_BYTES}}
    try:
        return queues.run(entry.unit, fields)
    except FieldOverflow as error:
        raise InputError(
            f"the layer {entry.task.layer!r} is too large for the instruction set ({error}): use a smaller"
            " input, stride or dilation"
        ) from error


def _layer_schedules(plan: Plan, entries: list[Entry]) -> tuple[LayerSchedule, ...]:
    by_layer = defaultdict(list)
    for entry in entries:
        by_layer[entry.task.layer].append(entry)
    layers = []
    for number, group in enumerate(plan.groups):
        for stage in group.own_stages:
            node, kernel, own = stage.extent.node, stage.extent.node.kernel, by_layer[stage.extent.node.name]
            work = [
                entry
                for entry in own
                if entry.unit
                in ((Unit.ARRAY, Unit.VECTOR) if kernel else (Unit.LOAD if node.move else Unit.STORE,))
            ]
            boxes = [entry.task.tile for entry in work if isinstance(entry.task, Compute | Store)]
            boxes += [entry.task.target for entry in work if isinstance(entry.task, Load)]
            rows, blocks, columns = max(boxes, key=lambda box: box.words)
            channels = min(len(blocks) * BLOCK, plan.network.shapes[node.name].channels)
            layers.append(
                LayerSchedule(
                    name=node.name,
                    engine=stage.extent.engine,
                    group=number,
                    tiles=len(boxes),
                    tile_shape=(channels, len(rows), len(columns)),
                    cycles=sum(entry.cycles for entry in work),
                    compute_bound=kernel.compute_bound if kernel else 0,
                    ddr_bytes=sum(entry.ddr_words for entry in own) * WORD_BYTES,
                )
            )
    return tuple(layers)

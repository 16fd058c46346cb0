"""Turns the timeline's entries into instruction fields, and collects the constants that they read."""

from collections.abc import Callable, Hashable

from accelc.compiler.schedule import array_kernels, vector_kernels
from accelc.compiler.schedule.buffers import Box, Buffer
from accelc.compiler.schedule.hazards import flat
from accelc.compiler.schedule.stage_parameters import table_bytes
from accelc.compiler.schedule.tasks import Compute, Load, LoadParameters, Store
from accelc.compiler.schedule.timeline import Entry, LoadTable
from accelc.golden.graph import Conv, Depthwise, Layer, QuantizedGraph
from accelc.hw.architecture import WORD_BYTES, Architecture
from accelc.hw.isa.common import CHUNK_BYTES, TABLE_ADDRESSES, TABLE_ENTRIES
from accelc.hw.isa.encoding import Fields
from accelc.hw.layout import blocks_of
from accelc.hw.registers import Unit


def scratchpad_walk(buffer: Buffer, box: Box) -> Fields:
    return {
        "address": buffer.address(box.rows.start, box.blocks.start, box.columns.start),
        "ring": buffer.ring,
        "last_column": len(box.columns) - 1,
        "column_step": box.columns.step if len(box.columns) > 1 else 1,
        "last_block": len(box.blocks) - 1,
        "block_step": buffer.block_step,
        "last_row": len(box.rows) - 1,
        "row_step": buffer.row_steps(box.rows.step),
    }


class Lowering:
    def __init__(self, graph: QuantizedGraph, architecture: Architecture) -> None:
        self.graph, self.shapes, self.architecture = graph, graph.shapes, architecture
        self.layers = {op.name: op for op in graph.ops if isinstance(op, Layer)}
        self.constants = bytearray()
        self._constant_walks: dict[Hashable, Fields] = {}

    def lower(self, entry: Entry) -> tuple[Fields, str | None]:
        """The fields, and the tensor that their DDR offset counts from; None for the constants."""
        task = entry.task
        if isinstance(task, Load):
            return self._transfer(task.tensor, task.source, task.buffer, task.target), task.tensor
        if isinstance(task, Store):
            return self._transfer(task.layer, task.tile, task.buffer, task.tile), task.layer
        if isinstance(task, LoadParameters):
            return self._parameters(task), None
        if isinstance(task, LoadTable):
            return self._table(task), None
        return self._compute(task, entry.unit), None

    def _transfer(self, tensor: str, box: Box, buffer: Buffer, target: Box) -> Fields:
        channels, _, width = self.shapes[tensor]
        row_step = blocks_of(channels) * width
        words, runs, rows = len(box.columns), len(box.blocks), len(box.rows)
        if words == width:
            words, runs = words * runs, 1
        if words == row_step:
            words, rows = words * rows, 1
        memory = {
            "offset": box.rows.start * row_step + box.blocks.start * width + box.columns.start,
            "last_word": words - 1,
            "last_run": runs - 1,
            "run_step": width,
            "last_row": rows - 1,
            "row_step": row_step,
        }
        return {"memory": memory, "scratchpad": scratchpad_walk(buffer, target)}

    def _constant(self, key: Hashable, make: Callable[[], bytes]) -> Fields:
        if key not in self._constant_walks:
            content = make()
            offset, words = len(self.constants) // WORD_BYTES, len(content) // WORD_BYTES
            self._constant_walks[key] = {"offset": offset, "last_word": words - 1}
            self.constants += content + bytes(-len(content) % CHUNK_BYTES)
        return self._constant_walks[key]

    def _parameters(self, task: LoadParameters) -> Fields:
        op, stage = self.layers[task.layer], self.graph.stages[task.layer]

        def content() -> bytes:
            return b"".join(
                vector_kernels.parameter_bytes(self.architecture, op, stage, kernel.winograd, blocks)
                for kernel, blocks, _ in task.chunks
            )

        memory = self._constant(task.chunks, content)
        return {"memory": memory, "scratchpad": scratchpad_walk(*flat(task.address, task.words))}

    def _table(self, task: LoadTable) -> Fields:
        table = self.graph.stages[task.layer].table
        assert table is not None
        memory = self._constant(table.tobytes(), lambda: table_bytes(table))
        return {
            "memory": memory,
            "scratchpad": scratchpad_walk(*flat(TABLE_ADDRESSES[task.unit], TABLE_ENTRIES)),
        }

    def _compute(self, task: Compute, unit: Unit) -> Fields:
        op, stage = self.layers[task.layer], self.graph.stages[task.layer]
        kernel, tile = task.kernel, task.tile
        if unit == Unit.VECTOR:
            return vector_kernels.instruction(
                self.architecture,
                op,
                stage,
                kernel.winograd,
                tile,
                task.sources,
                task.destination,
                task.parameters,
                task.band,
                source_shapes=kernel.source_shapes,
            )
        assert isinstance(op, Conv | Depthwise)
        if unit == Unit.DRAIN:
            return array_kernels.drain_instruction(op, stage, self.architecture, tile, task.destination)
        needed = kernel.needs(0, tile)
        if unit == Unit.ARRAY:
            return array_kernels.array_instruction(op, tile, needed, task.sources[0])
        memory = self._constant(
            (task.layer, tile.blocks),
            lambda: array_kernels.weight_bytes(op, stage, self.architecture, tile.blocks, needed.blocks),
        )
        return {"memory": memory}

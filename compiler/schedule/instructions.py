"""Turns the timeline's entries into instruction fields, and collects the constants that they read."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

from accelc.compiler.schedule import array_kernels, vector_kernels
from accelc.compiler.schedule.buffers import Box, Buffer, flat
from accelc.compiler.schedule.ddr import box_walk
from accelc.compiler.schedule.stage_parameters import table_bytes
from accelc.compiler.schedule.tasks import Compute, Load, LoadParameters, Store
from accelc.compiler.schedule.timeline import Entry, LoadTable
from accelc.golden.graph import Constant, Conv, Depthwise, Layer, MatMul, QuantizedGraph
from accelc.golden.widths import BLOCK
from accelc.hw.architecture import WORD_BYTES, Architecture
from accelc.hw.isa.common import CHUNK_BYTES, TABLE_ADDRESSES, TABLE_ENTRIES
from accelc.hw.isa.encoding import Fields
from accelc.hw.layout import pack_tensor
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


def transposed_walk(buffer: Buffer, box: Box) -> Fields:
    """Each block of the source gives BLOCK columns of every block, so the walk's rows step along one row."""
    return {
        **scratchpad_walk(buffer, box),
        "last_column": BLOCK - 1,
        "last_row": len(box.columns) // BLOCK - 1,
        "row_step": BLOCK,
    }


class Lowered(NamedTuple):
    fields: Fields
    tensor: str | None = None
    """What the DDR offset counts from, if not the constants."""


class Lowering:
    def __init__(self, graph: QuantizedGraph, architecture: Architecture) -> None:
        self.graph, self.shapes, self.architecture = graph, graph.shapes, architecture
        self.layers = {op.name: op for op in graph.ops if isinstance(op, Layer)}
        self.constants = bytearray()
        self._constant_walks: dict[Hashable, Fields] = {}
        self.constant_tensors = {
            op.name: self._constant(op.name, partial(pack_tensor, op.values))["offset"] * WORD_BYTES
            for op in graph.ops
            if isinstance(op, Constant)
        }
        """The byte at which each starts in the constants."""

    def lower(self, entry: Entry) -> list[Lowered]:
        match task := entry.task:
            case Load():
                placing = transposed_walk if task.transpose else scratchpad_walk
                walks = {"memory": task.walk._asdict(), "scratchpad": placing(task.buffer, task.target)}
                return [Lowered(walks | {"transpose": 1} if task.transpose else walks, task.tensor)]
            case Store():
                memory = box_walk(self.shapes[task.layer], task.tile)._asdict()
                return [
                    Lowered(
                        {"memory": memory, "scratchpad": scratchpad_walk(task.buffer, task.tile)}, task.layer
                    )
                ]
            case LoadParameters():
                return [Lowered(self._parameters(task))]
            case LoadTable():
                return [Lowered(self._table(task))]
        return (
            self._weights(task) if entry.unit == Unit.WEIGHTS else [Lowered(self._compute(task, entry.unit))]
        )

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
        return {"memory": memory, "scratchpad": scratchpad_walk(*task.place)}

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
                task.parameters[0].base + task.parameter_offset,
                task.band,
                source_shapes=kernel.source_shapes,
            )
        assert isinstance(op, Conv | Depthwise | MatMul)
        if unit == Unit.DRAIN:
            return array_kernels.drain_instruction(op, stage, self.architecture, tile, task.destination)
        return array_kernels.array_instruction(
            op, tile, kernel.needs(0, tile), task.sources[0], kernel.source_shapes[0]
        )

    def _weights(self, task: Compute) -> list[Lowered]:
        op, stage, tile = self.layers[task.layer], self.graph.stages[task.layer], task.tile
        if isinstance(op, MatMul):
            second = op.sources[1]
            parts = array_kernels.product_weights(
                op, stage, self.architecture, self.shapes[second], tile.rows.start, tile.blocks
            )
            return [
                Lowered({"memory": self._constant(part, partial(bytes, part))})
                if isinstance(part, bytes)
                else Lowered(part, second)
                for part in parts
            ]
        assert isinstance(op, Conv | Depthwise)
        inputs = task.kernel.source_blocks(0, tile.blocks)
        stream = partial(array_kernels.weight_bytes, op, stage, self.architecture, tile.blocks, inputs)
        return [Lowered({"memory": self._constant((task.layer, tile.blocks), stream)})]

"""The graph as the scheduler sees it: layers on their engines, and views as pieces of stored tensors."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from accelc.boards.board import Board
from accelc.compiler.schedule.buffers import Box, overlap, shifted
from accelc.compiler.schedule.chunks import Division
from accelc.compiler.schedule.ddr import ddr_cost
from accelc.compiler.schedule.kernels import ArrayKernel, Kernel, ProductKernel, VectorKernel
from accelc.compiler.schedule.moves import Patch, Piece, Read, gather_patches, gather_reads, transpose_reads
from accelc.golden.graph import (
    Concat,
    Conv,
    Depthwise,
    Gather,
    Graph,
    Layer,
    MatMul,
    Move,
    Op,
    Slice,
    Transpose,
    View,
)
from accelc.golden.widths import BLOCK
from accelc.hw.architecture import Architecture
from accelc.hw.layout import blocks_of
from accelc.hw.memory_ports import User, cycles_per_word
from accelc.hw.registers import Unit

Engines = Literal["auto", "gemm", "winograd"]
PORT_USERS: dict[Unit, User] = {Unit.LOAD: "load", Unit.WEIGHTS: "weights", Unit.STORE: "store"}
Kernels = dict[tuple[str, bool], Kernel]


class Source(NamedTuple):
    """A tensor that can have a buffer, and the block of it at which a layer's input starts."""

    tensor: str
    offset: int


class Node(NamedTuple):
    """A layer, or, without a kernel, a move, or a view that has to be copied."""

    name: str
    kernel: Kernel | None
    sources: tuple[Source, ...]
    move: Move | None = None


class Network:
    def __init__(
        self,
        graph: Graph,
        architecture: Architecture,
        board: Board,
        engines: Engines,
        kernels: Kernels | None = None,
    ) -> None:
        """`kernels` keeps each layer's, with and without Winograd, for networks whose engines are alike."""
        self.architecture, self.board = architecture, board
        self.ddr_bytes_per_cycle = board.ddr_bytes_per_cycle
        self.port_cycles = {unit: cycles_per_word(architecture, user) for unit, user in PORT_USERS.items()}
        """For each word."""
        self.shapes = graph.shapes
        self.kernels = {} if kernels is None else kernels
        self.pieces = {name: [Piece(name, self.blocks(name))] for name in graph.inputs}
        self.patches: dict[str, list[Patch]] = {}
        for op in graph.ops:
            self.pieces[op.name] = self._pieces(op)
            if isinstance(op, Gather):
                self.patches[op.name] = gather_patches(op, self.shapes, self.pieces)
        # These must lie whole in DDR, even if they are views.
        weights = {op.sources[1] for op in graph.ops if isinstance(op, MatMul)}
        transposed = (op.sources[0] for op in graph.ops if isinstance(op, Transpose))
        copied = {*graph.outputs, *weights, *filter(self._is_upsampled, transposed)}

        self.nodes: list[Node] = []
        for op in graph.ops:
            if isinstance(op, Layer):
                on_chip = op.sources[:1] if isinstance(op, MatMul) else op.sources
                self.nodes.append(Node(op.name, self._kernel(op, engines), tuple(map(self._source, on_chip))))
            elif isinstance(op, Move):
                self.nodes.append(Node(op.name, None, (), op))
            elif isinstance(op, View) and op.name in copied:
                self.nodes.append(Node(op.name, None, ()))

        self.last_use = dict.fromkeys(graph.outputs, len(self.nodes))
        self.gathered_at: dict[str, int] = {}
        """The first node that reads each tensor from DDR, wherever else it is."""
        for index, node in enumerate(self.nodes):
            for tensor, from_ddr in self._reads(node):
                self.last_use[tensor] = max(self.last_use.get(tensor, 0), index)
                if from_ddr:
                    self.gathered_at.setdefault(tensor, index)

    def _is_upsampled(self, name: str) -> bool:
        return any(piece.down * piece.across > 1 for piece in self.pieces[name])

    def _transposed_pieces(self, op: Move) -> list[Piece]:
        [source] = op.sources
        return [Piece(source, self.blocks(source))] if self._is_upsampled(source) else self.pieces[source]

    def _reads(self, node: Node) -> Iterator[tuple[str, bool]]:
        """Stored tensors, each with whether it can only come from DDR."""
        if node.move:
            parts = self.patches.get(node.name) or self._transposed_pieces(node.move)
            yield from ((part.tensor, True) for part in parts)
            return
        for name in [source.tensor for source in node.sources] if node.kernel else [node.name]:
            yield from ((piece.tensor, piece.tensor != name) for piece in self.pieces[name])
        if isinstance(node.kernel, ProductKernel):
            yield node.kernel.op.sources[1], True

    def move_reads(self, op: Move, tile: Box) -> Iterator[Read]:
        if isinstance(op, Gather):
            return gather_reads(self.patches[op.name], tile)
        return transpose_reads(self.shapes, self._transposed_pieces(op), tile)

    def blocks(self, tensor: str) -> range:
        return range(blocks_of(self.shapes[tensor].channels))

    def _pieces(self, op: Op) -> list[Piece]:
        if not isinstance(op, View):
            return [Piece(op.name, self.blocks(op.name))]
        pieces = self.pieces[op.sources[0]]
        if isinstance(op, Concat):
            start, pieces = 0, []
            for name in op.sources:
                pieces += self._moved(self.pieces[name], _whole_blocks(start), self.blocks(op.name))
                start += self.shapes[name].channels
            return pieces
        if isinstance(op, Slice):
            return self._moved(pieces, -_whole_blocks(op.start), self.blocks(op.name))
        source = self.shapes[op.sources[0]]
        down, across = op.shape.height // source.height, op.shape.width // source.width
        return [piece._replace(down=piece.down * down, across=piece.across * across) for piece in pieces]

    @staticmethod
    def _moved(pieces: list[Piece], by: int, within: range) -> list[Piece]:
        moved = (
            p._replace(blocks=overlap(shifted(p.blocks, by), within), offset=p.offset - by) for p in pieces
        )
        return [piece for piece in moved if piece.blocks]

    def _source(self, name: str) -> Source:
        first, *others = self.pieces[name]
        if others or (first.down, first.across) != (1, 1):
            return Source(name, 0)
        return Source(first.tensor, first.offset)

    def _kernel(self, op: Layer, engines: Engines) -> Kernel:
        choices, architecture = [False], self.architecture
        has_engine = architecture.dense_winograd if isinstance(op, Conv) else architecture.depthwise_winograd
        if isinstance(op, Conv | Depthwise) and op.window.suits_winograd and has_engine:
            choices = {"auto": [False, True], "gemm": [False], "winograd": [True]}[engines]
        for winograd in choices:
            if (op.name, winograd) not in self.kernels:
                self.kernels[op.name, winograd] = self._new_kernel(op, winograd, engines)
        kernels = [self.kernels[op.name, winograd] for winograd in choices]
        return min(kernels, key=self._cycles_alone) if len(kernels) > 1 else kernels[0]

    def _new_kernel(self, op: Layer, winograd: bool, engines: Engines) -> Kernel:
        sources = [self.shapes[name] for name in op.sources]
        if isinstance(op, MatMul):
            return ProductKernel(op, sources, self.architecture)
        if isinstance(op, Conv):
            return ArrayKernel(op, sources, self.architecture, winograd)
        kernel = VectorKernel(op, sources, self.architecture, winograd)
        if isinstance(op, Depthwise) and op.weights[0].size > 1 and (not winograd or engines == "auto"):
            kernel.helper = ArrayKernel(op, sources, self.architecture, winograd=False)
        return kernel

    def _cycles_alone(self, kernel: Kernel) -> float:
        _, height, width = kernel.op.shape
        totals = Division(kernel, kernel.blocks, height, width).totals(height, width)
        each_word = max(ddr_cost(1, 0) / self.ddr_bytes_per_cycle, self.port_cycles[Unit.WEIGHTS])
        return max(totals.array, totals.vector, totals.weight_words * each_word)


def _whole_blocks(channels: int) -> int:
    assert channels % BLOCK == 0, "the frontend aligns views to blocks"
    return channels // BLOCK

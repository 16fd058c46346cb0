"""The graph as the scheduler sees it: layers on their engines, and views as pieces of stored tensors."""

from functools import cache
from typing import Literal, NamedTuple

from accelc.boards.board import Board
from accelc.compiler.schedule.buffers import overlap, shifted
from accelc.compiler.schedule.chunks import Division
from accelc.compiler.schedule.ddr import ddr_cost
from accelc.compiler.schedule.kernels import ArrayKernel, Kernel, VectorKernel
from accelc.golden.graph import Concat, Conv, Depthwise, Graph, Layer, Op, Slice, Upsample
from accelc.golden.widths import BLOCK
from accelc.hw.architecture import Architecture
from accelc.hw.layout import blocks_of

Engines = Literal["auto", "gemm", "winograd"]


class Piece(NamedTuple):
    """Block b of a view, for b in `blocks`, is block b + `offset` of `tensor`, with each pixel repeated."""

    tensor: str
    blocks: range
    offset: int = 0
    down: int = 1
    across: int = 1


class Source(NamedTuple):
    """A tensor that can have a buffer, and the block of it at which a layer's input starts."""

    tensor: str
    offset: int


class Node(NamedTuple):
    """A layer, or, without a kernel, a view that has to be copied because it is an output."""

    name: str
    kernel: Kernel | None
    sources: tuple[Source, ...]


class Network:
    def __init__(self, graph: Graph, architecture: Architecture, board: Board, engines: Engines) -> None:
        self.architecture, self.board = architecture, board
        self.ddr_bytes_per_cycle = board.ddr_bytes_per_cycle
        self.shapes = graph.shapes
        self.division = cache(Division)
        self.pieces = {name: [Piece(name, self.blocks(name))] for name in graph.inputs}
        self.nodes: list[Node] = []
        for op in graph.ops:
            self.pieces[op.name] = self._pieces(op)
            if isinstance(op, Layer):
                sources = tuple(self._source(name) for name in op.sources)
                self.nodes.append(Node(op.name, self._kernel(op, engines), sources))
            elif op.name in graph.outputs:
                self.nodes.append(Node(op.name, None, ()))

        self.last_use = dict.fromkeys(graph.outputs, len(self.nodes))
        self.gathered_at: dict[str, int] = {}
        """The first node that reads each tensor through a view, and so from DDR."""
        for index, node in enumerate(self.nodes):
            for name in [source.tensor for source in node.sources] if node.kernel else [node.name]:
                for piece in self.pieces[name]:
                    self.last_use[piece.tensor] = max(self.last_use.get(piece.tensor, 0), index)
                    if piece.tensor != name:
                        self.gathered_at.setdefault(piece.tensor, index)

    def blocks(self, tensor: str) -> range:
        return range(blocks_of(self.shapes[tensor].channels))

    def _pieces(self, op: Op) -> list[Piece]:
        pieces = self.pieces[op.sources[0]]
        if isinstance(op, Concat):
            start, pieces = 0, []
            for name in op.sources:
                pieces += self._moved(self.pieces[name], _whole_blocks(start), self.blocks(op.name))
                start += self.shapes[name].channels
            return pieces
        if isinstance(op, Slice):
            return self._moved(pieces, -_whole_blocks(op.start), self.blocks(op.name))
        if isinstance(op, Upsample):
            source = self.shapes[op.sources[0]]
            down, across = op.shape.height // source.height, op.shape.width // source.width
            return [piece._replace(down=piece.down * down, across=piece.across * across) for piece in pieces]
        return [Piece(op.name, self.blocks(op.name))]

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
        choices = [False]
        if isinstance(op, Conv | Depthwise) and op.window.suits_winograd:
            choices = {"auto": [False, True], "gemm": [False], "winograd": [True]}[engines]
        sources = [self.shapes[name] for name in op.sources]
        kernels: list[Kernel] = [
            ArrayKernel(op, sources, self.architecture, winograd)
            if isinstance(op, Conv)
            else VectorKernel(op, sources, self.architecture, winograd)
            for winograd in choices
        ]
        kernel = min(kernels, key=self._cycles_alone) if len(kernels) > 1 else kernels[0]
        may_lend = not kernel.winograd or engines == "auto"
        if isinstance(op, Depthwise) and op.weights[0].size > 1 and may_lend:
            kernel.helper = ArrayKernel(op, sources, self.architecture, winograd=False)
        return kernel

    def _cycles_alone(self, kernel: Kernel) -> float:
        _, height, width = kernel.op.shape
        totals = Division(kernel, kernel.blocks, height, width).totals(height, width)
        return max(totals.array, totals.vector, ddr_cost(totals.weight_words) / self.ddr_bytes_per_cycle)


def _whole_blocks(channels: int) -> int:
    assert channels % BLOCK == 0, "the frontend aligns views to blocks"
    return channels // BLOCK

"""Places a group's buffers and unrolls its stages into tasks, in an order that is right if run one by one."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from accelc.compiler.schedule.bands import bands
from accelc.compiler.schedule.buffers import Box, Buffer, chunked, overlap, shifted
from accelc.compiler.schedule.chunks import Chunk
from accelc.compiler.schedule.ddr import TRANSFER_WORDS, MemoryWalk, box_walk
from accelc.compiler.schedule.groups import Group, Stage
from accelc.compiler.schedule.kernels import Kernel, granule
from accelc.compiler.schedule.network import Network
from accelc.compiler.schedule.vector_kernels import Band
from accelc.golden.graph import Transpose
from accelc.hw.registers import Unit


class Load(NamedTuple):
    """Fills `target`, whose rows and columns may have steps, from a tensor in DDR."""

    layer: str
    tensor: str
    walk: MemoryWalk
    buffer: Buffer
    target: Box
    transpose: bool = False


class Store(NamedTuple):
    layer: str
    buffer: Buffer
    tile: Box


class LoadParameters(NamedTuple):
    layer: str
    chunks: tuple[Chunk, ...]
    address: int
    words: int


class Compute(NamedTuple):
    layer: str
    kernel: Kernel
    tile: Box
    sources: tuple[Buffer, ...]
    destination: Buffer
    parameters: int
    band: Band | None = None


Task = Load | Store | LoadParameters | Compute


def place(sizes: list[int], start: int, capacity: int) -> tuple[list[int], int]:
    """Addresses for buffers in the order of their first use, and the address after the last.

    Going on around the scratchpad from where the last group ended takes free memory first, and then what that
    group frees first, so that one group starts while the other ends.
    """
    upper, room = [], capacity - start
    for size in sizes:
        upper.append(size <= room)
        room -= size * upper[-1]
    ends = [0, max(start, sum(size for size, above in zip(sizes, upper, strict=True) if not above))]
    addresses = []
    for size, above in zip(sizes, upper, strict=True):
        addresses.append(ends[above])
        ends[above] += size
    return addresses, ends[all(upper)]


def loads(network: Network, layer: str, name: str, buffer: Buffer, box: Box) -> Iterator[Load]:
    """An upsampled piece is loaded once for each place that a pixel is repeated at."""
    for piece in network.pieces[name]:
        blocks = overlap(box.blocks, piece.blocks)
        if not blocks:
            continue
        for rows in (box.rows[phase :: piece.down] for phase in range(min(piece.down, len(box.rows)))):
            for phase in range(min(piece.across, len(box.columns))):
                columns = box.columns[phase :: piece.across]
                source = Box(
                    shifted(range(len(rows)), rows.start // piece.down),
                    shifted(blocks, piece.offset),
                    shifted(range(len(columns)), columns.start // piece.across),
                )
                walk = box_walk(network.shapes[piece.tensor], source)
                yield Load(layer, piece.tensor, walk, buffer, Box(rows, blocks, columns))


class Unrolling:
    def __init__(self, network: Network, group: Group, start: int) -> None:
        self.network, self.group = network, group
        self.by_name = {stage.node.name: stage for stage in group.stages}
        self.first_reader = {
            source.tensor: stage.node.name
            for stage in reversed(group.stages)
            for source in stage.node.sources
        }
        stages = sorted(group.stages, key=lambda stage: -stage.lead)
        sizes = [stage.parameter_slots * stage.parameter_words for stage in stages]
        sizes += [stage.ring_rows * stage.row_step for stage in stages]
        addresses, self.end_address = place(sizes, start, network.architecture.scratchpad_words)
        self.parameter_base = dict(zip(stages, addresses, strict=False))
        self.base = dict(zip(stages, addresses[len(stages) :], strict=True))
        self.buffers: dict[tuple[Stage, int], Buffer] = {}

    def tasks(self) -> Iterator[Task]:
        stages, steps = self.group.stages, self.group.steps
        slice_steps = self.group.tiling.stripes * self.group.tiling.strips
        for tick in range(-max(stage.lead for stage in stages) - 1, steps):
            for stage in stages:
                coming = tick + stage.lead + 1
                if stage.parameter_words and 0 <= coming < steps and coming % slice_steps == 0:
                    yield self._parameters(stage, coming // slice_steps)
            for stage in stages:
                if 0 <= tick + stage.lead < steps:
                    yield from self._step(stage, *divmod(tick + stage.lead, self.group.tiling.stripes))

    def _buffer(self, stage: Stage, section: int) -> Buffer:
        if (stage, section) not in self.buffers:
            part, strip = divmod(section, self.group.tiling.strips)
            first_row = section * self.network.shapes[stage.node.name].height % stage.ring_rows
            self.buffers[stage, section] = Buffer(
                self.base[stage],
                stage.ring_rows,
                stage.blocks[part],
                stage.columns[strip],
                stage.block_step,
                stage.row_step,
                first_row,
            )
        return self.buffers[stage, section]

    def _parameter_address(self, stage: Stage, part: int) -> int:
        return self.parameter_base[stage] + part % stage.parameter_slots * stage.parameter_words

    def _parameters(self, stage: Stage, part: int) -> LoadParameters:
        division = stage.divisions[part]
        chunks = tuple(chunk for chunk in division.chunks if chunk.kernel.unit == Unit.VECTOR)
        return LoadParameters(
            stage.node.name, chunks, self._parameter_address(stage, part), division.parameter_words
        )

    def _step(self, stage: Stage, section: int, stripe: int) -> Iterator[Task]:
        rows = range(stage.row_ends[stripe - 1] if stripe else 0, stage.row_ends[stripe])
        if not rows or stage.banded or (stage.kept and section):
            return
        buffer, strip = self._buffer(stage, section), section % self.group.tiling.strips
        tiles = (
            self._computed(stage, section, rows) if stage.node.kernel else self._loaded(stage, buffer, rows)
        )
        for tile, tasks in tiles:
            yield from tasks
            if stage.stored_columns and (columns := overlap(tile.columns, stage.stored_columns[strip])):
                yield Store(stage.node.name, buffer, tile._replace(columns=columns))

    def _loaded(self, stage: Stage, buffer: Buffer, rows: range) -> Iterator[tuple[Box, Iterable[Task]]]:
        width, unit = len(buffer.columns), granule(self.network.architecture)
        for blocks in chunked(buffer.blocks, unit * -(-TRANSFER_WORDS // (unit * len(rows) * width))):
            for part in chunked(rows, -(-TRANSFER_WORDS // (len(blocks) * width))):
                tile = Box(part, blocks, buffer.columns)
                yield tile, self._loads(stage, buffer, tile)

    def _loads(self, stage: Stage, buffer: Buffer, tile: Box) -> Iterator[Load]:
        name, _, _, move = stage.node
        if move is None:
            return loads(self.network, self.first_reader.get(name, name), name, buffer, tile)
        return (
            Load(name, tensor, walk, buffer, target, isinstance(move, Transpose))
            for tensor, walk, target in self.network.move_reads(move, tile)
        )

    def _computed(self, stage: Stage, section: int, rows: range) -> Iterator[tuple[Box, Iterable[Task]]]:
        buffer, part = self._buffer(stage, section), section // self.group.tiling.strips
        sources = tuple(self._source(section, *source) for source in stage.node.sources)
        for kernel, blocks, offset in stage.divisions[part].chunks:
            for down, across in kernel.areas(rows, buffer.columns):
                tile, parameters = Box(down, blocks, across), self._parameter_address(stage, part) + offset
                compute = Compute(stage.node.name, kernel, tile, sources, buffer, parameters)
                yield tile, self._in_bands(stage, compute) if self.group.tiling.band_rows else [compute]

    def _in_bands(self, stage: Stage, warp: Compute) -> Iterator[Task]:
        (tensor, offset), (source, *theta) = stage.node.sources[0], warp.sources
        for band in bands(warp.kernel, warp.tile.rows, source.rows):
            first_row = -band.rows.start % source.rows
            filled = replace(source, blocks=shifted(source.blocks, offset), first_row=first_row)
            box = Box(band.rows, shifted(warp.tile.blocks, offset), source.columns)
            yield from loads(self.network, warp.layer, tensor, filled, box)
            yield warp._replace(sources=(replace(source, first_row=0), *theta), band=band)

    def _source(self, section: int, tensor: str, offset: int) -> Buffer:
        buffer = self._buffer(self.by_name[tensor], section)
        return replace(buffer, blocks=shifted(buffer.blocks, -offset)) if offset else buffer

"""Places a group's buffers and unrolls its stages into tasks, in an order that is right if run one by one."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from accelc.compiler.schedule.bands import bands
from accelc.compiler.schedule.buffers import Box, Buffer, chunked, flat, overlap, shifted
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
    place: tuple[Buffer, Box]


class Compute(NamedTuple):
    layer: str
    kernel: Kernel
    tile: Box
    sources: tuple[Buffer, ...]
    destination: Buffer
    parameters: tuple[Buffer, Box]
    """Of the whole slice."""
    parameter_offset: int
    band: Band | None = None
    bands: int = 1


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
    def __init__(self, network: Network, group: Group, start: int, steps: int) -> None:
        """Only the first `steps` steps are unrolled."""
        self.steps = steps
        self.network, self.group = network, group
        self.by_name = {stage.extent.node.name: stage for stage in group.stages}
        self.first_reader = {
            source.tensor: stage.extent.node.name
            for stage in reversed(group.stages)
            for source in stage.extent.node.sources
        }
        stages = sorted(group.stages, key=lambda stage: -stage.lead)
        sizes = [stage.extent.parameter_slots * stage.extent.parameter_words for stage in stages]
        sizes += [stage.ring_rows * stage.extent.row_step for stage in stages]
        addresses, self.end_address = place(sizes, start, network.architecture.scratchpad_words)
        self.parameter_base = dict(zip(stages, addresses, strict=False))
        self.base = dict(zip(stages, addresses[len(stages) :], strict=True))
        self.buffers: dict[tuple[Stage, int], Buffer] = {}
        self.parameter_places: dict[tuple[Stage, int], tuple[Buffer, Box]] = {}
        self.ticks = range(-group.lead - 1, steps)

    def tasks(self, tick: int) -> Iterator[Task]:
        """In a tick, each stage does the step that its lead is ahead of it."""
        stages, steps, (stripes, _, strips, *_) = self.group.stages, self.steps, self.group.tiling
        for stage in stages:
            coming = tick + stage.lead + 1
            if stage.extent.parameter_words and 0 <= coming < steps and coming % (stripes * strips) == 0:
                yield self._parameters(stage, coming // (stripes * strips))
        for stage in stages:
            if 0 <= tick + stage.lead < steps:
                yield from self._step(stage, *divmod(tick + stage.lead, stripes))

    def _buffer(self, stage: Stage, section: int) -> Buffer:
        if (stage, section) not in self.buffers:
            part, strip = divmod(section, self.group.tiling.strips)
            first_row = section * self.network.shapes[stage.extent.node.name].height % stage.ring_rows
            self.buffers[stage, section] = Buffer(
                self.base[stage],
                stage.ring_rows,
                stage.extent.blocks[part],
                stage.extent.columns[strip],
                stage.extent.block_step,
                stage.extent.row_step,
                first_row,
            )
        return self.buffers[stage, section]

    def _parameter_place(self, stage: Stage, part: int) -> tuple[Buffer, Box]:
        if (stage, part) not in self.parameter_places:
            extent = stage.extent
            address = self.parameter_base[stage] + part % extent.parameter_slots * extent.parameter_words
            self.parameter_places[stage, part] = flat(address, extent.divisions[part].parameter_words)
        return self.parameter_places[stage, part]

    def _parameters(self, stage: Stage, part: int) -> LoadParameters:
        chunks = (chunk for chunk in stage.extent.divisions[part].chunks if chunk.kernel.unit == Unit.VECTOR)
        return LoadParameters(stage.extent.node.name, tuple(chunks), self._parameter_place(stage, part))

    def _step(self, stage: Stage, section: int, stripe: int) -> Iterator[Task]:
        extent = stage.extent
        rows = range(extent.row_ends[stripe - 1] if stripe else 0, extent.row_ends[stripe])
        if not rows or extent.banded or (extent.kept and section):
            return
        buffer, strip = self._buffer(stage, section), section % self.group.tiling.strips
        stored = extent.stored_columns and extent.stored_columns[strip]
        tiles = (
            self._computed(stage, section, rows) if extent.node.kernel else self._loaded(stage, buffer, rows)
        )
        for tile, tasks in tiles:
            yield from tasks
            if stored and (columns := overlap(tile.columns, stored)):
                yield Store(extent.node.name, buffer, Box(tile.rows, tile.blocks, columns))

    def _loaded(self, stage: Stage, buffer: Buffer, rows: range) -> Iterator[tuple[Box, Iterable[Task]]]:
        width, unit = len(buffer.columns), granule(self.network.architecture)
        for blocks in chunked(buffer.blocks, unit * -(-TRANSFER_WORDS // (unit * len(rows) * width))):
            for part in chunked(rows, -(-TRANSFER_WORDS // (len(blocks) * width))):
                tile = Box(part, blocks, buffer.columns)
                yield tile, self._loads(stage, buffer, tile)

    def _loads(self, stage: Stage, buffer: Buffer, tile: Box) -> Iterator[Load]:
        name, _, _, move = stage.extent.node
        if move is None:
            return loads(self.network, self.first_reader.get(name, name), name, buffer, tile)
        return (
            Load(name, tensor, walk, buffer, target, isinstance(move, Transpose))
            for tensor, walk, target in self.network.move_reads(move, tile)
        )

    def _computed(self, stage: Stage, section: int, rows: range) -> Iterator[tuple[Box, Iterable[Task]]]:
        buffer, part = self._buffer(stage, section), section // self.group.tiling.strips
        name, _, sources, _ = stage.extent.node
        buffers = tuple([self._source(section, *source) for source in sources])
        parameters, banded = self._parameter_place(stage, part), self.group.tiling.band_rows
        for kernel, blocks, offset in stage.extent.divisions[part].chunks:
            for down, across in kernel.areas(rows, buffer.columns):
                tile = Box(down, blocks, across)
                compute = Compute(name, kernel, tile, buffers, buffer, parameters, offset)
                yield tile, self._in_bands(stage, compute) if banded else (compute,)

    def _in_bands(self, stage: Stage, warp: Compute) -> Iterator[Task]:
        (tensor, offset), (source, *theta) = stage.extent.node.sources[0], warp.sources
        for band in (every := bands(warp.kernel, warp.tile.rows, source.rows)):
            first_row = -band.rows.start % source.rows
            filled = replace(source, blocks=shifted(source.blocks, offset), first_row=first_row)
            box = Box(band.rows, shifted(warp.tile.blocks, offset), source.columns)
            yield from loads(self.network, warp.layer, tensor, filled, box)
            yield warp._replace(sources=(replace(source, first_row=0), *theta), band=band, bands=len(every))

    def _source(self, section: int, tensor: str, offset: int) -> Buffer:
        buffer = self._buffer(self.by_name[tensor], section)
        return replace(buffer, blocks=shifted(buffer.blocks, -offset)) if offset else buffer

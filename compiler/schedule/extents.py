"""What one stage of a group makes in each step, and what that costs, given what its readers need.

None of this depends on leads or on the scratchpad's size, and most of it recurs from one candidate group to
the next, so each is worked out once.
"""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise, product
from operator import sub
from typing import NamedTuple

from accelc.compiler.schedule.bands import bands
from accelc.compiler.schedule.buffers import Box, divided, hull, shifted
from accelc.compiler.schedule.chunks import Division
from accelc.compiler.schedule.ddr import TRANSFER_WORDS, ddr_cost
from accelc.compiler.schedule.kernels import Kernel, reach
from accelc.compiler.schedule.network import Network, Node
from accelc.compiler.schedule.vector_kernels import Band
from accelc.golden.graph import Conv, Transpose, Warp
from accelc.golden.widths import BLOCK


class Usage(NamedTuple):
    """Cycles of each engine, words of each transfer unit, bytes of DDR time, instructions, and words held."""

    array: float = 0
    vector: float = 0
    load: float = 0
    store: float = 0
    weights: float = 0
    ddr: float = 0
    instructions: int = 0
    words: int = 0


class Steps(NamedTuple):
    """How a group is cut, apart from its overlap."""

    stripes: int
    slices: int
    strips: int
    lent: float
    band_rows: int


class Demand(NamedTuple):
    """What a consumer needs: rows for each stripe, blocks for each slice, columns for each strip."""

    first_rows: tuple[int, ...]
    row_ends: tuple[int, ...]
    blocks: tuple[range, ...]
    columns: tuple[range, ...]
    whole_planes: bool
    band_rows: int
    """Rows that a banded warp loads in all."""


@dataclass(eq=False, slots=True)
class Extent:
    """Computes a tensor, or, without a kernel, loads it.

    `row_ends` is for each stripe, `blocks` and `divisions` for each slice, and `columns` for each strip.
    """

    node: Node
    row_ends: tuple[int, ...]
    blocks: tuple[range, ...]
    columns: tuple[range, ...]
    stored_columns: list[range] | None
    """Strips overlap where a consumer needs a margin; each column is stored once."""
    divisions: list[Division] = field(default_factory=list)
    uses_array: bool = False
    kept: bool = False
    """Every slice and strip needs the same box, so it is loaded once."""
    whole_planes: bool = False
    banded: bool = False
    """A warp's source, loaded band by band as part of the warp's own step."""
    repeats_blocks: bool = False
    tallest_stripe: int = 0
    block_step: int = 0
    row_step: int = 0
    parameter_words: int = 0
    """For one slice."""
    usage: Usage = Usage()
    """Its words are those of the parameters."""
    demands: tuple[Demand, ...] = ()
    """On each of the node's sources."""
    _live: dict[tuple[int, int], int] = field(default_factory=dict)

    @property
    def engines(self) -> list[str]:
        return list({chunk.kernel.engine: None for division in self.divisions for chunk in division.chunks})

    @property
    def engine(self) -> str:
        move = self.node.move
        return " + ".join(self.engines) or (type(move).__name__.lower() if move else "copy")

    @property
    def parameter_slots(self) -> int:
        return min(2, len(self.blocks))

    def live_rows(self, reader: Demand | None, behind: int, height: int) -> int:
        """The most rows from the oldest needed to the newest made, counting on across slices and strips.

        The reader is so many steps behind. None stands for the stores.
        """
        key = id(reader), behind
        if key not in self._live:
            first_rows = oldest = list(reader.first_rows) if reader else [0, *self.row_ends[:-1]]
            stripes, sections = len(first_rows), len(self.blocks) * len(self.columns)
            for earlier in range(1, -(-behind // stripes) + 1):
                if earlier < sections:
                    oldest = [row - earlier * height for row in first_rows] + oldest
                else:
                    oldest = [(1 - sections) * height] * stripes + oldest
            self._live[key] = max(map(sub, self.row_ends, oldest[len(oldest) - stripes - behind :]))
        return self._live[key]


class Extents:
    """For networks of one graph that have the same kernels to choose from."""

    def __init__(self) -> None:
        self._by_readers: dict[tuple[object, ...], Extent] = {}
        self._by_box: dict[tuple[object, ...], Extent] = {}
        self._division = cache(Division)

    def extent(
        self, network: Network, node: Node, steps: Steps, demands: list[Demand], stored: tuple[range, ...]
    ) -> Extent:
        """`stored` has the blocks of each slice that go to DDR."""
        key = (node, steps, stored and stored[0], *map(id, demands))
        if (extent := self._by_readers.get(key)) is None:
            box = _box(network, node, steps, demands, stored)
            planes, band_rows = any(d.whole_planes for d in demands), sum(d.band_rows for d in demands)
            alike = (node, steps, bool(stored), planes, band_rows, *box[:3])
            if (extent := self._by_box.get(alike)) is None:
                extent = Extent(node, *box, whole_planes=planes, banded=bool(band_rows))
                self._by_box[alike] = self._completed(network, extent, steps, band_rows)
            self._by_readers[key] = extent
        return extent

    def _completed(self, network: Network, extent: Extent, steps: Steps, band_rows: int) -> Extent:
        kernel, height = extent.node.kernel, network.shapes[extent.node.name].height
        heights = Counter(filter(None, map(sub, extent.row_ends, (0, *extent.row_ends))))
        blocks, columns = max(map(len, extent.blocks)), max(map(len, extent.columns))
        extent.tallest_stripe = max(heights)
        # Words that are read in one cycle lie a block or a row apart, and must be in different banks.
        banks = network.architecture.scratchpad_banks
        extent.block_step = columns + (columns % banks == 0)
        extent.row_step = blocks * extent.block_step + (blocks * extent.block_step % banks == 0)
        if kernel:
            shape = extent.tallest_stripe, columns, steps.lent * bool(kernel.helper)
            extent.divisions = [self._division(kernel, part, *shape) for part in extent.blocks]
            extent.uses_array = extent.divisions[0].uses_array
            extent.parameter_words = max(division.parameter_words for division in extent.divisions)
            extent.repeats_blocks = sum(map(len, extent.blocks)) > len(kernel.blocks)
            warp_bands = _bands(kernel, extent, steps)
            extent.demands = tuple(
                _demand(extent, kernel, index, warp_bands) for index in range(len(extent.node.sources))
            )
            extent.usage = _computing(extent, heights, len(warp_bands))
        else:
            alike = len({*extent.blocks}) == len({*extent.columns}) == 1 and not extent.stored_columns
            extent.kept = alike and steps.slices * steps.strips > 1 and extent.row_ends[0] == height
            extent.usage = _loading(network, extent, heights, band_rows)
        if extent.stored_columns:
            stored = height * sum(map(len, extent.blocks)) * network.shapes[extent.node.name].width
            extent.usage = extent.usage._replace(
                store=stored,
                ddr=extent.usage.ddr + ddr_cost(stored, _runs(extent, height)),
                instructions=2 * extent.usage.instructions,
            )
        return extent


def _box(
    network: Network, node: Node, steps: Steps, demands: list[Demand], stored: tuple[range, ...]
) -> tuple[tuple[int, ...], tuple[range, ...], tuple[range, ...], list[range] | None]:
    _, height, width = network.shapes[node.name]
    # Each stripe makes at least its share, so that what is needed only at the end is not made at once.
    row_ends = [end // steps.stripes for end in range(height, height * steps.stripes + 1, height)]
    for demand in demands:
        row_ends = list(map(max, row_ends, demand.row_ends))
    wanted_blocks, wanted_columns = [each.blocks for each in demands], [each.columns for each in demands]
    stored_columns = divided(range(width), steps.strips, 2) if stored else None
    if stored_columns:
        wanted_blocks.append(stored)
        wanted_columns.append(tuple(stored_columns))
    columns = _hulls(wanted_columns)
    if node.kernel and node.kernel.winograd:
        # Dense Winograd's tiles start at even positions. Depthwise ones start anywhere.
        dense = isinstance(node.kernel.op, Conv)
        phase = 0 if dense else row_ends[0] % 2
        row_ends = [end and min(end + (end + phase) % 2, height) for end in row_ends]
        columns = tuple(_aligned(span, 2, width) for span in columns) if dense else columns
    elif isinstance(node.move, Transpose):
        columns = tuple(_aligned(span, BLOCK, width + BLOCK) for span in columns)
    return tuple(row_ends), _hulls(wanted_blocks), columns, stored_columns


def _hulls(wishes: list[tuple[range, ...]]) -> tuple[range, ...]:
    return wishes[0] if len(wishes) == 1 else tuple(map(hull, zip(*wishes, strict=True)))


def _aligned(span: range, unit: int, limit: int) -> range:
    return range(span.start - span.start % unit, min(span.stop + -span.stop % unit, limit))


def _bands(warp: Kernel, extent: Extent, steps: Steps) -> list[Band]:
    if not steps.band_rows:
        return []
    stripes = [range(start, end) for start, end in pairwise([0, *extent.row_ends]) if end > start]
    return [band for rows in stripes for band in bands(warp, rows, steps.band_rows)]


def _demand(extent: Extent, kernel: Kernel, index: int, warp_bands: list[Band]) -> Demand:
    across, width = kernel.windows[index].columns, kernel.source_shapes[index].width
    first_rows, row_ends = kernel.row_reach(index)
    offset, planes = extent.node.sources[index].offset, isinstance(kernel.op, Warp) and index == 0
    return Demand(
        tuple(map(first_rows.__getitem__, (0, *extent.row_ends[:-1]))),
        tuple(map(row_ends.__getitem__, extent.row_ends)),
        tuple([shifted(kernel.source_blocks(index, blocks), offset) for blocks in extent.blocks]),
        tuple([reach(across, columns, width) for columns in extent.columns]),
        planes,
        planes and sum(len(band.rows) for band in warp_bands),
    )


def _runs(extent: Extent, height: int) -> int:
    strips = len(extent.columns)
    return height * (sum(map(len, extent.blocks)) * strips if strips > 1 else len(extent.blocks))


def _computing(extent: Extent, heights: Counter[int], band_count: int) -> Usage:
    array = vector = weight_words = instructions = 0
    for division, (rows, stripes), columns in product(extent.divisions, heights.items(), extent.columns):
        totals = division.totals(rows, len(columns))
        array += stripes * totals.array
        vector += stripes * totals.vector
        weight_words += stripes * totals.weight_words
        instructions += stripes * totals.instructions
    if band_count:
        assert extent.node.kernel
        each = -(-band_count // heights.total())
        tiles = product(extent.blocks, map(len, extent.columns))
        vector = band_count * sum(extent.node.kernel.work(max(heights), *tile, each).cycles for tile in tiles)
    loaded, words = (extent.parameter_words * count for count in (len(extent.blocks), extent.parameter_slots))
    return Usage(
        array, vector, loaded, 0, weight_words, ddr_cost(weight_words + loaded, 0), instructions, words
    )


def _loading(network: Network, extent: Extent, heights: Counter[int], band_rows: int) -> Usage:
    height, sections = network.shapes[extent.node.name].height, len(extent.blocks) * len(extent.columns)
    words = (band_rows or height) * sum(map(len, extent.blocks)) * sum(map(len, extent.columns))
    words //= sections if extent.kept and not band_rows else 1
    steps, runs = heights.total() * sections, _runs(extent, height)
    instructions = max(steps, words // TRANSFER_WORDS)
    if move := extent.node.move:
        tile = Box(range(extent.tallest_stripe), extent.blocks[0], extent.columns[0])
        reads = [read.walk.runs for read in network.move_reads(move, tile)]
        runs, instructions = steps * sum(reads), max(instructions, steps * len(reads))
    return Usage(load=words, ddr=ddr_cost(words, runs), instructions=instructions)

"""The groups and tilings that are worth a closer look, by a quick estimate of each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from typing import NamedTuple

from accelc.compiler.schedule.bands import banded_cuts
from accelc.compiler.schedule.extents import Extents
from accelc.compiler.schedule.fusion import GroupBuilder
from accelc.compiler.schedule.groups import Group, Overlap, Tiling
from accelc.compiler.schedule.kernels import granule
from accelc.compiler.schedule.network import Network, Node
from accelc.errors import InputError
from accelc.golden.graph import Warp
from accelc.hw.registers import Unit

LONGEST_GROUP = 16
STRIPE_HEIGHTS = (2, 4, 6, 8, 12, 16, 24)
NARROWEST_STRIP = 48
TILINGS_TRIED = 2
"""For each run of layers."""
LENT_SHARES = (0.4, 1, 2.5)
GROUP_START = 300
INSTRUCTION_COST = 6
EXPOSED = {Overlap.NONE: 0.35, Overlap.LOADS: 0.2, Overlap.ARRAY_INPUTS: 0.04, Overlap.ALL: 0.02}
"""The share of the other units' work that the busiest one is expected to wait for, in mid-group."""


class Candidate(NamedTuple):
    estimate: float
    group: Group


def quick_estimate(group: Group, network: Network) -> float:
    usage, per_word = group.usage, network.port_cycles
    load, store = usage.load * per_word[Unit.LOAD], usage.store * per_word[Unit.STORE]
    weights = usage.weights * per_word[Unit.WEIGHTS] + load * (network.architecture.axi_ports == 1)
    engines, transfers, ddr = (
        (usage.array, usage.vector),
        load + store,
        usage.ddr / network.ddr_bytes_per_cycle,
    )
    peak = max(*engines, load, store, weights, ddr)
    level, ends = group.tiling.overlap, 0.3 / group.steps
    exposed = min(engines) * (EXPOSED[level] + ends) + min(transfers, peak) * (
        EXPOSED[level] * (not level) + ends
    )
    return peak + exposed + 0.03 * ddr + INSTRUCTION_COST * usage.instructions + GROUP_START


def _usual_tilings(network: Network, end: int) -> Iterator[Tiling]:
    node = network.nodes[end - 1]
    shapes = [network.shapes[recent.name] for recent in network.nodes[max(end - 3, 0) : end]]
    shape, blocks = network.shapes[node.name], len(network.blocks(node.name))
    height = shape.height if shape.height > 1 else max(recent.height for recent in shapes)
    stripes = {-(-height // rows) for rows in STRIPE_HEIGHTS} | {*range(1, min(height, 4) + 1)}
    strips = [count for count in (1, 2, 4, 8, 16) if count == 1 or shape.width >= count * NARROWEST_STRIP]
    for count, across in product(sorted(stripes), strips):
        levels = Overlap if count * across > 1 else [Overlap.NONE]
        yield from (Tiling(count, blocks, across, level) for level in levels)
    sizes = [factor * granule(network.architecture) for factor in (1, 2, 4)]
    if node.kernel and isinstance(node.kernel.op, Warp):
        sizes += [1, 2, 4]
    for size, count in product(sizes, sorted(stripes)):
        if size < blocks and (count <= 4 or size <= sizes[0]):
            yield Tiling(count, size, 1, Overlap.ALL)


def _small_tilings(network: Network, end: int) -> Iterator[Tiling]:
    """Down to single rows, single blocks and pairs of columns, for a layer that nothing else fits."""
    name = network.nodes[end - 1].name
    (_, height, width), blocks = network.shapes[name], len(network.blocks(name))
    strips = {min(1 << power, max(width // 2, 1)) for power in range(width.bit_length())}
    sizes = {min(size, blocks) for size in (1, 2, network.architecture.array_blocks, 12, blocks)}
    stripes = {-(-height // rows) for rows in (1, 2, 4, 8)}
    for choice in product(sorted(stripes), sorted(sizes), sorted(strips), (Overlap.NONE, Overlap.LOADS)):
        yield Tiling(*choice)


class GroupStore:
    """The groups of one graph on one shape of engines. Those built for one scratchpad serve any smaller."""

    def __init__(self) -> None:
        self.extents = Extents()
        self._built: dict[tuple[Node, ...], dict[Tiling, tuple[int, list[Group]]]] = defaultdict(dict)

    def groups(self, network: Network, end: int, tilings: Iterable[Tiling], longest: int) -> Iterator[Group]:
        """Of up to `longest` layers, with each tiling, that fit."""
        words = network.architecture.scratchpad_words
        built = self._built[tuple(network.nodes[max(end - longest, 0) : end])]
        for tiling in tilings:
            room, groups = built.get(tiling, (0, []))
            if room < words:
                builder, groups = GroupBuilder(network, end, tiling, self.extents), []
                while end - builder.start < longest and builder.extend():
                    groups += filter(None, [builder.group()])
                built[tiling] = words, groups
            yield from (group for group in groups if group.usage.words <= words)


class Candidates:
    """The best few tilings of each run of layers."""

    def __init__(self, network: Network, store: GroupStore) -> None:
        self.network, self.store = network, store
        self.found = [each for end in range(1, len(network.nodes) + 1) for each in self._ending_at(end)]

    def _groups(self, end: int, tilings: Iterable[Tiling], longest: int) -> Iterator[Candidate]:
        for group in self.store.groups(self.network, end, tilings, longest):
            yield Candidate(quick_estimate(group, self.network), group)

    def _ending_at(self, end: int) -> list[Candidate]:
        network, node = self.network, self.network.nodes[end - 1]
        found = list(self._groups(end, _usual_tilings(network, end), LONGEST_GROUP))
        if node.kernel and isinstance(node.kernel.op, Warp):
            cuts = banded_cuts(node.kernel, network.architecture.scratchpad_words)
            banded = (
                Tiling(stripes, blocks, 1, Overlap.NONE, band_rows=rows) for stripes, blocks, rows in cuts
            )
            found += self._groups(end, banded, 1)
        if not any(group.start == end - 1 for _, group in found):
            alone = list(self._groups(end, _small_tilings(network, end), 1))
            if not alone:
                raise InputError(
                    f"no tile of the layer {node.name!r} fits the scratchpad: use a smaller input or"
                    " kernel, or an architecture with a larger scratchpad_kib"
                )
            found += alone
        best = _best_for_each_start(found)
        lopsided = dict.fromkeys(group.tiling for _, group in best if _could_lend(group))
        lending = [tiling._replace(lent=lent) for tiling in lopsided for lent in LENT_SHARES]
        return best + _best_for_each_start(
            candidate
            for candidate in self._groups(end, lending, LONGEST_GROUP)
            if any(len(stage.extent.engines) > 1 for stage in candidate.group.stages)
        )


def _could_lend(group: Group) -> bool:
    kernels = (stage.extent.node.kernel for stage in group.stages)
    return group.usage.vector > 1.2 * group.usage.array and any(
        kernel and kernel.helper for kernel in kernels
    )


def _best_for_each_start(candidates: Iterable[Candidate]) -> list[Candidate]:
    by_start = defaultdict(list)
    for candidate in candidates:
        by_start[candidate.group.start].append(candidate)
    ranked = (sorted(same, key=lambda candidate: candidate.estimate) for same in by_start.values())
    return [candidate for same in ranked for candidate in same[:TILINGS_TRIED]]

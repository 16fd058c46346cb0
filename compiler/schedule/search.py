"""Chooses where groups begin and how each is tiled.

A quick estimate prices every candidate, and shortest paths over the cuts between layers rank them. The most
promising then run on the timeline, each after the best schedule of the layers before it.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import groupby, product
from operator import sub
from typing import NamedTuple

from accelc.compiler.schedule.bands import banded_cuts
from accelc.compiler.schedule.extents import Extents
from accelc.compiler.schedule.fusion import GroupBuilder
from accelc.compiler.schedule.groups import Group, Overlap, Tiling
from accelc.compiler.schedule.kernels import granule
from accelc.compiler.schedule.network import Network
from accelc.compiler.schedule.tasks import Unrolling
from accelc.compiler.schedule.timeline import Entry, Timeline
from accelc.errors import InputError
from accelc.golden.graph import Warp
from accelc.hw.registers import Unit

LONGEST_GROUP = 16
STRIPE_HEIGHTS = (2, 4, 6, 8, 12, 16, 24)
NARROWEST_STRIP = 48
TILINGS_TRIED = 2
"""For each run of layers."""
EFFORT = 12
"""Instructions that run on the timeline, as a multiple of those in one schedule."""
SAMPLED_TICKS = 4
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


class Candidates:
    """The best few tilings of each run of layers."""

    def __init__(self, network: Network, extents: Extents) -> None:
        self.network, self.extents = network, extents
        self.found = [each for end in range(1, len(network.nodes) + 1) for each in self._ending_at(end)]

    def _groups(self, end: int, tilings: Iterable[Tiling], longest: int) -> Iterator[Candidate]:
        for tiling in tilings:
            builder = GroupBuilder(self.network, end, tiling, self.extents)
            while end - builder.start < longest and builder.extend():
                if group := builder.group():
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


def _shortlist(candidates: list[Candidate], cuts: int) -> list[Candidate]:
    """The groups that cost the least more than the best path, each with a path that it lies on."""
    before: dict[int, tuple[float, Candidate | None]] = {0: (0, None)}
    after: dict[int, tuple[float, Candidate | None]] = {cuts: (0, None)}
    for best, order, near, far in ((before, 1, "start", "end"), (after, -1, "end", "start")):
        for candidate in sorted(candidates, key=lambda candidate: order * getattr(candidate.group, far)):
            cost, cut = (
                best[getattr(candidate.group, near)][0] + candidate.estimate,
                getattr(candidate.group, far),
            )
            if cut not in best or cost < best[cut][0]:
                best[cut] = cost, candidate

    def regret(candidate: Candidate) -> float:
        through = before[candidate.group.start][0] + candidate.estimate + after[candidate.group.end][0]
        return (through - before[cuts][0]) / (candidate.estimate + before[cuts][0] / cuts)

    chosen: dict[int, Candidate] = {}
    spent, budget = 0, 0
    for candidate in sorted(candidates, key=regret):
        pending: list[Candidate | None] = [candidate]
        while pending:
            if (step := pending.pop()) and id(step.group) not in chosen:
                chosen[id(step.group)] = step
                spent += step.group.usage.instructions
                pending += [before[step.group.start][1], after[step.group.end][1]]
        budget = budget or EFFORT * spent
        if spent > budget:
            break
    return sorted(chosen.values(), key=lambda candidate: candidate.group.end)


class Schedule(NamedTuple):
    groups: tuple[Group, ...]
    timeline: Timeline
    next_address: int
    skipped: float = 0
    """The time of the steps that did not run on the timeline."""

    @property
    def end(self) -> float:
        return self.timeline.end + self.skipped

    def followed_by(self, group: Group, deadline: float) -> "Schedule | None":
        """Runs a few steps, and takes the rest to keep their pace. None if it ends after `deadline`."""
        free, usage, lead = self.timeline.free, group.usage, group.lead
        if self.skipped + max(free[Unit.ARRAY] + usage.array, free[Unit.VECTOR] + usage.vector) > deadline:
            return None
        steps = lead + SAMPLED_TICKS + 1
        steps = steps if group.steps > steps + SAMPLED_TICKS // 2 else group.steps
        timeline = self.timeline.branch()
        unrolling, marks = Unrolling(timeline.network, group, self.next_address, steps), []
        for tick in unrolling.ticks:
            timeline.run(unrolling.tasks(tick))
            if (end := timeline.end) + self.skipped > deadline:
                return None
            if 0 <= tick <= SAMPLED_TICKS:
                marks.append((end, timeline.worked))
        skipped = self.skipped
        if steps < group.steps:
            time, worked = map(sub, marks[-1], marks[0])
            # Stripes differ by a row, so work is a better measure of what is left than steps are.
            left = usage.array + usage.vector - (timeline.worked - self.timeline.worked)
            skipped += time * (left / worked if worked else (group.steps - steps) / SAMPLED_TICKS)
        schedule = Schedule((*self.groups, group), timeline, unrolling.end_address, skipped)
        return schedule if schedule.end <= deadline else None


def search(
    network: Network, extents: Extents, table_of: Callable[[str], Hashable | None]
) -> tuple[Group, ...]:
    cuts = len(network.nodes)
    best = {0: Schedule((), Timeline(network, table_of), 0)}
    for end, ending in groupby(
        _shortlist(Candidates(network, extents).found, cuts), lambda each: each.group.end
    ):
        deadline = math.inf
        for _, group in sorted(ending, key=lambda each: best[each.group.start].end + each.estimate):
            if schedule := best[group.start].followed_by(group, deadline):
                best[end], deadline = schedule, schedule.end
        best = {cut: earlier for cut, earlier in best.items() if cut >= end - LONGEST_GROUP}
    return best[cuts].groups


def unroll(
    network: Network, groups: Iterable[Group], table_of: Callable[[str], Hashable | None]
) -> list[Entry]:
    """Every instruction of these groups, with its waits."""
    entries: list[Entry] = []
    timeline, address = Timeline(network, table_of, entries), 0
    for group in groups:
        unrolling = Unrolling(network, group, address, group.steps)
        for tick in unrolling.ticks:
            timeline.run(unrolling.tasks(tick))
        address = unrolling.end_address
    return entries

"""Chooses where groups begin and how each is tiled.

A quick estimate prices every candidate, and shortest paths over the cuts between layers rank them. The most
promising then run on the timeline, each after the best schedule of the layers before it.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import product
from typing import NamedTuple

from accelc.compiler.schedule.bands import banded_tilings
from accelc.compiler.schedule.fusion import GroupBuilder
from accelc.compiler.schedule.groups import Group, Overlap, Tiling
from accelc.compiler.schedule.kernels import granule
from accelc.compiler.schedule.network import Network
from accelc.compiler.schedule.tasks import Unrolling
from accelc.compiler.schedule.timeline import Timeline
from accelc.errors import InputError
from accelc.golden.graph import Warp

LONGEST_GROUP = 16
STRIPE_HEIGHTS = (2, 4, 6, 8, 12, 16, 24)
NARROWEST_STRIP = 48
TILINGS_TRIED = 4
"""For each run of layers."""
EFFORT = 12
"""Instructions that run on the timeline, as a multiple of those in one schedule."""
LENT_SHARES = (0.4, 1, 2.5)
GROUP_START = 300
INSTRUCTION_COST = 6
EXPOSED = {Overlap.NONE: 0.35, Overlap.LOADS: 0.2, Overlap.ARRAY_INPUTS: 0.04, Overlap.ALL: 0.02}
"""The share of the other units' work that the busiest one is expected to wait for, in mid-group."""


class Candidate(NamedTuple):
    estimate: float
    group: Group


def quick_estimate(group: Group) -> float:
    usage = group.usage
    engines, transfers = (usage.array, usage.vector), usage.load + usage.store
    peak = max(*engines, usage.load, usage.store, usage.ddr)
    level, ends = group.tiling.overlap, 0.3 / group.steps
    exposed = min(engines) * (EXPOSED[level] + ends) + min(transfers, peak) * (
        EXPOSED[level] * (not level) + ends
    )
    return peak + exposed + 0.03 * usage.ddr + INSTRUCTION_COST * usage.instructions + GROUP_START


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


def _groups(network: Network, end: int, tilings: Iterable[Tiling], longest: int) -> Iterator[Group]:
    for tiling in tilings:
        builder = GroupBuilder(network, end, tiling)
        while end - builder.start < longest and builder.extend():
            if group := builder.group():
                yield group


def _candidates(network: Network, end: int) -> list[Candidate]:
    groups = list(_groups(network, end, _usual_tilings(network, end), LONGEST_GROUP))
    kernel = network.nodes[end - 1].kernel
    if kernel and isinstance(kernel.op, Warp):
        groups += _groups(network, end, banded_tilings(kernel), 1)
    if not any(group.start == end - 1 for group in groups):
        alone = list(_groups(network, end, _small_tilings(network, end), 1))
        if not alone:
            raise InputError(
                f"no tile of the layer {network.nodes[end - 1].name!r} fits the scratchpad: use a smaller"
                " input or kernel, or an architecture with a larger scratchpad_kib"
            )
        groups += alone
    best = _best_for_each_start(groups)
    lopsided = dict.fromkeys(group.tiling for _, group in best if _could_lend(group))
    lending = [tiling._replace(lent=lent) for tiling in lopsided for lent in LENT_SHARES]
    return best + _best_for_each_start(
        group
        for group in _groups(network, end, lending, LONGEST_GROUP)
        if any(len(stage.engines) > 1 for stage in group.stages)
    )


def _could_lend(group: Group) -> bool:
    has_helper = any(stage.node.kernel and stage.node.kernel.helper for stage in group.stages)
    return has_helper and group.usage.vector > 1.2 * group.usage.array


def _best_for_each_start(groups: Iterable[Group]) -> list[Candidate]:
    by_start = defaultdict(list)
    for group in groups:
        by_start[group.start].append(Candidate(quick_estimate(group), group))
    ranked = (
        sorted(candidates, key=lambda candidate: candidate.estimate) for candidates in by_start.values()
    )
    return [candidate for candidates in ranked for candidate in candidates[:TILINGS_TRIED]]


def _shortlist(candidates: list[Candidate], cuts: int) -> list[Group]:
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

    chosen: dict[int, Group] = {}
    spent, budget = 0, 0
    for candidate in sorted(candidates, key=regret):
        pending: list[Candidate | None] = [candidate]
        while pending:
            if (step := pending.pop()) and id(step.group) not in chosen:
                chosen[id(step.group)] = step.group
                spent += step.group.usage.instructions
                pending += [before[step.group.start][1], after[step.group.end][1]]
        budget = budget or EFFORT * spent
        if spent > budget:
            break
    return sorted(chosen.values(), key=lambda group: group.end)


class Schedule(NamedTuple):
    groups: tuple[Group, ...]
    timeline: Timeline
    next_address: int

    def followed_by(self, group: Group) -> "Schedule":
        timeline = self.timeline.branch()
        unrolling = Unrolling(timeline.network, group, self.next_address)
        timeline.run(unrolling.tasks())
        return Schedule((*self.groups, group), timeline, unrolling.end_address)


def search(network: Network, table_of: Callable[[str], Hashable | None]) -> Schedule:
    cuts = len(network.nodes)
    candidates = [candidate for end in range(1, cuts + 1) for candidate in _candidates(network, end)]
    best = {0: Schedule((), Timeline(network, table_of), 0)}
    for group in _shortlist(candidates, cuts):
        schedule = best[group.start].followed_by(group)
        schedule.timeline.entries.clear()
        if group.end not in best or schedule.timeline.end < best[group.end].timeline.end:
            best[group.end] = schedule
        best = {cut: earlier for cut, earlier in best.items() if cut >= group.end - LONGEST_GROUP}
    return best[cuts]

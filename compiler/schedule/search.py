"""Chooses where groups begin and how each is tiled.

Shortest paths over the cuts between layers rank the candidates. The most promising then run on the timeline,
each after the best schedule of the layers before it.
"""

import math
from collections.abc import Callable, Hashable, Iterable
from itertools import groupby
from operator import sub
from typing import NamedTuple

from accelc.compiler.schedule.candidates import LONGEST_GROUP, Candidate, Candidates, GroupStore
from accelc.compiler.schedule.groups import Group
from accelc.compiler.schedule.network import Network
from accelc.compiler.schedule.tasks import Unrolling
from accelc.compiler.schedule.timeline import Entry, Timeline
from accelc.hw.registers import Unit

EFFORT = 11
"""Instructions of the groups that are tried beside the likeliest schedule, as a multiple of its own."""
USUAL_INSTRUCTIONS = 60
"""For each layer. A schedule that has more gets no more effort, since its groups are long and regular."""
SAMPLED_TICKS = 4
"""Of a long group, with all its stages at work."""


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
        budget = budget or spent + EFFORT * min(spent, USUAL_INSTRUCTIONS * cuts)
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
    network: Network, store: GroupStore, table_of: Callable[[str], Hashable | None]
) -> tuple[Group, ...]:
    cuts = len(network.nodes)
    best = {0: Schedule((), Timeline(network, table_of), 0)}
    for end, ending in groupby(
        _shortlist(Candidates(network, store).found, cuts), lambda each: each.group.end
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

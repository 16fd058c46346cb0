"""Random architectures, and random plans: any groups and tilings, not only those that the search prefers."""

from collections.abc import Sequence
from typing import Any, get_args

import numpy as np
from numpy.random import Generator

from accelc.boards.board import Board
from accelc.compiler.schedule.fusion import GroupBuilder
from accelc.compiler.schedule.groups import Group, Overlap, Tiling
from accelc.compiler.schedule.network import Engines, Network
from accelc.compiler.schedule.plan import Plan, plan_schedule
from accelc.golden.graph import Graph, Warp
from accelc.hw.architecture import ALLOWED, NEEDS, Architecture
from accelc.regress.values import pick

FEW_VALUES = 8
ATTEMPTS = 30
EVERY_BLOCK = 4096


def _value(place: int, allowed: Sequence[int], number: int) -> int:
    """A parameter with few values takes each before it repeats one. Of many, small ones are the likelier."""
    if len(allowed) > FEW_VALUES:
        return allowed[int(len(allowed) ** np.random.default_rng([place, number]).random())]
    turn, index = divmod(number, len(allowed))
    return allowed[np.random.default_rng([place, turn]).permutation(len(allowed))[index]]


def numbered_architecture(number: int, default: Architecture) -> Architecture:
    """0 is the default, 1 the smallest and 2 the largest. The rest are random, and need not fit any chip."""
    if number == 0:
        return default
    values: dict[str, Any] = {
        name: allowed[1 - number] if number <= 2 else _value(place, allowed, number - 3)
        for place, (name, allowed) in enumerate(ALLOWED.items())
    }
    for switch, (name, needed) in NEEDS.items():
        values[switch] = values[switch] and values[name] == needed
    return Architecture(**values)


def _random_group(rng: Generator, network: Network, end: int, plain: bool) -> Group | None:
    kernel = network.nodes[end - 1].kernel
    banded = not plain and kernel and isinstance(kernel.op, Warp) and rng.random() < 0.5
    for _ in range(ATTEMPTS):
        tiling = Tiling(
            stripes=pick(rng, (1, 2, 3, 5, 30)),
            slice_blocks=pick(rng, (1, 2, 3, 6, *[EVERY_BLOCK] * 3)),
            strips=1 if plain else pick(rng, (1, 1, 2, 3)),
            overlap=pick(rng, list(Overlap)),
            lent=pick(rng, (0, 1, 10)),
            band_rows=int(rng.integers(2, 6)) if banded else 0,
        )
        builder, group = GroupBuilder(network, end, tiling), None
        for _ in range(1 if banded or plain else rng.integers(1, 9)):
            if not builder.extend():
                break
            group = builder.group() or group
        if group:
            return group
    return None


def random_plan(rng: Generator, graph: Graph, board: Board) -> Plan:
    """Now and then it is the search's own, or has a group for each layer."""
    engines, kind = pick(rng, get_args(Engines)), pick(rng, ("searched", "plain", *["fused"] * 4))
    network = Network(graph, board.architecture, board, engines)
    groups: list[Group] = []
    while kind != "searched" and (end := groups[0].start if groups else len(network.nodes)):
        if not (group := _random_group(rng, network, end, plain=kind == "plain")):
            break
        groups.insert(0, group)
    if groups and groups[0].start == 0:
        return Plan(network, tuple(groups), 0)
    return plan_schedule(graph, board.architecture, board, engines)


def computes_once(plan: Plan) -> bool:
    """Whether the core computes each value of each layer exactly once, as golden does."""
    return all(
        group.end == group.start + 1 and group.tiling.strips == 1 and not group.tiling.band_rows
        for group in plan.groups
    )

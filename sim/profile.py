"""Where a frame's cycles went, from the trace of a simulated run."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from accelc.boards.board import Board
from accelc.compiler.listings import table
from accelc.compiler.program import Program
from accelc.hw.registers import Unit
from accelc.sim.trace import Counts, Trace

ENGINES = (Unit.ARRAY, Unit.VECTOR)
ARRAY_STALLS = {
    "array_lacks_weights": "weights",
    "array_lacks_operands": "operands",
    "array_lacks_drain": "drain",
}
RELEASERS = {
    Unit.LOAD: "load",
    Unit.DRAIN: "array",
    Unit.ARRAY: "array",
    Unit.VECTOR: "vector",
    Unit.STORE: "store",
}
RELEASE_CYCLES = 40
"""An instruction that starts this soon after another unit retires one is taken to have waited for it."""


@dataclass(frozen=True)
class LayerProfile:
    name: str
    engine: str
    group: int
    cycles: int
    """In which an engine held one of its instructions, summed over the engines. Engines overlap."""
    compute_bound: int
    memory_bound: int
    waits: dict[str, int]
    """Stalls within `cycles` (weights, operands, drain), and idle cycles of the engine before them."""


@dataclass(frozen=True)
class GroupProfile:
    """Fused layers. The groups' cycles add up to the frame's."""

    group: int
    first_layer: str
    layers: int
    cycles: int
    array_busy: int
    vector_busy: int
    memory_bound: int


@dataclass(frozen=True)
class Profile:
    layers: tuple[LayerProfile, ...]
    groups: tuple[GroupProfile, ...]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def describe(self) -> str:
        layers: list[list[str | float]] = [
            [
                row.name,
                row.engine,
                row.group,
                row.cycles,
                row.compute_bound,
                row.memory_bound,
                _causes(row.waits),
            ]
            for row in self.layers
        ]
        groups = [list(asdict(row).values()) for row in self.groups]
        return "\n\n".join(
            [
                table(
                    ["layer", "engine", "group", "cycles", "compute bound", "memory bound", "waited for"],
                    layers,
                ),
                table(
                    ["group", "first layer", "layers", "cycles", "array busy", "vector busy", "memory bound"],
                    groups,
                ),
            ]
        )


def _causes(waits: dict[str, int]) -> str:
    return ", ".join(f"{cause} {cycles:,}" for cause, cycles in Counter(waits).most_common(3))


def _spans(trace: Trace, unit: Unit) -> tuple[Counts, Counts]:
    """Instructions overlap in a unit's pipeline; each is counted from the end of the one before."""
    ends = trace.retire[unit].cycles
    return np.maximum(trace.issue[unit].cycles, np.r_[0, ends[:-1]][: len(ends)]), ends


def _engine_waits(trace: Trace, unit: Unit) -> dict[str, Counts]:
    """For each cause, the cycles of each instruction."""
    starts, ends = _spans(trace, unit)
    idle = starts - np.r_[0, ends[:-1]][: len(ends)]
    released = np.zeros((len(RELEASERS), len(starts)), np.int64)
    for row, other in zip(released, RELEASERS, strict=True):
        retired = np.r_[-RELEASE_CYCLES, trace.retire[other].cycles]
        row[:] = retired[np.searchsorted(retired, starts) - 1]
    causes = np.where(
        starts - released.max(0) < RELEASE_CYCLES,
        np.array(list(RELEASERS.values()))[released.argmax(0)],
        "fetch",
    )
    waits = {cause: idle * (causes == cause) for cause in {*RELEASERS.values(), "fetch"}}
    if unit == Unit.ARRAY:
        waits |= {
            cause: np.diff(trace.retire[unit].total(flag), prepend=0) for flag, cause in ARRAY_STALLS.items()
        }
    return waits


def profile_frame(program: Program, trace: Trace, board: Board, frame_cycles: int) -> Profile:
    count = len(program.layers)

    def by_layer(unit: Unit, values: Counts) -> Counts:
        owners = np.array(program.instruction_layers[unit], np.int64)
        return np.bincount(owners, values, count).astype(np.int64)

    cycles, last = np.zeros(count, np.int64), np.zeros(count, np.int64)
    waits: dict[str, Counts] = {}
    busy = {}
    for unit in ENGINES:
        starts, ends = _spans(trace, unit)
        cycles += by_layer(unit, ends - starts)
        busy[unit] = by_layer(unit, np.diff(trace.retire[unit].busy(unit), prepend=0))
        np.maximum.at(last, np.array(program.instruction_layers[unit], np.int64), ends)
        for cause, values in _engine_waits(trace, unit).items():
            waits[cause] = waits.get(cause, 0) + by_layer(unit, values)

    layers = tuple(
        LayerProfile(
            layer.name,
            layer.engine,
            layer.group,
            int(cycles[index]),
            layer.compute_bound,
            round(layer.ddr_bytes / board.ddr_bytes_per_cycle),
            {cause: int(values[index]) for cause, values in sorted(waits.items()) if values[index]},
        )
        for index, layer in enumerate(program.layers)
    )
    groups, start = [], 0
    for number in dict.fromkeys(layer.group for layer in layers):
        members = [index for index, layer in enumerate(layers) if layer.group == number]
        end = frame_cycles if members[-1] == count - 1 else max(start, int(last[members].max()))
        array, vector = (int(busy[unit][members].sum()) for unit in ENGINES)
        memory = sum(layers[index].memory_bound for index in members)
        groups.append(
            GroupProfile(number, layers[members[0]].name, len(members), end - start, array, vector, memory)
        )
        start = end
    return Profile(layers, tuple(groups))


def join_profiles(profiles: Iterable[Profile]) -> Profile:
    """Of programs that run in turn. Each one's groups are numbered on from those before."""
    layers: list[LayerProfile] = []
    groups: list[GroupProfile] = []
    for profile in profiles:
        first = max((row.group + 1 for row in groups), default=0)
        layers += [replace(row, group=first + row.group) for row in profile.layers]
        groups += [replace(row, group=first + row.group) for row in profile.groups]
    return Profile(tuple(layers), tuple(groups))


def _slices(
    program: Program, trace: Trace, unit: Unit, board: Board, origin: int
) -> Iterator[dict[str, Any]]:
    starts, ends = ((origin + cycles).tolist() for cycles in _spans(trace, unit))
    for number, (layer, start, end) in enumerate(
        zip(program.instruction_layers[unit], starts, ends, strict=True)
    ):
        # Whole nanoseconds, so that rounding cannot make neighbours overlap.
        first, last = (round(cycle / board.clock_mhz, 3) for cycle in (start, end))
        yield {
            "ph": "X",
            "name": program.layers[layer].name,
            "ts": first,
            "dur": round(last - first, 3),
            "args": {"instruction": number + 1, "cycles": end - start},
        }


def perfetto_timeline(runs: list[tuple[Program, Trace, int]], board: Board) -> str:
    """The Chrome trace event format: a track for each unit, and a slice for each instruction.

    Each run has its count of cycles, and the next starts where it ends.
    """
    events: list[dict[str, Any]] = []
    for unit in Unit:
        track, origin = {"pid": 1, "tid": unit + 1}, 0
        events.append({**track, "ph": "M", "name": "thread_name", "args": {"name": unit.name}})
        for program, trace, cycles in runs:
            events += [track | event for event in _slices(program, trace, unit, board, origin)]
            origin += cycles
    return json.dumps({"displayTimeUnit": "ns", "traceEvents": events})

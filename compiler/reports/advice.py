"""What would shorten a frame most, from replaying its schedule with one resource twice as fast."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import asdict, replace

from accelc.boards.sizing import fits, if_valid, toml_value
from accelc.compiler.explore.estimate import Estimate
from accelc.compiler.listings import printable
from accelc.compiler.schedule.array_timing import Work
from accelc.compiler.schedule.network import Network
from accelc.compiler.schedule.playback import play
from accelc.compiler.schedule.timeline import Entry
from accelc.hw.architecture import ALLOWED, AXI_PORTS
from accelc.hw.registers import Unit

WORTH_NAMING = 0.01
"""Of the frame."""
LAYERS_NAMED = 3

Change = Callable[[Network, list[Entry]], tuple[Network, list[Entry]]]


def _faster_array(network: Network, entries: list[Entry]) -> tuple[Network, list[Entry]]:
    def halved(work: Work) -> Work:
        cycles = {name: -(-getattr(work, name) // 2) for name in ("cycles", "drain_after", "read_cycles")}
        return work._replace(**cycles, after_drain=min(work.after_drain, work.after_drain // 2))

    return network, [entry._replace(work=halved(entry.work)) if entry.work else entry for entry in entries]


def _faster_vector(network: Network, entries: list[Entry]) -> tuple[Network, list[Entry]]:
    return network, [
        entry._replace(cycles=entry.cycles // 2) if entry.unit == Unit.VECTOR else entry for entry in entries
    ]


def _faster_ddr(network: Network, entries: list[Entry]) -> tuple[Network, list[Entry]]:
    network = copy(network)
    network.ddr_bytes_per_cycle *= 2
    return network, entries


def _all_ports(network: Network, entries: list[Entry]) -> tuple[Network, list[Entry]]:
    network = copy(network)
    network.architecture = replace(network.architecture, axi_ports=AXI_PORTS)
    return network, entries


CHANGES: dict[str, tuple[Change, tuple[str, ...], str]] = {
    "An array twice as fast": (
        _faster_array,
        ("array_inputs", "array_outputs"),
        "prune the model, or use a larger part",
    ),
    "A vector unit twice as fast": (
        _faster_vector,
        ("depthwise_lanes", "depthwise_winograd", "vector_lanes"),
        "use fewer or smaller depthwise layers, pools and gates",
    ),
    "DDR twice as fast": (
        _faster_ddr,
        ("scratchpad_kib",),
        "use a smaller input, or a board with faster DDR",
    ),
    "Using all four AXI ports": (_all_ports, ("axi_ports",), "use a larger part"),
}
"""Each with the parameters that lead that way, and what is left if none can grow."""


def _remedy(estimate: Estimate, parameters: tuple[str, ...], otherwise: str) -> str:
    values = asdict(estimate.board.architecture)
    for name in parameters:
        for value in sorted((value for value in ALLOWED[name] if value > values[name]), reverse=True):
            if (larger := if_valid(values | {name: value})) and fits(larger, estimate.board.chip):
                return f"{name} = {toml_value(value)} still fits"
    return f"this chip has no room for that, so {otherwise}"


def speed_advice(estimate: Estimate) -> Iterator[str]:
    """From the largest gain."""
    board, cycles, savings = estimate.board, estimate.cycles, {}
    for title, (change, _, _) in CHANGES.items():
        if change is not _all_ports or board.architecture.axi_ports < AXI_PORTS:
            runs = (change(each.plan.network, each.breakdown.entries) for each in estimate.programs)
            savings[title] = cycles - sum(play(*run).cycles for run in runs)
    for title, saved in sorted(savings.items(), key=lambda item: -item[1]):
        if saved >= WORTH_NAMING * cycles:
            yield (
                f"{title} would save {board.milliseconds(saved):.3g} ms ({saved / cycles:.0%}), estimated"
                f" on this schedule, and a new one may gain more; {_remedy(estimate, *CHANGES[title][1:])}."
            )
    slowest = sorted(estimate.layers, key=lambda layer: -layer.cycles)[:LAYERS_NAMED]
    named = (f"{printable(layer.name)} ({layer.cycles / cycles:.0%}, {layer.limit})" for layer in slowest)
    yield f"The slowest layers, each with its share of the frame and its limit: {', '.join(named)}."

"""Explains a netlist that Yosys's `sta` has annotated: its slowest paths and its largest fan-outs.

`sta` prints one path, by generated names. This follows the same arcs to every endpoint, by the RTL's names.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]
Pin = tuple[str, int]
BUFFERS = ("IBUF", "OBUF", "BUFG")


@dataclass(frozen=True)
class TimingPath:
    delay_ns: float
    start: str
    end: str
    steps: tuple[str, ...]
    """From the start on: arrival time, cell type and the net that it drives."""


@dataclass(frozen=True)
class FanOut:
    net: str
    loads: int


@dataclass
class _Arcs:
    """One cell type's delays, in picoseconds."""

    combinational: dict[Pin, list[tuple[Pin, int]]] = field(default_factory=lambda: defaultdict(list))
    setup: dict[Pin, int] = field(default_factory=dict)


class Netlist:
    def __init__(self, design: Json, top: str) -> None:
        module = design["modules"][top]
        self._ports: Json = module["ports"]
        self._cells: Json = module["cells"]
        self._variants: dict[str, list[Json]] = defaultdict(list)
        # A cell with parameters is timed by the module derived for them, which sorts first.
        for name in sorted(design["modules"]):
            base = name.split("\\")[1] if name.startswith("$paramod") else name
            self._variants[base].append(design["modules"][name])
        self._known_arcs: dict[tuple[Any, ...], _Arcs] = {}
        self._names, self._arrivals = _read_nets(module["netnames"])
        self._drivers = {net: (name, pin) for name in self._cells for pin, net in self._pins(name, "output")}
        for cell in self._cells.values():
            wiring = cell["connections"]
            if cell["type"] == "IBUF":
                self._names[wiring["O"][0]] = self._names[wiring["I"][0]]
            elif cell["type"] == "OBUF":
                self._names.setdefault(wiring["I"][0], self._names[wiring["O"][0]])

    def worst_paths(self, count: int) -> list[TimingPath]:
        """The slowest path into each of the `count` slowest registers, memories or ports."""
        paths: dict[str, TimingPath] = {}
        for delay, net, end in sorted(self._endpoints(), reverse=True):
            # The lanes and bits of one register differ only in their numbers.
            register = re.sub(r"\d+", "", end)
            if register not in paths:
                paths[register] = self._path(delay, net, end)
                if len(paths) == count:
                    break
        return list(paths.values())

    def worst_fan_outs(self, count: int) -> list[FanOut]:
        clocks = {net for net, (name, _) in self._drivers.items() if self._cells[name]["type"] == "BUFG"}
        loads = Counter(net for name in self._cells for _, net in self._pins(name, "input"))
        worst = [(net, number) for net, number in loads.most_common(count + len(clocks)) if net not in clocks]
        return [FanOut(self._net_name(net), number) for net, number in worst[:count]]

    def combinational_paths(self) -> list[tuple[str, str]]:
        """The (input, output) ports that no register separates."""
        inputs = {net: name for name, port in self._ports.items() for net in _nets(port, "input")}
        found = []
        for output, port in self._ports.items():
            pending = _nets(port, "output")
            cone = set(pending)
            while pending:
                for source, _ in self._sources(pending.pop()):
                    if source not in cone:
                        cone.add(source)
                        pending.append(source)
            found += [(name, output) for name in sorted({inputs[net] for net in cone & inputs.keys()})]
        return found

    def _endpoints(self) -> Iterator[tuple[int, int, str]]:
        for name in self._cells:
            setup = self._arcs(name).setup
            for pin, net in self._pins(name, "input") if setup else ():
                if pin in setup and net in self._arrivals:
                    yield self._arrivals[net] + setup[pin], net, f"{self._cell_name(name)}.{pin[0]}"
        for name, port in self._ports.items():
            for net in self._arrivals.keys() & _nets(port, "output"):
                yield self._arrivals[net], net, f"output {name}"

    def _path(self, delay: int, net: int, end: str) -> TimingPath:
        nets = [net]
        while sources := [arc for arc in self._sources(nets[-1]) if arc[0] in self._arrivals]:
            nets.append(max(sources, key=lambda arc: self._arrivals[arc[0]] + arc[1])[0])
        steps = []
        for step in reversed(nets):
            kind = self._cells[self._drivers[step][0]]["type"] if step in self._drivers else "input"
            if kind not in BUFFERS:
                steps.append(f"{self._arrivals[step] / 1000:.2f} {kind} {self._names.get(step, '')}".strip())
        return TimingPath(delay / 1000, self._net_name(nets[-1]), end, tuple(steps))

    def _sources(self, net: int) -> list[tuple[int, int]]:
        """The nets from which a combinational arc leads to this one, with its delay."""
        if net not in self._drivers:
            return []
        name, pin = self._drivers[net]
        inputs = dict(self._pins(name, "input"))
        arcs = self._arcs(name).combinational[pin]
        return [(inputs[source], delay) for source, delay in arcs if source in inputs]

    def _pins(self, name: str, direction: str) -> Iterator[tuple[Pin, int]]:
        cell = self._cells[name]
        for port, nets in cell["connections"].items():
            if cell["port_directions"][port] == direction:
                yield from (((port, index), net) for index, net in enumerate(nets) if isinstance(net, int))

    def _arcs(self, name: str) -> _Arcs:
        cell = self._cells[name]
        settings = _settings(cell["parameters"])
        key = (cell["type"], *settings.items())
        if key not in self._known_arcs:
            variants = self._variants[cell["type"]]
            matching = (
                variant
                for variant in variants
                if settings.items() <= _settings(variant.get("parameter_default_values", {})).items()
            )
            self._known_arcs[key] = _read_arcs(next(matching, variants[-1]))
        return self._known_arcs[key]

    def _net_name(self, net: int) -> str:
        """A net that synthesis made is named after the nearest named net that feeds it."""
        pending, seen = [net], {net}
        for source in pending:
            if _is_from_rtl(self._names.get(source, "$")):
                return self._names[source] if source == net else f"logic after {self._names[source]}"
            feeding = self._pins(self._drivers[source][0], "input") if source in self._drivers else ()
            fresh = [
                fed for (port, _), fed in feeding if fed not in seen and "CLK" not in port and port != "C"
            ]
            seen.update(fresh)
            pending += fresh
        return "an unnamed net"

    def _cell_name(self, name: str) -> str:
        outputs = (self._names[net] for _, net in self._pins(name, "output") if net in self._names)
        label = name.removeprefix("$flatten\\")
        return f"{label if '$' not in label else next(outputs, label)} {self._cells[name]['type']}"


def _is_from_rtl(name: str) -> bool:
    """Amaranth calls its intermediate values `$1`, `$2` and so on."""
    return not name.rpartition(".")[2].startswith("$")


def _nets(port: Json, direction: str) -> list[int]:
    return [net for net in port["bits"] if isinstance(net, int) and port["direction"] == direction]


def _settings(parameters: dict[str, str]) -> dict[str, str]:
    return {name: value.lstrip("0") for name, value in parameters.items() if not name.startswith("INIT")}


def _read_nets(wires: Json) -> tuple[dict[int, str], dict[int, int]]:
    """Each net's most telling name, and its arrival time in picoseconds."""
    names: dict[int, str] = {}
    arrivals: dict[int, int] = {}
    # Later names win: those that the RTL gave, and of those the deepest in the hierarchy.
    for name in sorted(wires, key=lambda name: (_is_from_rtl(name), name.count("."), -len(name))):
        wire = wires[name]
        nets = wire["bits"]
        if not wire["hide_name"]:
            names.update((net, f"{name}[{bit}]" if len(nets) > 1 else name) for bit, net in enumerate(nets))
        times = map(int, wire["attributes"].get("sta_arrival", "").split())
        arrivals.update((net, time) for net, time in zip(nets, times, strict=False) if time >= 0)
    return names, arrivals


def _read_arcs(module: Json) -> _Arcs:
    pins = {
        net: (name, bit) for name, port in module["ports"].items() for bit, net in enumerate(port["bits"])
    }
    arcs = _Arcs()
    for cell in module["cells"].values():
        wiring, parameters = cell["connections"], cell["parameters"]
        if cell["type"] == "$specify2" and wiring["EN"] != ["0"]:
            delay = max(_picoseconds(parameters["T_RISE_MAX"]), _picoseconds(parameters["T_FALL_MAX"]))
            for index, target in enumerate(wiring["DST"]):
                sources = wiring["SRC"] if int(parameters["FULL"], 2) else [wiring["SRC"][index]]
                arcs.combinational[pins[target]] += [(pins[source], delay) for source in sources]
        elif cell["type"] == "$specrule" and parameters["TYPE"] in ("$setup", "$setuphold"):
            for pin in (pins[source] for source in wiring["SRC"]):
                arcs.setup[pin] = max(arcs.setup.get(pin, 0), _picoseconds(parameters["T_LIMIT_MAX"]))
    return arcs


def _picoseconds(bits: str) -> int:
    """Undefined and negative delays count as none, as in `sta`."""
    return int(bits, 2) if bits.startswith("0") and "x" not in bits else 0

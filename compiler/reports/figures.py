"""The reports' plots."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, NullLocator

from accelc.compiler.listings import printable
from accelc.compiler.schedule.breakdown import LayerCost, Span
from accelc.hw.registers import Unit

BLUE, GREEN, ORANGE, RED, PINK, GREY = "#0072b2", "#009e73", "#e69f00", "#d55e00", "#cc79a7", "#9aa3ad"
LIMIT_COLOURS = {
    "array": BLUE,
    "drain": PINK,
    "vector": GREEN,
    "DDR": ORANGE,
    "AXI ports": RED,
    "latency": GREY,
}
UNIT_COLOURS = dict(zip(Unit, (ORANGE, ORANGE, BLUE, PINK, GREEN, ORANGE), strict=True))
WIDTH = 10
"""Inches. Margins are fixed, since fitting them to the text would double the time that a report takes."""
TIMELINE_BINS = 500
LONGEST_LABEL = 26


class Bar(NamedTuple):
    label: str
    length: float
    colour: str
    note: str


class Dot(NamedTuple):
    x: float
    y: float


def _axes(height: float, left: float = 0.8, columns: int = 1) -> tuple[Figure, list[Axes]]:
    figure = Figure((WIDTH, height))
    margins = {"left": left / WIDTH, "right": 0.98, "top": 1 - 0.3 / height, "bottom": 0.5 / height}
    return figure, list(figure.subplots(1, columns, squeeze=False, sharey=True, gridspec_kw=margins)[0])


def _plain_log(axes: Axes, *names: str) -> None:
    for name in names:
        axes.set(**{f"{name}scale": "log"})
        axis = getattr(axes, f"{name}axis")
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_locator(NullLocator())


def _short(name: str) -> str:
    name = printable(name)
    return name if len(name) <= LONGEST_LABEL else f"…{name[1 - LONGEST_LABEL :]}"


def _limit_legend(axes: Axes, layers: Sequence[LayerCost]) -> None:
    present = {layer.limit for layer in layers}
    handles = [
        Patch(color=colour, label=limit) for limit, colour in LIMIT_COLOURS.items() if limit in present
    ]
    axes.legend(handles=handles, loc="lower right", bbox_to_anchor=(1, 0.98), ncols=len(handles))


def bars(rows: Sequence[Bar], label: str, limit: float | None = None) -> Figure:
    figure, [axes] = _axes(0.9 + 0.26 * len(rows), left=2.1)
    drawn = axes.barh(range(len(rows)), [row.length for row in rows], color=[row.colour for row in rows])
    axes.bar_label(drawn, [row.note for row in rows], padding=4)
    axes.set_yticks(range(len(rows)), [_short(row.label) for row in rows])
    longest = max(limit or 0, *(row.length for row in rows))
    axes.set(xlabel=label, xlim=(0, 1.25 * longest), ylim=(len(rows) - 0.5, -0.5))
    if limit:
        axes.axvline(limit, color=RED, linewidth=1, linestyle=":", zorder=0)
    return figure


def time_by_layer(layers: Sequence[LayerCost], ms_per_cycle: float) -> Figure:
    figure, [axes] = _axes(2.9)
    times = np.array([layer.cycles for layer in layers]) * ms_per_cycle
    for limit, colour in LIMIT_COLOURS.items():
        own = [layer.limit == limit for layer in layers]
        if any(own):
            axes.stairs(times * own, np.arange(len(layers) + 1) + 0.5, fill=True, color=colour, linewidth=0)
    axes.set(xlabel="layer, in running order", ylabel="ms", xlim=(0.5, len(layers) + 0.5))
    axes.locator_params("x", integer=True, min_n_ticks=1)
    _limit_legend(axes, layers)
    return figure


def roofline(groups: Sequence[LayerCost], macs_per_cycle: int, bytes_per_cycle: float, mhz: float) -> Figure:
    """Each of `groups` sums one group's layers."""
    figure, [axes] = _axes(3.4)
    giga, groups = mhz / 1e3, [each for each in groups if each.macs and each.ddr_bytes and each.cycles]
    x = [2 * each.macs / each.ddr_bytes for each in groups]
    y = [2 * each.macs / each.cycles * giga for each in groups]
    ridge = 2 * macs_per_cycle / bytes_per_cycle
    ends = np.array([min([ridge / 10, *x]) / 1.5, ridge, max([ridge * 10, *x]) * 1.5])
    axes.plot(ends, np.minimum(ends, ridge) * bytes_per_cycle * giga, color="black", linewidth=1)
    longest = max((each.cycles for each in groups), default=1)
    sizes = [12 + 200 * each.cycles / longest for each in groups]
    axes.scatter(x, y, sizes, [LIMIT_COLOURS[each.limit] for each in groups], alpha=0.7, linewidths=0)
    _plain_log(axes, "x", "y")
    axes.set(xlabel="operations for each byte of DDR traffic", ylabel="GOP/s")
    _limit_legend(axes, groups)
    return figure


def _busy_shares(spans: Sequence[Span], edges: np.ndarray) -> np.ndarray:
    """One unit's spans do not overlap, so its busy time so far is a rising line through their ends."""
    times = np.array([(span.start, span.end) for span in spans] or [(0, 0)])
    totals = np.cumsum(times[:, 1] - times[:, 0])
    so_far = np.interp(edges, times.ravel(), np.stack([np.r_[0, totals[:-1]], totals], axis=1).ravel())
    return np.diff(so_far) / np.diff(edges)


def timeline(spans: Sequence[Span], cycles: int, ms_per_cycle: float) -> Figure:
    figure, [axes] = _axes(2.9)
    units, edges = [unit for unit in Unit if unit != Unit.WEIGHTS], np.linspace(0, cycles, TIMELINE_BINS + 1)
    for row, unit in enumerate(reversed(units)):
        shares = _busy_shares([span for span in spans if span.unit == unit], edges)
        axes.stairs(
            row + 0.85 * shares, edges * ms_per_cycle, baseline=row, fill=True, color=UNIT_COLOURS[unit]
        )
    axes.set_yticks(np.arange(len(units)) + 0.4, [unit.name for unit in reversed(units)])
    axes.set(xlabel="ms", xlim=(0, cycles * ms_per_cycle), ylim=(0, len(units)))
    return figure


def buffer_use(kib: Sequence[float], durations_ms: Sequence[float], capacity: int) -> Figure:
    figure, [axes] = _axes(2.2)
    edges = np.cumsum([0, *durations_ms])
    axes.stairs(kib, edges, fill=True, color=BLUE, alpha=0.7)
    axes.axhline(capacity, color=RED, linewidth=1, linestyle=":")
    axes.set(xlabel="ms", ylabel="KiB", xlim=(0, edges[-1]), ylim=(0, 1.05 * capacity))
    return figure


def sqnr_by_layer(ratios: Sequence[float], ceiling: float) -> Figure:
    figure, [axes] = _axes(2.6)
    shown = np.clip(ratios, 0, ceiling)
    axes.plot(np.arange(len(ratios)) + 1, shown, color=BLUE, marker=".", markersize=4, linewidth=1)
    axes.set(xlabel="layer, in running order", ylabel="dB", ylim=(0, 1.05 * ceiling))
    axes.locator_params("x", integer=True, min_n_ticks=1)
    axes.grid(axis="y", color="#e2e6eb")
    return figure


def pareto(panels: Mapping[str, Mapping[str, Sequence[Dot]]]) -> Figure:
    """For each resource, the dots of each kind, in the order of drawing. Latency is on the shared axis."""
    figure, row = _axes(3.6, columns=len(panels))
    styles: dict[str, dict[str, Any]] = {
        "other": {"color": GREY, "s": 8, "alpha": 0.5, "linewidths": 0},
        "front": {"color": BLUE, "s": 12, "linewidths": 0},
        "starting point": {"edgecolors": RED, "facecolors": "none", "s": 90},
        "simulated and synthesized": {"color": GREEN, "marker": "x", "s": 40},
    }
    for axes, (resource, kinds) in zip(row, panels.items(), strict=True):
        for kind, dots in kinds.items():
            if dots:
                axes.scatter(*zip(*dots, strict=True), label=kind, clip_on=False, **styles[kind])
        axes.set(xlabel=resource, xlim=(0, None))
        axes.locator_params("x", nbins=4)
    row[0].set(ylabel="ms")
    _plain_log(row[0], "y")
    low, high = row[0].get_ylim()
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    ticks = [
        tick for power in decades for step in (1, 2, 3, 5) if low <= (tick := step * 10.0**power) <= high
    ]
    row[0].set_yticks(
        ticks if len(ticks) > 1 else [float(f"{end:.3g}") for end in np.geomspace(low, high, 4)]
    )
    row[-1].legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=len(styles))
    return figure

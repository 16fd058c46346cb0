"""Measurements as Markdown tables, and as a plot of each layer against its bounds."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from accelc.bench.measure import Measurement
from accelc.compiler.listings import printable
from accelc.hw.registers import Unit

PUBLISHED = {
    ("ecsmv3-yolo", "auto"): "255 ms (Li, Hu and Zheng 2024)",
    ("ecsmv3-yolo", "gemm"): "342 ms (Li, Hu and Zheng 2024)",
    ("yolov3-tiny", "auto"): "about 140 ms (Miranda et al. 2021), 532 ms (Yu and Bouganis 2020)",
}
"""16-bit designs, measured on Zynq-7020 boards."""
COLOURS = {
    "gemm": "tab:blue",
    "winograd": "tab:green",
    "depthwise winograd": "tab:orange",
    "vector": "tab:red",
    "product": "tab:purple",
}


def _markdown(rows: Sequence[dict[str, str]]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def _latency_row(result: Measurement) -> dict[str, str]:
    run, board = result.verification, result.verification.build.board
    return {
        "Network": printable(result.name),
        "Engines": result.engines,
        "GOP": f"{result.gop:.3g}",
        "Cycles": f"{run.cycles:,}",
        "ms": f"{run.latency_ms:.2f}",
        "Estimate": f"{run.build.estimated_cycles / run.cycles - 1:+.1%}",
        "GOP/s": f"{result.gop / run.latency_ms * 1e3:.1f}",
        "Array busy": f"{run.frame.busy[Unit.ARRAY] / run.cycles:.0%}",
        "DDR MB": f"{(run.frame.read_bytes + run.frame.written_bytes) / 1e6:.1f}",
        "Plain bound, ms": f"{board.milliseconds(result.plain_bound):.2f}",
        "SQNR dB": f"{result.sqnr_db:.1f}",
        "Mismatches": f"{run.mismatches:,}",
        "Published, on a board": PUBLISHED.get((result.name, result.engines), ""),
    }


def _tools_row(result: Measurement) -> dict[str, str]:
    return {
        "Network": printable(result.name),
        "Engines": result.engines,
        "`compile`, s": f"{result.compile_seconds:.1f}",
        "`compile`, MB": f"{result.compile_bytes / 1e6:.0f}",
        "Golden, s": f"{result.golden_seconds:.2f}",
        "`verify`, s": f"{result.verify_seconds:.1f}",
    }


def tables(results: Sequence[Measurement]) -> str:
    parts = [
        "Latency, simulated:",
        _markdown([_latency_row(result) for result in results]),
        "Tools, on this computer. The first use of an architecture also generates and builds its RTL.",
        _markdown([_tools_row(result) for result in results]),
    ]
    return "\n\n".join(parts) + "\n"


def plot_layers(results: Sequence[Measurement], path: Path) -> None:
    figure = Figure(figsize=(11, 2.3 * len(results) + 0.5), layout="constrained")
    for axes, result in zip(figure.subplots(len(results), squeeze=False)[:, 0], results, strict=True):
        assert result.verification.profile
        layers = result.verification.profile.layers
        for engine, colour in COLOURS.items():
            places = [place for place, layer in enumerate(layers) if layer.engine.split(" + ")[0] == engine]
            axes.bar(places, [layers[place].cycles / 1e3 for place in places], color=colour, alpha=0.6)
            axes.plot([], [], "s", color=colour, alpha=0.6, label=engine)
        axes.plot([layer.compute_bound / 1e3 for layer in layers], "k_", markersize=5, label="compute bound")
        axes.plot([layer.memory_bound / 1e3 for layer in layers], "k.", markersize=3, label="memory bound")
        title = f"{printable(result.name)}: {result.verification.latency_ms:.1f} ms, simulated"
        axes.set_title(title, loc="left", fontsize=10, parse_math=False)
        axes.locator_params("x", integer=True)
        axes.set(ylabel="thousand cycles", xlim=(-1, len(layers)))
    axes.set_xlabel("layer, in running order")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=7, frameon=False)
    figure.savefig(path, format="png", dpi=100)

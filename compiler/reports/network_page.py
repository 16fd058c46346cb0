"""The report on one model and one architecture."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import accumulate, groupby

from accelc.boards.board import Board
from accelc.boards.resources import Resources
from accelc.boards.sizing import toml_value
from accelc.compiler.accuracy import LayerAccuracy
from accelc.compiler.explore.estimate import Estimate
from accelc.compiler.listings import printable
from accelc.compiler.reports import figures
from accelc.compiler.reports.advice import speed_advice
from accelc.compiler.reports.page import Cell, Page, Section, drawing, render
from accelc.compiler.schedule.breakdown import LayerCost
from accelc.hw.architecture import WORD_BYTES

RESOURCE_NAMES = {
    "dsp": "DSP",
    "bram36": "BRAM36",
    "lut": "LUT",
    "lut_memory": "LUT as memory",
    "ff": "FF",
    "logic_delay_ns": "logic delay, ns",
}
SQNR_CEILING_DB = 100
ROOMY_SQNR_DB = 40
"""Below this, the report names the layer that loses most."""


def resource_section(board: Board, used: Resources, basis: str) -> Section:
    rows = []
    for field, name in RESOURCE_NAMES.items():
        amount, budget = getattr(used, field), getattr(board.budget, field)
        colour = figures.BLUE if amount <= budget else figures.RED
        rows.append(figures.Bar(name, 100 * amount / budget, colour, f"{amount:,g} of {budget:,g}"))
    parameters = ", ".join(
        f"{name} = {toml_value(value)}" for name, value in asdict(board.architecture).items()
    )
    caption = f"The {board.part}'s budget leaves room and time for routing. The architecture: {parameters}."
    return Section("Resources against the chip", basis, caption, figures.bars(rows, "% of the budget", 100))


def _groups(estimate: Estimate) -> Iterator[LayerCost]:
    for program in estimate.programs:
        for _, members in groupby(program.breakdown.layers, lambda layer: layer.group):
            layers = list(members)
            cycles, macs, ddr_bytes = map(
                sum, zip(*((x.cycles, x.macs, x.ddr_bytes) for x in layers), strict=True)
            )
            yield replace(layers[0], cycles=cycles, macs=macs, ddr_bytes=ddr_bytes)


def time_sections(estimate: Estimate) -> list[Section]:
    board, cycles, groups = estimate.board, estimate.cycles, list(_groups(estimate))
    core, ms = board.architecture, board.milliseconds(1)
    causes = [
        figures.Bar(limit, own * ms, figures.LIMIT_COLOURS[limit], f"{own * ms:.3g} ms, {own / cycles:.0%}")
        for limit, own in estimate.cycles_by_limit.items()
    ]
    starts = accumulate((program.breakdown.cycles for program in estimate.programs), initial=0)
    spans = [
        span._replace(start=start + span.start, end=start + span.end)
        for program, start in zip(estimate.programs, starts, strict=False)
        for span in program.breakdown.spans
    ]
    kib = [
        words * WORD_BYTES / 1024 for each in estimate.programs for words in each.breakdown.scratchpad_words
    ]
    macs = core.array_inputs * core.array_outputs
    return [
        Section(
            "Time by cause",
            "estimated",
            "Each group of fused layers counts under its busiest resource, or under latency if none is busy.",
            figures.bars(causes, "ms"),
        ),
        Section(
            "Time by layer",
            "estimated",
            "Fused layers overlap, so they divide their group's time by their use of its limit.",
            figures.time_by_layer(estimate.layers, ms),
        ),
        Section(
            "Roofline",
            "estimated",
            "A dot for each group, with its time as its area. The roof is the DDR's budget and the array's"
            f" {2 * macs * board.clock_mhz / 1e3:.3g} GOP/s. Winograd can take a group above it,"
            " and so can loads that run during the group before.",
            figures.roofline(groups, macs, board.ddr_bytes_per_cycle, board.clock_mhz),
        ),
        Section(
            "The units' timeline",
            "estimated",
            "The share of each moment in which a unit is at work. WEIGHTS keeps pace with ARRAY.",
            figures.timeline(spans, cycles, ms),
        ),
        Section(
            "Buffer use",
            "estimated",
            f"What each group holds of the {core.scratchpad_kib} KiB scratchpad.",
            figures.buffer_use(kib, [group.cycles * ms for group in groups], core.scratchpad_kib),
        ),
    ]


def _accuracy_section(accuracy: Sequence[LayerAccuracy]) -> Section:
    caption = f"Golden against the float graph on one input, shown from 0 to {SQNR_CEILING_DB} dB."
    figure = figures.sqnr_by_layer([layer.sqnr_db for layer in accuracy], SQNR_CEILING_DB)
    return Section("SQNR by layer", "simulated", caption, figure)


def _layer_section(estimate: Estimate, accuracy: Sequence[Sequence[LayerAccuracy]]) -> Section:
    rows: list[list[Cell]] = []
    for number, program in enumerate(estimate.programs):
        ratios = {layer.name: f"{layer.sqnr_db:.1f}" for layer in accuracy[number]} if accuracy else {}
        for layer in program.breakdown.layers:
            row: list[Cell] = [
                len(rows) + 1,
                layer.name,
                layer.engine,
                layer.cycles,
                layer.macs,
                layer.ddr_bytes,
            ]
            rows.append([*row, layer.limit, *[ratios.get(layer.name, "")] * bool(accuracy)])
    header = ["#", "layer", "engine", "cycles", "MACs", "DDR bytes", "limit", *["SQNR, dB"] * bool(accuracy)]
    basis = "estimated; SQNR simulated" if accuracy else "estimated"
    return Section("Layers", basis, "In running order.", header=header, rows=rows)


def network_report(
    estimate: Estimate, accuracy: Sequence[Sequence[LayerAccuracy]] = (), sqnr_db: float | None = None
) -> str:
    """`accuracy` is for each program, and `sqnr_db` that of the worst output. Only a compile has them."""
    board, workload, layers = estimate.board, estimate.workload, [each for rows in accuracy for each in rows]
    verdict = "fits" if estimate.fits else "does not fit"
    answer = f"{estimate.latency_ms:.3g} ms a frame, and it {verdict}: estimated."
    advice = [f"First, {failure}." for failure in estimate.failures]
    if sqnr_db is not None:
        answer += f" SQNR {sqnr_db:.1f} dB: simulated."
        if sqnr_db < ROOMY_SQNR_DB and layers:
            worst = max(layers, key=lambda layer: layer.lost_db)
            advice.append(
                f"For accuracy, calibrate on more inputs like the real ones. {printable(worst.name)} loses"
                f" most, and falls to {worst.sqnr_db:.1f} dB."
            )
    advice += speed_advice(estimate)
    if workload.host_ops:
        advice.append(
            f"The latency leaves out the CPU's time for {', '.join(map(printable, workload.host_ops))}."
        )
    title = printable(f"{workload.name} ({workload.gop:.3g} GOP) on {board.name} at {board.clock_mhz} MHz")
    with drawing():
        sections = [
            *time_sections(estimate),
            *([_accuracy_section(layers)] if layers else []),
            resource_section(board, estimate.resources, "estimated"),
            _layer_section(estimate, accuracy),
        ]
        return render(Page(title, answer, advice, sections))

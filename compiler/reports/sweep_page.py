"""The report on a sweep."""

from collections.abc import Iterator
from dataclasses import asdict

from accelc.boards.sizing import toml_value
from accelc.compiler.explore.estimate import Estimate
from accelc.compiler.explore.points import COSTS, Point
from accelc.compiler.explore.results import Sweep
from accelc.compiler.listings import printable
from accelc.compiler.reports import figures
from accelc.compiler.reports.advice import speed_advice
from accelc.compiler.reports.network_page import RESOURCE_NAMES, resource_section, time_sections
from accelc.compiler.reports.page import Cell, Page, Section, drawing, render

NEARLY_AS_FAST = 1.05


def _differences(point: Point, other: Point) -> str:
    own, theirs = asdict(point.board.architecture), asdict(other.board.architecture)
    return ", ".join(f"{name} = {toml_value(value)}" for name, value in own.items() if value != theirs[name])


def _choices(sweep: Sweep, best: Point) -> Iterator[str]:
    latency, start = best.objectives[0], sweep.default
    if start is best:
        yield "The starting architecture is the fastest of those tried."
    elif start and start.fits:
        gain = 1 - latency / start.objectives[0]
        yield f"From the starting point, {_differences(best, start)} saves {gain:.1%}: --arch {best.arch}"
    else:
        yield f"Use --arch {best.arch}"
    near = (point for point in sweep.front if point.objectives[0] <= NEARLY_AS_FAST * latency)
    if (leanest := min(near, key=lambda point: point.resources.lut)) is not best:
        yield (
            f"Within {NEARLY_AS_FAST - 1:.0%} of the fastest, {_differences(leanest, best)} takes"
            f" {best.resources.lut - leanest.resources.lut:,} fewer LUTs."
        )


def _pareto_section(sweep: Sweep) -> Section:
    fitting = [point for point in sweep.points if point.fits]
    confirmed = [(point, point.confirmation) for point in fitting if point.confirmation]
    kinds = {
        "other": [point for point in fitting if not point.pareto],
        "front": sweep.front,
        "starting point": [point for point in fitting if point is sweep.default],
    }
    panels = {}
    for cost in COSTS:
        dots = {
            kind: [figures.Dot(getattr(point.resources, cost), point.objectives[0]) for point in points]
            for kind, points in kinds.items()
        }
        dots["simulated and synthesized"] = [
            figures.Dot(
                getattr(result.resources, cost), point.board.milliseconds(sum(result.cycles_by_model))
            )
            for point, result in confirmed
        ]
        panels[RESOURCE_NAMES[cost]] = dots
    caption = (
        f"{len(fitting):,} of {len(sweep.points):,} points fit. {len(sweep.front):,} are on the front:"
        " no other point is as good in latency and in all four resources, and better in one."
    )
    basis = "estimated; crosses simulated and synthesized" if confirmed else "estimated"
    return Section("Pareto front", basis, caption, figures.pareto(panels))


def _tables(sweep: Sweep) -> Iterator[Section]:
    header = ["architecture", "ms", *(RESOURCE_NAMES[cost] for cost in COSTS)]
    confirmed: list[list[Cell]] = [
        [
            point.name,
            point.board.milliseconds(sum(result.cycles_by_model)),
            *(getattr(result.resources, cost) for cost in COSTS),
            "; ".join(result.failures) or "passes",
        ]
        for point in sweep.points
        if (result := point.confirmation)
    ]
    if confirmed:
        caption = "On the RTL against golden, and in Yosys."
        yield Section(
            "Confirmed points", "simulated and synthesized", caption, None, [*header, ""], confirmed
        )
    rows: list[list[Cell]] = [[point.name, *point.objectives] for point in sweep.front]
    yield Section(
        "The front", "estimated", f"From the fastest. {sweep.csv.name} has all points.", None, header, rows
    )


def sweep_report(sweep: Sweep, fastest: Estimate | None) -> str:
    """`fastest` is the slowest model on the fastest point, if any point works."""
    names = ", ".join(printable(workload.name) for workload in sweep.workloads)
    title, best = f"Architectures for {names} on {printable(sweep.board.name)}", sweep.best
    if best is None or fastest is None:
        return render(Page(title, "No point works: estimated.", sweep.failures, []))
    together = ", for one frame of each model" * (len(sweep.workloads) > 1)
    answer = f"The fastest that fits takes {best.latency_ms:.3g} ms{together}: estimated."
    detail = f"{printable(fastest.workload.name)} on the fastest point"
    advice = [*sweep.failures, *_choices(sweep, best), f"For {detail}: {next(speed_advice(fastest))}"]
    with drawing():
        used = (
            (best.confirmation.resources, "synthesized")
            if best.confirmation
            else (best.resources, "estimated")
        )
        sections = [
            _pareto_section(sweep),
            resource_section(best.board, *used),
            *(each._replace(caption=f"For {detail}. {each.caption}") for each in time_sections(fastest)),
            *_tables(sweep),
        ]
        return render(Page(title, answer, advice, sections))

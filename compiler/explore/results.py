"""What a sweep tells its user: as text, as JSON and as CSV."""

import csv
import shlex
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from accelc.boards.board import Board
from accelc.compiler.explore.folder import POINTS, REPORT
from accelc.compiler.explore.points import COSTS, Point, undominated
from accelc.compiler.explore.workload import Workload
from accelc.compiler.files import replacing
from accelc.compiler.listings import printable, table

ROWS_SHOWN = 12
FORMULA_STARTS = ("=", "+", "-", "@")


def _cell(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    # Where the list separator is a semicolon, a spreadsheet starts a new cell at each, quoted or not.
    pieces = printable(value).split(";")
    return ";".join("'" * piece.lstrip(' "').startswith(FORMULA_STARTS) + piece for piece in pieces)


@dataclass(frozen=True, eq=False)
class Sweep:
    workloads: tuple[Workload, ...]
    board: Board
    """With the architecture that the space was laid around."""
    folder: Path
    points: tuple[Point, ...]
    """Those that fit come first, from the fastest."""
    resumed: int
    """Points whose results were in the folder already."""

    @property
    def front(self) -> list[Point]:
        return [point for point in self.points if point.pareto]

    @property
    def best(self) -> Point | None:
        return next(iter(self.front), None)

    @property
    def default(self) -> Point | None:
        return next((point for point in self.points if point.board == self.board), None)

    @property
    def csv(self) -> Path:
        return self.folder / POINTS

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    @property
    def failures(self) -> tuple[str, ...]:
        if self.best is None:
            return (f"no point works; for the first, {self.points[0].problem}",)
        confirmed = ((point.name, point.confirmation) for point in self.points if point.confirmation)
        return tuple(f"{name}: {failure}" for name, result in confirmed for failure in result.failures)

    def as_json(self) -> dict[str, Any]:
        return {
            "models": [workload.name for workload in self.workloads],
            "board": self.board.name,
            "csv": str(self.csv),
            "report": str(self.report),
            "best": self.best and str(self.best.arch),
            "default": self.default and str(self.default.arch),
            "resumed": self.resumed,
            "points": [point.as_json() for point in self.points],
        }

    def _row(self, point: Point) -> dict[str, Any]:
        row = {"point": point.name, **point.figures(), **asdict(point.board.architecture)}
        for number, (workload, cycles) in enumerate(
            zip(self.workloads, point.cycles_by_model, strict=True), 1
        ):
            row |= {f"model_{number}": workload.name, f"latency_ms_{number}": point.milliseconds(cycles)}
        return row | {"problem": point.problem, "arch": str(point.arch), **point.confirmed_figures()}

    def write_csv(self) -> None:
        rows = [{name: _cell(value) for name, value in self._row(point).items()} for point in self.points]
        # Excel reads a file as UTF-8 only if it starts with the byte-order mark.
        with replacing(self.csv) as partial, partial.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.DictWriter(file, max(map(list, rows), key=len))
            writer.writeheader()
            writer.writerows(rows)

    def _front_table(self) -> str:
        """The front is long, so this shows points that no other beats in latency and share of the chip."""
        marks = undominated([(point.objectives[0], point.chip_share) for point in self.front])
        steps = [point for point, mark in zip(self.front, marks, strict=True) if mark]
        shown = {point.name for point in steps[:: -(-len(steps) // ROWS_SHOWN)] + steps[-1:] + self.front[:1]}
        rows: list[list[str | float]] = [
            [point.name, f"{point.latency_ms:9.3f}", *(getattr(point.resources, cost) for cost in COSTS)]
            + [100 * point.chip_share]
            for point in self.front
            if point.name in shown
        ]
        return table(["architecture", f"{'ms':>9}", *COSTS, "% of chip"], rows)

    def _confirmed_lines(self, point: Point) -> list[str]:
        if (result := point.confirmation) is None:
            return []
        used = ", ".join(f"{getattr(result.resources, cost):,g} {cost}" for cost in COSTS)
        simulated = point.milliseconds(sum(result.cycles_by_model))
        return [
            f"{'Not confirmed' if result.failures else 'Confirmed'}: {point.name}",
            f"  simulated    {simulated:.3f} ms ({point.latency_ms:.3f} estimated), "
            f"{result.mismatches:,} mismatches",
            f"  synthesized  {used}, {result.resources.logic_delay_ns:g} ns of logic",
        ]

    def describe(self) -> str:
        names = ", ".join(printable(workload.name) for workload in self.workloads)
        fitting = sum(point.fits for point in self.points)
        lines = [
            f"Swept {names} on {printable(self.board.name)}: {len(self.points):,} points, "
            f"of which {fitting:,} fit and {len(self.front):,} are on the Pareto front",
            f"All points: {self.csv}",
            f"Report: {self.report}",
        ]
        if (best := self.best) is None:
            return "\n".join(lines)
        together = ", for one frame of each model" * (len(self.workloads) > 1)
        lines = [f"From the front, estimated{together}:", self._front_table(), "", *lines]
        lines.append(
            f"Fastest: {best.latency_ms:.3f} ms, estimated, with --arch {shlex.quote(str(best.arch))}"
        )
        if (default := self.default) and default.fits:
            place = "on" if default.pareto else "not on"
            lines.append(f"Starting point: {default.latency_ms:.3f} ms, {place} the front ({default.name})")
        return "\n".join(lines + [line for point in self.points for line in self._confirmed_lines(point)])

"""Runs many cases, keeps each result as it comes, and reports on them."""

import json
import time
import traceback
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from tqdm import tqdm

from accelc.compiler.files import write_text
from accelc.core_cache import core_verilog
from accelc.errors import CheckFailed
from accelc.regress.cases import CASES_OF_AN_ARCHITECTURE, case_board, numbered_case
from accelc.regress.coverage import Coverage, read_points
from accelc.regress.sources import source_digest
from accelc.sim.verilator import without_zero_power_up

REPLAY = "python -m accelc.regress replay {}"


@dataclass
class Result:
    case: int
    seconds: float = 0
    failure: str | None = None
    values: int = 0
    saturations: int = 0
    cycles: int = 0
    upset: str | None = None
    branches: list[str] = field(default_factory=list)
    """Those that no earlier case took."""


class Campaign:
    """Results of the same source are kept in `folder`, so an interrupted run goes on where it stopped."""

    def __init__(self, folder: Path, cases: Sequence[int], covering: bool) -> None:
        self.folder, self.cases, self.covering = folder, cases, covering
        name = source_digest() + ("-coverage" if covering else "")
        self.journal, self.counts = folder / f"results-{name}.jsonl", folder / f"counts-{name}.dat"
        text = self.journal.read_text(encoding="utf-8") if self.journal.exists() else ""
        # A run that was killed may have left half a line.
        whole_lines = text[: text.rfind("\n") + 1]
        write_text(self.journal, whole_lines)
        self.known = {entry["case"]: Result(**entry) for entry in map(json.loads, whole_lines.splitlines())}
        self.taken = {branch for result in self.known.values() for branch in result.branches}

    @property
    def results(self) -> list[Result]:
        return [self.known[case] for case in self.cases if case in self.known]

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.failure]

    def run(self) -> None:
        try:
            for case in tqdm(
                [case for case in self.cases if case not in self.known], unit="case", disable=None
            ):
                result = self.known[case] = self._run_case(case)
                with self.journal.open("a", encoding="utf-8") as journal:
                    journal.write(json.dumps(asdict(result)) + "\n")
        finally:
            write_text(self.folder / "junit.xml", self.junit())

    def _run_case(self, case: int) -> Result:
        start, covering = time.monotonic(), self.covering and case < CASES_OF_AN_ARCHITECTURE
        try:
            result = Result(
                case, **numbered_case(case).run(coverage=self.counts if covering else None)._asdict()
            )
        except CheckFailed as error:
            result = Result(case, failure=str(error))
        except (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError):
            result = Result(case, failure=traceback.format_exc())
        if covering and not result.failure:
            result.branches = sorted(
                {point.name for point in read_points(self.counts) if point.taken} - self.taken
            )
            self.taken.update(result.branches)
        result.seconds = round(time.monotonic() - start, 3)
        return result

    def write_coverage(self) -> Coverage | None:
        if not self.taken:
            return None
        verilog = without_zero_power_up(core_verilog(case_board(0).architecture))
        coverage = Coverage(verilog, list(read_points(self.counts)), self.taken)
        write_text(self.folder / "core.v", verilog)
        write_text(self.folder / "coverage.txt", coverage.describe())
        return coverage

    def junit(self) -> str:
        counts = {"tests": str(len(self.results)), "failures": str(len(self.failures)), "errors": "0"}
        suites = ElementTree.Element("testsuites")
        suite = ElementTree.SubElement(suites, "testsuite", counts, name="accelc.regress")
        for result in self.results:
            names = {
                "classname": f"architecture_{result.case // CASES_OF_AN_ARCHITECTURE}",
                "name": f"case_{result.case}",
            }
            case = ElementTree.SubElement(suite, "testcase", names, time=str(result.seconds))
            if result.failure:
                failure = ElementTree.SubElement(case, "failure", message=result.failure.splitlines()[-1])
                failure.text = f"{result.failure}\nReplay: {REPLAY.format(result.case)}"
        return ElementTree.tostring(suites, encoding="unicode", xml_declaration=True)

    def describe(self) -> str:
        results = self.results
        upsets = Counter(result.upset for result in results if result.upset)
        architectures = len({result.case // CASES_OF_AN_ARCHITECTURE for result in results})
        values, saturations, cycles = (
            sum(getattr(result, name) for result in results) for name in ("values", "saturations", "cycles")
        )
        return "\n".join(
            [
                *(f"{count:6} after {upset}" for upset, count in sorted(upsets.items())),
                *(f"Failed: {result.failure}\n  {REPLAY.format(result.case)}" for result in self.failures),
                f"{len(results) - len(self.failures):,} of {len(results):,} cases passed, on {architectures}"
                f" architectures: {values:,} values compared, {saturations:,} saturations, {cycles:,} cycles",
            ]
        )

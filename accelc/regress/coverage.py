"""Line coverage of the generated Verilog, from Verilator's counts.

Most of Amaranth's lines run in every cycle, whatever the test does, and so say nothing. Only those with a
condition count here: an assignment under an `if` or a `case`, and a `?:`, which needs both its arms.
Resets and cases on a constant are left out, and each instance of a module counts for itself.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Set
from pathlib import Path
from typing import NamedTuple

_POINT = re.compile(r"^C '(.*)' (\d+)$", re.MULTILINE)
_RESET = re.compile(r"\bif \((rst|idle)\) begin$")
_CONSTANT_CASE = re.compile(r"casez \(\d+'h\w+\)$")
_ASSIGNMENT = re.compile(r" <?= ")
_MODULE = re.compile(r"module \\?([^\s(]+)")
DEPTH_SHOWN = 3


class Point(NamedTuple):
    """An arm of a branch."""

    name: str
    line: int
    lines: list[int]
    taken: bool


def read_points(counts: Path) -> Iterator[Point]:
    for keys, count in _POINT.findall(counts.read_text(encoding="latin-1")):
        point = dict(pair.split("\2") for pair in keys.split("\1")[1:])
        if point["f"] == "core.v" and point["o"] != "block":
            spans = (list(map(int, span.split("-"))) for span in point.get("S", "").split(",") if span)
            lines = [line for span in spans for line in range(span[0], span[-1] + 1)]
            yield Point(f"{point['l']}:{point['n']}", int(point["l"]), lines, count != "0")


class Coverage:
    def __init__(self, verilog: str, points: list[Point], taken: Set[str]) -> None:
        """`verilog` is the simulated text, and `taken` has the names of the points that any run reached."""
        self.text = ["", *verilog.splitlines()]
        arms: dict[int, list[bool]] = defaultdict(list)
        for point in points:
            if not _RESET.search(self.text[point.line]) and not _CONSTANT_CASE.search(
                self.text[point.line - 1]
            ):
                for line in point.lines:
                    if _ASSIGNMENT.search(self.text[line]):
                        arms[line].append(point.name in taken)
        self.covered = {line: all(arms[line]) for line in sorted(arms)}

    @property
    def share(self) -> float:
        return sum(self.covered.values()) / len(self.covered)

    def summary(self) -> str:
        reached = f"{sum(self.covered.values()):,} of {len(self.covered):,} conditional lines"
        return f"Line coverage of the default architecture: {self.share:.1%}, {reached}"

    def describe(self) -> str:
        """By unit, and then each line that was missed."""
        total: Counter[str] = Counter()
        reached: Counter[str] = Counter()
        module, missed = "", []
        for number, text in enumerate(self.text):
            if header := _MODULE.match(text):
                module = header[1]
            if number in self.covered:
                unit = ".".join(module.split(".")[1:DEPTH_SHOWN]) or module
                total[unit] += 1
                reached[unit] += self.covered[number]
                missed += [] if self.covered[number] else [f"{number:7} {module}: {text.strip()[:100]}"]
        units = [f"{reached[unit]:6} of {count:<6} {unit}" for unit, count in sorted(total.items())]
        return "\n".join([self.summary(), "", *units, "", "Missed, by line of core.v:", *missed, ""])

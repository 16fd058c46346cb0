"""What `compile` tells its user."""

import shlex
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

from accelc.compiler.accuracy import Accuracy
from accelc.compiler.build import REPORT, Build
from accelc.compiler.host_cost import HostCost, describe_host_costs
from accelc.compiler.text import printable


class BoardLimits(NamedTuple):
    operators: dict[str, str]
    """The CPU operators that the board side cannot run, each with a reason unless it lacks every form."""
    preprocessing: str | None
    vivado: str | None

    def lines(self) -> list[str]:
        operators = self.operators and f"cannot run {describe_operators(self.operators)}"
        return [printable(line) for line in (operators, self.preprocessing, self.vivado) if line]


def describe_operators(reasons: dict[str, str]) -> str:
    return ", ".join(printable(f"{name} ({why})" if why else name) for name, why in reasons.items())


@dataclass(frozen=True)
class CompileReport:
    model: str
    build: Build
    gop: float
    host_ops: tuple[str, ...]
    host_reasons: tuple[str, ...]
    host_costs: list[HostCost]
    calibration: str
    accuracy: Accuracy
    reference: str
    stage_seconds: dict[str, float]
    board_limits: BoardLimits

    @property
    def sqnr_db(self) -> float:
        """Of the worst output."""
        return min(self.accuracy.outputs.values())

    @property
    def estimated_ms(self) -> float:
        return self.build.board.milliseconds(self.build.estimated_cycles)

    @property
    def host_ms(self) -> float:
        """Measured in onnxruntime on this computer."""
        return sum(cost.measured_ms for cost in self.host_costs)

    def facts(self) -> dict[str, Any]:
        """What the manifest keeps: equal whenever the same compile is repeated."""
        return {
            "model": self.model,
            "gop": self.gop,
            "programs": len(self.build.parts),
            "host_ops": list(self.host_ops),
            "host_reasons": self.host_reasons,
            "board_unsupported_ops": list(self.board_limits.operators),
            "board_limits": self.board_limits.lines(),
            "calibration": self.calibration,
            "sqnr_db": self.sqnr_db,
            "sqnr_db_by_output": self.accuracy.outputs,
            "sqnr_reference": self.reference,
            "saturations": self.accuracy.saturations,
            "estimated_cycles": self.build.estimated_cycles,
            "estimated_latency_ms": self.estimated_ms,
        }

    def as_json(self) -> dict[str, Any]:
        return self.facts() | {
            "build": str(self.build.folder),
            "stage_seconds": self.stage_seconds,
            "host_costs": [cost._asdict() for cost in self.host_costs],
            "host_measured_ms": self.host_ms,
        }

    def _host_rows(self) -> list[tuple[str, str]]:
        rows = [("on the CPU", ", ".join(self.host_ops) or "nothing")]
        rows += [("", printable(reason)) for reason in self.host_reasons]
        if self.host_costs:
            rows.append(
                ("CPU time", f"{self.host_ms:.2f} ms, measured in onnxruntime on one thread of this computer")
            )
            rows += [("", line) for line in describe_host_costs(self.host_costs).splitlines()]
        return rows

    def _latency(self) -> str:
        count = len(self.build.parts)
        programs = f", for {count} programs together" if count > 1 else ""
        without = ", without the CPU's time" if self.host_ops or count > 1 else ""
        return f"{self.estimated_ms:.2f} ms, estimated{programs}{without}; see {self.build.folder / REPORT}"

    def describe(self) -> str:
        build, folder = self.build, shlex.quote(str(self.build.folder))
        engines = Counter(layer.engine for part in build.parts for layer in part.program.layers)
        ratios = ", ".join(f"{printable(name)} {db:.1f} dB" for name, db in self.accuracy.outputs.items())
        rows = [
            ("layers", ", ".join(f"{count} {engine}" for engine, count in engines.most_common())),
            *self._host_rows(),
            ("calibration", self.calibration),
            *([("images", build.options.describe())] if build.options.says_scale else []),
            ("SQNR", f"{ratios} against {self.reference}; {self.accuracy.saturations:,} saturations"),
            ("latency", self._latency()),
        ]
        board = self.board_limits.lines() or ["vivado/build.tcl, runtime/ and accelc.pyz; see docs/board.md"]
        rows += [("on the board" * (place == 0), line) for place, line in enumerate(board)]
        return "\n".join(
            [
                f"Compiled {printable(self.model)} ({self.gop:.3g} GOP) for {build.board.name} into {folder}",
                *(f"  {label:13}{text}" for label, text in rows),
                "Next:",
                f"  accelc verify {folder}        checks the RTL against golden, and measures the latency",
                f"  accelc run {folder} INPUT     runs an image, a folder or a .npy",
            ]
        )

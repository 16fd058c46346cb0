"""Synthesizes Verilog for the 7 series with Yosys, and holds the result against a board's budget.

`python -m accelc.sim.synthesis FILE.v TOP` reports on one unit.
"""

import json
import re
import tempfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import click

from accelc.boards.board import Board, load_board
from accelc.boards.resources import Resources
from accelc.errors import InputError, exiting_on_error
from accelc.sim.cache import cached, digest
from accelc.sim.lut_ram_timing import LUT_RAMS, TIMED_SUFFIX, timed_library
from accelc.sim.netlist import FanOut, Netlist, TimingPath
from accelc.sim.tools import find_yosys
from accelc.sim.verilator import read_verilog

FORMAT_VERSION = 1
SYNTHESIS = "synth_xilinx -family xc7 -flatten -abc9"
PATHS_KEPT = 20
FAN_OUTS_KEPT = 10

LOGIC_LUTS = ("LUT1", "LUT2", "LUT3", "LUT4", "LUT5", "LUT6", "LUT6_2", "INV")
MEMORY_LUTS = {
    **dict.fromkeys(("SRL16E", "SRLC16E", "SRLC32E", "RAM32X1S", "RAM64X1S"), 1),
    **dict.fromkeys(("RAM32X1D", "RAM64X1D", "RAM128X1S"), 2),
    **dict.fromkeys(("RAM32M", "RAM64M", "RAM128X1D", "RAM256X1S"), 4),
}
"""The LUTs that each cell occupies, from UG474."""
FLIP_FLOPS = ("FDRE", "FDSE", "FDCE", "FDPE", "FDRE_1", "FDSE_1", "FDCE_1", "FDPE_1", "LDCE", "LDPE")


@dataclass(frozen=True)
class SynthesisReport:
    used: Resources
    budget: Resources
    cells: dict[str, int]
    worst_paths: tuple[TimingPath, ...]
    worst_fan_outs: tuple[FanOut, ...]
    broken_rules: tuple[str, ...]
    """Whatever makes the logic delay meaningless: untimed cells, more clocks, paths through the AXI ports."""
    yosys: str

    @property
    def failures(self) -> tuple[str, ...]:
        """Each column that is over budget, and each broken rule."""
        return (*self.used.excesses(self.budget), *self.broken_rules)

    @property
    def fits(self) -> bool:
        return not self.failures

    def as_json(self) -> dict[str, Any]:
        details = {
            name: value for name, value in asdict(self).items() if name not in ("used", "broken_rules")
        }
        return {**asdict(self.used), "fits": self.fits, "failures": list(self.failures), **details}

    def describe(self, paths: int = 5, *, steps: bool = False) -> str:
        lines = self.used.beside(self.budget, "synthesized")
        lines.append("Slowest paths (logic only, no routing):")
        for path in self.worst_paths[:paths]:
            lines.append(f"  {path.delay_ns:.2f} ns  {path.start} -> {path.end}")
            lines += [f"      {step}" for step in path.steps if steps]
        lines.append("Largest fan-outs:")
        lines += [f"  {fan_out.loads:7,}  {fan_out.net}" for fan_out in self.worst_fan_outs[:paths]]
        lines.append("fits" if self.fits else f"does not fit: {'; '.join(self.failures)}")
        return "\n".join(lines)


def synthesize(verilog: Path, board: Board, top: str = "accelc_core") -> SynthesisReport:
    """A design that does not fit gets a report that says why. Results are cached by the Verilog's hash."""
    if not re.fullmatch(r"[A-Za-z_]\w*", top, re.ASCII):
        raise InputError(f"{top!r} is not the name of a Verilog module")
    yosys = find_yosys()
    files = {"design.v": read_verilog(verilog), "timed.v": timed_library(), "script.ys": _script(top)}

    def run_yosys(entry: Path) -> None:
        with tempfile.TemporaryDirectory(prefix="accelc-") as scratch:
            folder = Path(scratch)
            for name, text in files.items():
                (folder / name).write_text(text, encoding="utf-8")
            yosys.run(["-q", "-s", "script.ys"], folder)
            timing_log = (folder / "sta.log").read_text(encoding="utf-8")
            measured = _measure(json.loads((folder / "netlist.json").read_bytes()), timing_log, top)
        (entry / "report.json").write_text(json.dumps(measured), encoding="utf-8")

    entry = cached("synthesis", digest(str(FORMAT_VERSION), yosys.version, *files.values()), run_yosys)
    report = json.loads((entry / "report.json").read_bytes())
    return SynthesisReport(
        used=count_resources(report["cells"], report["logic_delay_ns"]),
        budget=board.budget,
        cells=report["cells"],
        worst_paths=tuple(TimingPath(**path | {"steps": tuple(path["steps"])}) for path in report["paths"]),
        worst_fan_outs=tuple(FanOut(**fan_out) for fan_out in report["fan_outs"]),
        broken_rules=tuple(report["broken_rules"]),
        yosys=yosys.version.split(" (")[0],
    )


def count_resources(cells: Mapping[str, int], logic_delay_ns: float) -> Resources:
    count = Counter(cells)
    lut_memory = sum(count[cell] * luts for cell, luts in MEMORY_LUTS.items())
    return Resources(
        dsp=count["DSP48E1"],
        bram36=count["RAMB36E1"] + count["RAMB18E1"] / 2,
        lut=sum(count[cell] for cell in LOGIC_LUTS) + lut_memory,
        lut_memory=lut_memory,
        ff=sum(count[cell] for cell in FLIP_FLOPS),
        logic_delay_ns=logic_delay_ns,
    )


def _script(top: str) -> str:
    lut_rams = " ".join(f"t:{cell}" for cell in LUT_RAMS)
    contents = " ".join(f"-unset INIT{suffix}" for suffix in ("", "_A", "_B", "_C", "_D"))
    return "\n".join(
        [
            "read_verilog design.v",
            f"{SYNTHESIS} -top {top}",
            "delete t:$scopeinfo",
            # Without the specify blocks, carry chains have no delay.
            "read_verilog -overwrite -lib -specify +/xilinx/cells_sim.v",
            "read_verilog -lib -specify timed.v",
            # Contents do not change a delay, but `sta` would derive a module for each.
            f"setparam {contents} -unset IS_WCLK_INVERTED t:LUT* {lut_rams}",
            *(f"chtype -map {cell} {cell}{TIMED_SUFFIX}" for cell in LUT_RAMS),
            "tee -q -o sta.log sta",
            "delete =p:*",
            "setattr -unset src",
            "write_json netlist.json",
        ]
    )


def _measure(design: dict[str, Any], timing_log: str, top: str) -> dict[str, Any]:
    cells = Counter(
        cell["type"].removesuffix(TIMED_SUFFIX) for cell in design["modules"][top]["cells"].values()
    )
    netlist = Netlist(design, top)
    latest = re.search(r"^Latest arrival time in .* is (\d+):", timing_log, re.MULTILINE)
    untimed = re.findall(r"'(\S+)' (?:has no timing arcs|not recognised|is not a black)", timing_log)
    broken_rules = [f"{cell} has no timing arcs, so paths through it vanish" for cell in sorted(set(untimed))]
    if cells["BUFG"] > 1:
        broken_rules.append(f"there are {cells['BUFG']} clocks")
    broken_rules += [
        f"a combinational path runs from {source} to {target}"
        for source, target in netlist.combinational_paths()
        if "_axi_" in source
    ]
    return {
        "cells": dict(sorted(cells.items())),
        "logic_delay_ns": int(latest[1]) / 1000 if latest else 0.0,
        "paths": [asdict(path) for path in netlist.worst_paths(PATHS_KEPT)],
        "fan_outs": [asdict(fan_out) for fan_out in netlist.worst_fan_outs(FAN_OUTS_KEPT)],
        "broken_rules": broken_rules,
    }


@click.command()
@click.argument("verilog", type=click.Path(path_type=Path))
@click.argument("top")
@click.option("--board", default="ax7z020", show_default=True)
@click.option("--paths", default=5, show_default=True, help=f"Slowest paths to list, up to {PATHS_KEPT}.")
@click.option("--steps", is_flag=True, help="List every cell on those paths.")
def main(verilog: Path, top: str, board: str, paths: int, steps: bool) -> None:
    """Synthesize the module TOP of the file VERILOG."""
    with exiting_on_error():
        report = synthesize(verilog, load_board(board), top)
    click.echo(", ".join(f"{count} {cell}" for cell, count in report.cells.items()))
    click.echo(report.describe(paths, steps=steps))
    raise SystemExit(0 if report.fits else 1)


if __name__ == "__main__":
    main()

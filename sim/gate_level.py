"""The netlist that Yosys makes for the 7 series, joined with models of its cells for a simulator."""

import re
import tempfile
from collections import Counter
from pathlib import Path

from accelc.sim.cache import cached, digest
from accelc.sim.harness_backend import HARNESS_FOLDER
from accelc.sim.synthesis import SYNTHESIS
from accelc.sim.tools import find_yosys

BLOCK_RAMS = ("RAMB18E1", "RAMB36E1")
MODEL_PREFIX = "MODEL_"
NETLIST, CELLS = "netlist.v", "cells.v"

_CONTENTS = re.compile(r"^ *\.INITP?_\w+\(\d+'[hb][0x]+\),\n", re.MULTILINE)
_BLOCK_RAM = re.compile(rf"^  {MODEL_PREFIX}\w+ #\(.*?^  \)", re.MULTILINE | re.DOTALL)
_CELL = re.compile(rf"^  (?:{MODEL_PREFIX})?([A-Z]\w+) (?:#\(|\S+ +\()$", re.MULTILINE)


def _synthesized(verilog: str, top: str) -> Path:
    script = [
        "read_verilog design.v",
        f"{SYNTHESIS} -top {top}",
        "delete t:$scopeinfo",
        *(f"chtype -map {cell} {MODEL_PREFIX}{cell}" for cell in BLOCK_RAMS),
        # One wire for each bit, or Verilator sees loops through the wide ones.
        "splitnets",
        "rename -hide",
        "opt_clean -purge",
        f"write_verilog -noattr {NETLIST}",
        f"write_file {CELLS} +/xilinx/cells_sim.v",
    ]
    yosys = find_yosys()

    def run_yosys(entry: Path) -> None:
        with tempfile.TemporaryDirectory(prefix="accelc-") as scratch:
            folder = Path(scratch)
            (folder / "design.v").write_text(verilog, encoding="utf-8")
            yosys.run(["-q", "-p", "; ".join(script)], folder)
            for name in (NETLIST, CELLS):
                (entry / name).write_bytes((folder / name).read_bytes())

    return cached("netlists", digest(yosys.version, verilog, *script), run_yosys)


def gate_level(verilog: str, top: str) -> tuple[str, Counter[str]]:
    """The Verilog, and how many cells of each kind it has. Every model but the block RAMs' is Yosys's own."""
    folder = _synthesized(verilog, top)
    netlist, cells, block_rams = (
        path.read_text(encoding="utf-8")
        for path in (folder / NETLIST, folder / CELLS, HARNESS_FOLDER / "block_ram.v")
    )
    # Block RAMs with other contents than these would keep their parameters, which the model refuses.
    netlist = _BLOCK_RAM.sub(lambda cell: _CONTENTS.sub("", cell[0]), netlist)
    # Yosys leaves RSTD open on a DSP that registers only its pre-adder's sum. An open input is low in
    # AMD's models, but Verilator would give it a random level.
    models = ["`unconnected_drive pull0", cells, block_rams, "`nounconnected_drive"]
    return "\n".join([*models, netlist]), Counter(_CELL.findall(netlist))

"""`accelc synth`."""

import os

from accelc.compiler.build import load_build
from accelc.sim.synthesis import SynthesisReport, synthesize


def synth(build: str | os.PathLike[str]) -> SynthesisReport:
    """Synthesizes the build's Verilog with Yosys. A core that does not fit gets a report that says why."""
    loaded = load_build(build)
    return synthesize(loaded.verilog, loaded.board)

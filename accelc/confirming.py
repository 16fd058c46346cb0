"""`accelc sweep --confirm`: points of the front, on the RTL and in Yosys."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from accelc.compiler.explore.folder import journal_key
from accelc.compiler.explore.planning import code_digest
from accelc.compiler.explore.points import Confirmation, Point
from accelc.compiler.explore.sweep import Sweeper
from accelc.compiler.explore.workload import Workload
from accelc.compiling import compile_model
from accelc.core_cache import core_verilog
from accelc.sim.synthesis import synthesize
from accelc.verifying import verify


def _simulate(sweeper: Sweeper, point: Point, workload: Workload, scratch: Path) -> dict[str, Any]:
    """Kept in the journal, so that a resumed sweep does not repeat it."""
    key = journal_key(code_digest(("sim",)), sweeper.key(workload, point.board.architecture))
    if key not in sweeper.folder.results:
        board = scratch / "board.toml"
        board.write_text(point.board.text, encoding="utf-8")
        # Neither cycles nor equality with golden depend on how well generated images calibrate the model.
        report = compile_model(
            workload.path,
            board,
            scratch / "build",
            arch=point.arch,
            input_shapes=workload.input_shapes,
            engines=sweeper.engines,
            min_sqnr=-math.inf,
        )
        run = verify(report.build.folder)
        failures = [f"{workload.name}: {failure}" for failure in run.failures]
        sweeper.folder.record(
            {key: {"cycles": run.cycles, "mismatches": run.mismatches, "failures": failures}}
        )
    result: dict[str, Any] = sweeper.folder.results[key]
    return result


def confirm_points(sweeper: Sweeper, points: Sequence[Point], progress: bool) -> dict[str, Point]:
    """Each with its confirmation, by name. This runs here, also where a cluster did the estimates."""
    confirmed = {}
    for point in tqdm(points, "confirm", unit="point", disable=not progress):
        with tempfile.TemporaryDirectory(prefix="accelc-") as name:
            scratch = Path(name)
            runs = [_simulate(sweeper, point, workload, scratch) for workload in sweeper.workloads]
            (scratch / "core.v").write_text(core_verilog(point.board.architecture), encoding="utf-8")
            synthesis = synthesize(scratch / "core.v", point.board)
        confirmation = Confirmation(
            cycles_by_model=tuple(run["cycles"] for run in runs),
            mismatches=sum(run["mismatches"] for run in runs),
            resources=synthesis.used,
            failures=(*(failure for run in runs for failure in run["failures"]), *synthesis.failures),
        )
        confirmed[point.name] = replace(point, confirmation=confirmation)
    return confirmed

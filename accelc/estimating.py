"""`accelc estimate`."""

import os
from pathlib import Path

from accelc.boards.board import select_board
from accelc.compiler.explore.estimate import Estimate, estimate_workload
from accelc.compiler.explore.workload import check_engines, load_workload
from accelc.compiler.files import write_text
from accelc.compiler.frontend.onnx_file import InputShapes
from accelc.compiler.schedule.network import Engines

PathLike = str | os.PathLike[str]


def estimate(
    model: PathLike,
    board: PathLike = "ax7z020",
    *,
    arch: PathLike | None = None,
    input_shapes: InputShapes | None = None,
    engines: Engines = "auto",
    report: PathLike | None = None,
) -> Estimate:
    """Latency and resources without simulation, synthesis or calibration.

    An architecture that does not fit gets an estimate that says why, and what would. `report` is an
    HTML file to write.
    """
    check_engines(engines)
    target = select_board(board, arch)
    result = estimate_workload(load_workload(Path(model), input_shapes or {}), target, engines)
    if report is not None:
        # matplotlib takes a while to import, and most estimates draw nothing.
        from accelc.compiler.reports.network_page import network_report

        write_text(Path(report), network_report(result))
    return result

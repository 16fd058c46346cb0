"""`accelc sweep`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from accelc.boards.board import select_board
from accelc.compiler.explore.estimate import Estimate, estimate_workload
from accelc.compiler.explore.folder import SweepFolder
from accelc.compiler.explore.results import Sweep
from accelc.compiler.explore.space import Ranges, default_space, given_space
from accelc.compiler.explore.sweep import Sweeper
from accelc.compiler.explore.workload import check_engines, load_workloads
from accelc.compiler.files import write_text
from accelc.compiler.frontend.onnx_file import InputShapes
from accelc.compiler.reports.sweep_page import sweep_report
from accelc.compiler.schedule.network import Engines
from accelc.errors import InputError

PathLike = str | os.PathLike[str]


def sweep(
    models: PathLike | Sequence[PathLike],
    board: PathLike = "ax7z020",
    output: PathLike = "sweep",
    *,
    ranges: Ranges | None = None,
    arch: PathLike | None = None,
    input_shapes: InputShapes | None = None,
    engines: Engines = "auto",
    confirm: int = 0,
    scheduler: str | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Sweep:
    """Estimates many architectures, and writes a file for each, a CSV and a report into `output`.

    The space is the product of `ranges`, or else a default one, around `arch` or the board's default.
    `confirm` takes that many of the front, from the fastest, through the RTL and Yosys. `scheduler` is the
    address of a Dask cluster; without it `workers` processes run here, by default one for each core.
    """
    check_engines(engines)
    paths = [Path(models)] if isinstance(models, str | os.PathLike) else list(map(Path, models))
    if not paths:
        raise InputError("there is nothing to sweep: name at least one ONNX file")
    if confirm < 0 or (workers is not None and workers < 1):
        raise InputError("--confirm must be 0 or more, and --workers 1 or more")
    if scheduler and workers:
        raise InputError("a cluster has its own workers: give --scheduler or --workers, not both")
    target = select_board(board, arch)
    architectures = given_space(target.architecture, ranges) if ranges else default_space(target)
    workloads = load_workloads(paths, input_shapes or {})
    sweeper = Sweeper(workloads, target, engines, SweepFolder(Path(output), architectures))
    result = sweeper.run(architectures, scheduler, workers, progress)
    result.write_csv()
    if confirm:
        from accelc.confirming import confirm_points

        confirmed = confirm_points(sweeper, result.front[:confirm], progress)
        result = replace(result, points=tuple(confirmed.get(point.name, point) for point in result.points))
        result.write_csv()
    write_text(result.report, sweep_report(result, _slowest_on_the_best(result, engines)))
    return result


def _slowest_on_the_best(result: Sweep, engines: Engines) -> Estimate | None:
    if (best := result.best) is None:
        return None
    workload, _ = max(zip(result.workloads, best.cycles_by_model, strict=True), key=lambda pair: pair[1] or 0)
    return estimate_workload(workload, best.board, engines)

"""`accelc compile`."""

import os
from dataclasses import replace
from pathlib import Path

from accelc.boards.board import select_board
from accelc.compiler.accuracy import layer_accuracy
from accelc.compiler.build import Build, BuiltPart, check_destination, write_build
from accelc.compiler.driver import Job, run_stages
from accelc.compiler.explore.estimate import estimate_plans
from accelc.compiler.explore.workload import Workload, check_engines
from accelc.compiler.frontend.onnx_file import InputShapes
from accelc.compiler.inputs.options import ImageOptions
from accelc.compiler.inputs.samples import Source
from accelc.compiler.report import CompileReport
from accelc.compiler.reports.network_page import network_report
from accelc.compiler.schedule.generate import tables_of
from accelc.compiler.schedule.network import Engines
from accelc.core_cache import core_verilog, preparing
from accelc.deploying import deploy
from accelc.errors import CheckFailed

PathLike = str | os.PathLike[str]

USABLE_SQNR_DB = 20.0


def compile_model(
    model: PathLike,
    board: PathLike = "ax7z020",
    output: PathLike = "build",
    *,
    calib: Source | None = None,
    arch: PathLike | None = None,
    input_shapes: InputShapes | None = None,
    options: ImageOptions | None = None,
    engines: Engines = "auto",
    min_sqnr: float = USABLE_SQNR_DB,
    dump: PathLike | None = None,
    allow_oversize: bool = False,
) -> CompileReport:
    """Compiles an ONNX file into the build folder `output`.

    `input_shapes` is by input name, or by None for the only input. `dump` is a folder for each stage's text.
    An architecture that is estimated not to fit the board raises CheckFailed, unless `allow_oversize`.
    """
    check_engines(engines)
    path, folder, target = Path(model), Path(output), select_board(board, arch)
    if not allow_oversize and (misfit := target.misfit):
        raise CheckFailed(f"{misfit}. --allow-oversize compiles it all the same")
    check_destination(folder)
    job = Job(
        path, input_shapes or {}, target, calib, options or ImageOptions(), engines, min_sqnr, core_verilog
    )
    with preparing(target.architecture):
        seconds = run_stages(job, None if dump is None else Path(dump))
    parts = tuple(
        BuiltPart(part.interface, part.graph, program, number)
        for number, (part, program) in enumerate(zip(job.parts, job.programs, strict=True), 1)
    )
    build = Build(folder, target, parts, job.options, job.input_ranges)
    deployment = deploy(build, [part.last_frame for part in job.parts])
    report = CompileReport(
        model=path.name,
        build=build,
        gop=job.models[0].gop,
        host_ops=tuple(dict.fromkeys(name for part in job.models for name in part.host_ops)),
        host_reasons=tuple(dict.fromkeys(line for part in job.models for line in part.host_reasons)),
        host_costs=job.host_costs,
        calibration=job.calibration.description,
        accuracy=job.accuracy,
        reference=job.reference,
        stage_seconds=seconds,
        board_limits=deployment.limits,
    )
    write_build(build, job.verilog, job.float_graphs, report.facts(), _page(job, report), deployment.files)
    return report


def _page(job: Job, report: CompileReport) -> str:
    workload = Workload(job.path, job.input_shapes, report.gop, report.host_ops, tuple(job.float_graphs))
    plans = (
        replace(plan, tables=tables_of(part.graph)) for plan, part in zip(job.plans, job.parts, strict=True)
    )
    accuracy = layer_accuracy(job.float_graphs, job.parts, [job.calibration.held_aside.read(0)])
    return network_report(estimate_plans(workload, job.board, plans), accuracy, report.sqnr_db)

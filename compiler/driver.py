"""The compiler, as a flat list of stages."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from accelc.boards.board import Board
from accelc.compiler.accuracy import (
    DISCRETE_OPS,
    Accuracy,
    accuracy_before_tail,
    layer_accuracy,
    output_accuracy,
)
from accelc.compiler.calibration import Calibration, prepare_calibration
from accelc.compiler.files import write_text
from accelc.compiler.float_model import FloatModel
from accelc.compiler.frontend.importer import import_onnx
from accelc.compiler.frontend.model import ImportedModel
from accelc.compiler.frontend.onnx_file import InputShapes
from accelc.compiler.frontend.passes import PASSES
from accelc.compiler.frontend.tail import RuntimeFailure
from accelc.compiler.inputs.dataset import DATASET_SUFFIXES, load_dataset
from accelc.compiler.inputs.options import ImageOptions, options_from_metadata
from accelc.compiler.inputs.samples import Source, as_path
from accelc.compiler.interface import Interface
from accelc.compiler.listings import describe_graph, describe_layer_accuracy
from accelc.compiler.program import Program
from accelc.compiler.quantize import quantize
from accelc.compiler.schedule.generate import generate_program
from accelc.compiler.schedule.network import Engines
from accelc.compiler.schedule.plan import Plan, plan_schedule
from accelc.errors import CheckFailed
from accelc.golden.graph import Array, QuantizedGraph
from accelc.hw.architecture import Architecture
from accelc.hw.isa import disassemble

WORST_LAYERS_NAMED = 3


@dataclass
class Job:
    """What was asked for, and then what each stage adds."""

    path: Path
    input_shapes: InputShapes
    board: Board
    calib: Source | None
    options: ImageOptions
    engines: Engines
    min_sqnr: float
    verilog_for: Callable[[Architecture], str]

    model: ImportedModel = field(init=False)
    float_model: FloatModel = field(init=False)
    calibration: Calibration = field(init=False)
    plan: Plan = field(init=False)
    quantized: QuantizedGraph = field(init=False)
    input_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    accuracy: Accuracy = field(init=False)
    reference: str = field(init=False)
    program: Program = field(init=False)
    verilog: str = field(init=False)


class Stage(NamedTuple):
    name: str
    run: Callable[[Job], None]
    dump: Callable[[Job], str]


def _import(job: Job) -> None:
    job.model = import_onnx(job.path, job.input_shapes)
    job.float_model = FloatModel(job.path, job.input_shapes)
    job.options = job.options.over(options_from_metadata(job.model.metadata))


def _transform(rewrite: Callable[[ImportedModel], ImportedModel], job: Job) -> None:
    job.model = rewrite(job.model)


def _choose_calibration(job: Job) -> None:
    job.calibration = prepare_calibration(
        job.calib, job.model.graph, job.model.inputs, job.options, job.float_model.byte_ranges
    )
    path = as_path(job.calib)
    if path and path.suffix.lower() in DATASET_SUFFIXES and path.is_file():
        job.options = job.options.over(ImageOptions(names=load_dataset(path).names))


def _list_calibration(job: Job) -> str:
    lines = [f"used: {sample.name}" for sample in job.calibration.samples]
    lines += [f"held aside: {sample.name}" for sample in job.calibration.held_aside]
    return "\n".join([job.calibration.description, *lines])


def _plan(job: Job) -> None:
    job.plan = plan_schedule(job.model.graph, job.board.architecture, job.board, job.engines)


def _quantize(job: Job) -> None:
    calibration, interface = job.calibration, Interface.of(job.model)

    def tensors() -> Iterator[dict[str, Array]]:
        for sample in calibration.samples:
            for name, values in sample.inputs.items():
                low, high = job.input_ranges.get(name, (float("inf"), float("-inf")))
                job.input_ranges[name] = min(low, float(values.min())), max(high, float(values.max()))
            yield interface.tensors(sample.inputs)

    job.quantized = quantize(
        job.model.graph,
        tensors(),
        job.plan.winograd_convs,
        input_bounds=calibration.input_bounds,
        headrooms=calibration.headrooms,
    )


def _measure_accuracy(job: Job) -> None:
    against = job.quantized, Interface.of(job.model), job.calibration.held_aside
    job.reference = "the float graph, before the CPU's tail"
    if DISCRETE_OPS.isdisjoint(job.model.host_ops):
        try:
            job.accuracy = output_accuracy(job.float_model.run, *against)
        except RuntimeFailure:
            job.reference = "the float graph, since onnxruntime cannot run this file"
        else:
            if job.accuracy.outputs:
                job.reference = "onnxruntime"
                return
    job.accuracy = accuracy_before_tail(job.model.graph, *against)


def _list_accuracy(job: Job) -> str:
    layers = layer_accuracy(
        job.model.graph, job.quantized, Interface.of(job.model), job.calibration.held_aside
    )
    return describe_layer_accuracy(job.quantized, layers)


def _refuse_unusable(job: Job) -> None:
    output, db = min(job.accuracy.outputs.items(), key=lambda item: item[1])
    if db >= job.min_sqnr:
        return
    layers = layer_accuracy(
        job.model.graph, job.quantized, Interface.of(job.model), job.calibration.held_aside
    )
    worst = sorted(layers, key=lambda layer: -layer.lost_db)[:WORST_LAYERS_NAMED]
    named = ", ".join(
        f"{layer.name!r} (falls to {layer.sqnr_db:.1f} dB, {layer.saturations} saturations)"
        for layer in worst
    )
    raise CheckFailed(
        f"the output {output!r} has an SQNR of {db:.1f} dB, below {job.min_sqnr:g}, so no build was written. "
        f"The layers that lose most are {named}. Give --calib with more inputs like the real ones, and check "
        "the image options; --min-sqnr accepts less"
    )


def _generate_program(job: Job) -> None:
    job.program = generate_program(job.quantized, job.plan)


def _generate_verilog(job: Job) -> None:
    job.verilog = job.verilog_for(job.board.architecture)


def _list_graph(job: Job) -> str:
    return describe_graph(job.model.graph)


STAGES = (
    Stage("import", _import, _list_graph),
    *(Stage(name, partial(_transform, rewrite), _list_graph) for name, rewrite in PASSES),
    Stage("calibration", _choose_calibration, _list_calibration),
    Stage("plan", _plan, lambda job: job.plan.describe()),
    Stage("quantize", _quantize, lambda job: describe_graph(job.quantized)),
    Stage("accuracy", _measure_accuracy, _list_accuracy),
    Stage("check", _refuse_unusable, lambda job: str(job.accuracy)),
    Stage("program", _generate_program, lambda job: disassemble(job.program.instructions)),
    Stage("verilog", _generate_verilog, lambda job: job.verilog),
)


def run_stages(job: Job, dump: Path | None = None) -> dict[str, float]:
    """Returns the seconds that each took. `dump` is a folder for their results."""
    seconds = {}
    for number, stage in enumerate(STAGES):
        start = time.perf_counter()
        stage.run(job)
        seconds[stage.name] = time.perf_counter() - start
        if dump is not None:
            write_text(dump / f"{number:02}-{stage.name}.txt", stage.dump(job))
    return seconds

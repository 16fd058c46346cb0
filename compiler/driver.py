"""The compiler, as a flat list of stages."""

import math
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from accelc.boards.board import Board
from accelc.compiler.accuracy import (
    DISCRETE_OPS,
    Accuracy,
    accuracy_before_tail,
    layer_accuracy,
    output_accuracy,
)
from accelc.compiler.calibration import Calibration, prepare_calibration
from accelc.compiler.chain import Part, finish_in_float
from accelc.compiler.files import write_npz, write_text
from accelc.compiler.float_model import FloatModel
from accelc.compiler.frontend.importer import import_programs
from accelc.compiler.frontend.model import ImportedModel
from accelc.compiler.frontend.onnx_file import InputShapes
from accelc.compiler.frontend.passes import PASSES
from accelc.compiler.frontend.tail import RuntimeFailure
from accelc.compiler.host_cost import HostCost, describe_host_costs, measure_host
from accelc.compiler.inputs.dataset import DATASET_SUFFIXES, load_dataset
from accelc.compiler.inputs.options import ImageOptions, options_from_metadata
from accelc.compiler.inputs.samples import Sample, Source, as_path
from accelc.compiler.interface import Interface
from accelc.compiler.listings import by_program, describe_graph, describe_layer_accuracy
from accelc.compiler.program import Program
from accelc.compiler.quantize import quantize
from accelc.compiler.quantize.statistics import Interval
from accelc.compiler.schedule.generate import generate_program
from accelc.compiler.schedule.network import Engines
from accelc.compiler.schedule.plan import Plan, plan_schedule
from accelc.compiler.stored_ranges import read_ranges
from accelc.errors import CheckFailed
from accelc.golden.activations import STEEP
from accelc.golden.graph import Array, Graph, Layer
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

    models: list[ImportedModel] = field(init=False)
    """One for each accelerator program, as are `plans`, `parts` and `programs`."""
    float_model: FloatModel = field(init=False)
    calibration: Calibration = field(init=False)
    stored_ranges: dict[str, Interval] = field(default_factory=dict)
    host_costs: list[HostCost] = field(init=False)
    plans: list[Plan] = field(init=False)
    parts: list[Part] = field(default_factory=list)
    input_ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    accuracy: Accuracy = field(init=False)
    reference: str = field(init=False)
    programs: list[Program] = field(init=False)
    verilog: str = field(init=False)

    @property
    def float_graphs(self) -> list[Graph]:
        return [model.graph for model in self.models]


class Stage(NamedTuple):
    name: str
    run: Callable[[Job], None]
    dump: Callable[[Job], str]


def _import(job: Job) -> None:
    job.models = list(import_programs(job.path, job.input_shapes))
    job.float_model = FloatModel(job.path, job.input_shapes)
    job.options = job.options.over(options_from_metadata(job.models[0].metadata))


def _transform(rewrite: Callable[[ImportedModel], ImportedModel], job: Job) -> None:
    job.models = list(map(rewrite, job.models))


def _choose_calibration(job: Job) -> None:
    largest = max(job.float_graphs, key=lambda graph: sum(map(math.prod, graph.shapes.values())))
    job.calibration = prepare_calibration(
        job.calib, largest, Interface.of(job.models[0]).inputs, job.options, job.float_model.byte_ranges
    )
    job.stored_ranges = read_ranges(job.models[0]) if job.calib is None else {}
    if job.stored_ranges:
        description = f"the model's stored ranges, and {len(job.calibration.samples)} generated images"
        job.calibration = replace(job.calibration, description=description)
    path = as_path(job.calib)
    if path and path.suffix.lower() in DATASET_SUFFIXES and path.is_file():
        job.options = job.options.over(ImageOptions(names=load_dataset(path).names))


def _list_calibration(job: Job) -> str:
    lines = [f"used: {sample.name}" for sample in job.calibration.samples]
    lines += [f"held aside: {sample.name}" for sample in job.calibration.held_aside]
    return "\n".join([job.calibration.description, *lines])


def _measure_host(job: Job) -> None:
    job.host_costs = measure_host(job.models, job.calibration.held_aside.read(0))


def _plan(job: Job) -> None:
    board = job.board
    job.plans = [plan_schedule(graph, board.architecture, board, job.engines) for graph in job.float_graphs]


def _noting_ranges(job: Job) -> Iterator[Sample]:
    for sample in job.calibration.samples:
        for name, values in sample.inputs.items():
            low, high = job.input_ranges.get(name, (float("inf"), float("-inf")))
            job.input_ranges[name] = min(low, float(values.min())), max(high, float(values.max()))
        yield sample


def _float_inputs(
    model: ImportedModel, samples: Iterable[Sample], passed_on: Path | None
) -> Iterator[dict[str, Array]]:
    """What the next program needs goes to files in `passed_on`, since it can take gigabytes."""
    interface = Interface.of(model)
    for index, sample in enumerate(map(interface.begin, samples)):
        if passed_on:
            write_npz(passed_on / f"{index}.npz", finish_in_float(interface, model.graph, sample).inputs)
        yield interface.tensors(sample.inputs)


def _passed_on(folder: Path, count: int) -> Iterator[Sample]:
    for index in range(count):
        with np.load(folder / f"{index}.npz") as archive:
            values = dict(archive)
        yield Sample("a calibration input", values)


def _quantize(job: Job) -> None:
    calibration, samples = job.calibration, _noting_ranges(job)
    with tempfile.TemporaryDirectory(prefix="accelc-") as scratch:
        for model, plan in zip(job.models, job.plans, strict=True):
            graph = quantize(
                model.graph,
                _float_inputs(model, samples, None if model is job.models[-1] else Path(scratch)),
                plan.winograd_convs,
                input_bounds={} if job.parts else calibration.input_bounds,
                seen_before={} if job.parts else job.stored_ranges,
                headrooms=calibration.headrooms,
            )
            job.parts.append(Part(Interface.of(model), graph))
            samples = _passed_on(Path(scratch), len(calibration.samples))


def _measure_accuracy(job: Job) -> None:
    against, last = (job.parts, job.calibration.held_aside), job.models[-1]
    job.reference = "the float graph, before the CPU's tail"
    if last.tail is None or DISCRETE_OPS.isdisjoint(last.host_ops):
        try:
            job.accuracy = output_accuracy(job.float_model.run, *against)
        except RuntimeFailure:
            job.reference = "the float graph, since onnxruntime cannot run this file"
        else:
            if job.accuracy.outputs:
                job.reference = "onnxruntime"
                return
    job.accuracy = accuracy_before_tail(job.float_graphs, *against)


def _list_accuracy(job: Job) -> str:
    layers = layer_accuracy(job.float_graphs, job.parts, job.calibration.held_aside)
    return describe_layer_accuracy(job.parts, layers)


def _refuse_unusable(job: Job) -> None:
    output, db = min(job.accuracy.outputs.items(), key=lambda item: item[1])
    if db >= job.min_sqnr:
        return
    layers = chain(*layer_accuracy(job.float_graphs, job.parts, job.calibration.held_aside))
    worst = sorted(layers, key=lambda layer: -layer.lost_db)[:WORST_LAYERS_NAMED]
    named = ", ".join(
        f"{layer.name!r} (falls to {layer.sqnr_db:.1f} dB, {layer.saturations} saturations)"
        for layer in worst
    )
    remedy = "Give --calib with more inputs like the real ones, and check the image options"
    ops = chain(*(graph.ops for graph in job.float_graphs))
    steep = {op.name for op in ops if isinstance(op, Layer) and op.activation.name in STEEP}
    if worst[0].name in steep:
        remedy += (
            ". The first is a reciprocal, a power, an exponential or a logarithm. 16 bits cannot hold values "
            "that differ by thousands of times, so narrow them in the model, as a larger epsilon does"
        )
    raise CheckFailed(
        f"the output {output!r} has an SQNR of {db:.1f} dB, below {job.min_sqnr:g}, so no build was written. "
        f"The layers that lose most are {named}. {remedy}; --min-sqnr accepts less"
    )


def _generate_program(job: Job) -> None:
    job.programs = [
        generate_program(part.graph, plan) for part, plan in zip(job.parts, job.plans, strict=True)
    ]


def _list_programs(job: Job) -> str:
    return by_program(disassemble(program.instructions) for program in job.programs)


def _generate_verilog(job: Job) -> None:
    job.verilog = job.verilog_for(job.board.architecture)


def _list_graph(job: Job) -> str:
    return by_program(map(describe_graph, job.float_graphs))


STAGES = (
    Stage("import", _import, _list_graph),
    *(Stage(name, partial(_transform, rewrite), _list_graph) for name, rewrite in PASSES),
    Stage("calibration", _choose_calibration, _list_calibration),
    Stage("cpu", _measure_host, lambda job: describe_host_costs(job.host_costs) or "nothing"),
    Stage("plan", _plan, lambda job: by_program(plan.describe() for plan in job.plans)),
    Stage("quantize", _quantize, lambda job: by_program(describe_graph(part.graph) for part in job.parts)),
    Stage("accuracy", _measure_accuracy, _list_accuracy),
    Stage("check", _refuse_unusable, lambda job: str(job.accuracy)),
    Stage("program", _generate_program, _list_programs),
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

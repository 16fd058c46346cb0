"""A model as far as the scheduler needs it: no calibration, and no quantizer."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from accelc.compiler.frontend.importer import import_programs
from accelc.compiler.frontend.onnx_file import InputShapes, input_types, read_model
from accelc.compiler.frontend.passes import PASSES
from accelc.compiler.schedule.network import Engines
from accelc.errors import InputError
from accelc.golden.graph import Graph


@dataclass(frozen=True, eq=False)
class Workload:
    path: Path
    input_shapes: InputShapes
    gop: float
    host_ops: tuple[str, ...]
    graphs: tuple[Graph, ...]
    """One for each accelerator program."""

    @property
    def name(self) -> str:
        return self.path.name


def check_engines(engines: str) -> None:
    if engines not in get_args(Engines):
        raise InputError(f"--engines is {engines!r}: choose from {', '.join(get_args(Engines))}")


def load_workload(path: Path, input_shapes: InputShapes) -> Workload:
    models = list(import_programs(path, input_shapes))
    for _, rewrite in PASSES:
        models = list(map(rewrite, models))
    host_ops = tuple(dict.fromkeys(name for model in models for name in model.host_ops))
    return Workload(path, input_shapes, models[0].gop, host_ops, tuple(model.graph for model in models))


def _own_shapes(path: Path, given: InputShapes) -> InputShapes:
    """Those for inputs that the model has, and none if it leaves no size open."""
    try:
        graph = read_model(path).graph
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    try:
        input_types(graph, {})
    except InputError:
        names = {None, *(value.name for value in graph.input)}
        return {name: shape for name, shape in given.items() if name in names}
    return {}


def load_workloads(paths: Sequence[Path], input_shapes: InputShapes) -> list[Workload]:
    """Among several models, a shape goes to each that leaves that input open."""
    if len(paths) == 1 or not input_shapes:
        return [load_workload(path, input_shapes) for path in paths]
    shapes = [_own_shapes(path, input_shapes) for path in paths]
    for name in input_shapes:
        if not any(name in own for own in shapes):
            called = "" if name is None else f" called {name!r}"
            raise InputError(f"no model has an input{called} with open sizes: leave out that --input-shape")
    return list(map(load_workload, paths, shapes))

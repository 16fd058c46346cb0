"""The build folder. docs/usage.md lists its files."""

import json
import os
import zipfile
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from accelc.boards.board import Board, load_board
from accelc.compiler.files import scratch_folder, write_text
from accelc.compiler.frontend.model import InputPort, OutputPort
from accelc.compiler.graph_file import load_graph, save_graph
from accelc.compiler.inputs.options import ImageOptions
from accelc.compiler.interface import Interface
from accelc.compiler.listings import describe_schedule
from accelc.compiler.program import LayerSchedule, Program
from accelc.errors import InputError
from accelc.golden.graph import Graph, QuantizedGraph
from accelc.hw.architecture import Architecture

FORMAT = "accelc build"
FORMAT_VERSION = 1

MANIFEST = "manifest.json"
VERILOG = "accelc_core.v"
INSTRUCTIONS = "program.bin"
WEIGHTS = "weights.bin"
SCHEDULE = "schedule.txt"
SCHEDULE_DATA = "schedule.json"
QUANTIZED_GRAPH = "quantized_graph.npz"
FLOAT_GRAPH = "float_graph.npz"
TAIL = "tail.onnx"
FILES = (VERILOG, INSTRUCTIONS, WEIGHTS, SCHEDULE, SCHEDULE_DATA, QUANTIZED_GRAPH, FLOAT_GRAPH, TAIL)

DAMAGE = (OSError, ValueError, KeyError, TypeError, AttributeError, EOFError, zipfile.BadZipFile)


@dataclass(frozen=True, eq=False)
class Build:
    folder: Path
    board: Board
    """With the architecture that the build was compiled for."""
    interface: Interface
    graph: QuantizedGraph
    program: Program
    options: ImageOptions
    input_ranges: Mapping[str, tuple[float, float]]
    """By ONNX name: what calibration covered."""

    @property
    def verilog(self) -> Path:
        return self.folder / VERILOG

    def float_graph(self) -> Graph:
        try:
            return load_graph(self.folder / FLOAT_GRAPH)
        except DAMAGE as error:
            raise _damaged(self.folder, error) from error


def _damaged(folder: Path, cause: object) -> InputError:
    return InputError(f"the build {folder} is damaged ({cause}): compile it again")


def _own_manifest(folder: Path) -> dict[str, Any] | None:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return None
    return manifest if isinstance(manifest, dict) and manifest.get("format") == FORMAT else None


def check_destination(folder: Path) -> list[str]:
    """Refuses a folder where a build would replace someone else's file. Returns the old build's files."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(f"{folder} is a file: name a folder for the build")
    manifest = _own_manifest(folder)
    own = (
        [] if manifest is None else [MANIFEST, *(name for name in FILES if name in manifest.get("files", ()))]
    )
    for name in (MANIFEST, *FILES):
        if os.path.lexists(folder / name) and (name not in own or (folder / name).is_dir()):
            raise InputError(
                f"{folder / name} is not part of an accelc build: move it, or name another folder"
            )
    return own


def _manifest(build: Build, report: Mapping[str, Any]) -> dict[str, Any]:
    def tensor(port: InputPort | OutputPort) -> dict[str, Any]:
        return {
            "port": asdict(port),
            "shape": build.graph.shapes[port.tensor],
            "offset": build.program.tensor_offsets[port.tensor],
            "fraction_bits": build.graph.fraction_bits[port.tensor].tolist(),
        }

    return {
        "accelc": version("accelc"),
        "board": build.board.name,
        "architecture": asdict(build.board.architecture),
        "core_id": build.board.architecture.identifier,
        "memory": {
            "bytes": build.program.memory_bytes,
            "program_bytes": len(build.program.instructions),
            "weights_offset": build.program.weights_offset,
            "weights_bytes": len(build.program.weights),
        },
        "image_options": build.options.given,
        "inputs": [
            tensor(port) | {"range": build.input_ranges[port.name]} for port in build.interface.inputs
        ],
        "outputs": [tensor(port) for port in build.interface.outputs],
        "model_outputs": build.interface.output_names,
        "report": report,
    }


def write_build(build: Build, verilog: str, float_graph: Graph, report: Mapping[str, Any]) -> None:
    """Nothing in the folder changes until every file is written, and other people's files stay."""
    folder, program = build.folder, build.program
    previous = check_destination(folder)
    schedule = {name: value for name, value in vars(program).items() if not isinstance(value, bytes)}
    contents = {
        VERILOG: verilog.encode(),
        INSTRUCTIONS: program.instructions,
        WEIGHTS: program.weights,
        SCHEDULE: describe_schedule(build.graph, program).encode(),
        SCHEDULE_DATA: json.dumps(schedule, default=asdict).encode(),
    } | ({} if build.interface.tail is None else {TAIL: build.interface.tail})
    names = [*contents, QUANTIZED_GRAPH, FLOAT_GRAPH]
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "files": names}
    with scratch_folder(folder, folder if folder.exists() else folder.parent) as scratch:
        staged = scratch / "build"
        staged.mkdir()
        for name, content in contents.items():
            (staged / name).write_bytes(content)
        save_graph(build.graph, staged / QUANTIZED_GRAPH)
        save_graph(float_graph, staged / FLOAT_GRAPH)
        (staged / MANIFEST).write_text(
            json.dumps(header | _manifest(build, report), indent=1), encoding="utf-8"
        )
        if not folder.exists():
            staged.rename(folder)
            return
        # If the process dies among these renames, the folder reads as unfinished, never as a mixture.
        write_text(folder / MANIFEST, json.dumps(header | {"files": names + previous, "unfinished": True}))
        for name in names:
            os.replace(staged / name, folder / name)
        for name in set(previous) - {MANIFEST, *names}:
            (folder / name).unlink(missing_ok=True)
        os.replace(staged / MANIFEST, folder / MANIFEST)


def _tuples(value: Any) -> Any:
    """JSON's lists as the tuples that they were."""
    if isinstance(value, dict):
        return {name: _tuples(item) for name, item in value.items()}
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _read(folder: Path, manifest: dict[str, Any]) -> Build:
    schedule = _tuples(json.loads((folder / SCHEDULE_DATA).read_bytes()))
    schedule["layers"] = tuple(LayerSchedule(**layer) for layer in schedule["layers"])
    program = Program((folder / INSTRUCTIONS).read_bytes(), (folder / WEIGHTS).read_bytes(), **schedule)
    sizes = manifest["memory"]["program_bytes"], manifest["memory"]["weights_bytes"]
    if (len(program.instructions), len(program.weights)) != sizes:
        raise ValueError(f"{INSTRUCTIONS} or {WEIGHTS} has the wrong size")
    graph = load_graph(folder / QUANTIZED_GRAPH)
    if not isinstance(graph, QuantizedGraph):
        raise TypeError(f"{QUANTIZED_GRAPH} is not quantized")
    interface = Interface(
        tuple(InputPort(**entry["port"]) for entry in manifest["inputs"]),
        tuple(OutputPort(**entry["port"]) for entry in manifest["outputs"]),
        manifest["model_outputs"],
        (folder / TAIL).read_bytes() if TAIL in manifest["files"] else None,
    )
    board = replace(load_board(manifest["board"]), architecture=Architecture(**manifest["architecture"]))
    ranges = {entry["port"]["name"]: entry["range"] for entry in manifest["inputs"]}
    return Build(folder, board, interface, graph, program, ImageOptions(**manifest["image_options"]), ranges)


def load_build(path: str | os.PathLike[str]) -> Build:
    folder = Path(path)
    manifest = _own_manifest(folder)
    if manifest is None:
        problem = "is not an accelc build" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {problem}: name a folder that `accelc compile` wrote")
    if manifest.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"the build {folder} has format version {manifest.get('format_version')}, and this accelc reads "
            f"version {FORMAT_VERSION}: compile it again"
        )
    if manifest.get("unfinished"):
        raise _damaged(folder, "its compile was interrupted")
    try:
        return _read(folder, _tuples(manifest))
    except DAMAGE as error:
        raise _damaged(folder, error) from error

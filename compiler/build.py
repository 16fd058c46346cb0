"""The build folder. docs/usage.md lists its files."""

import json
import os
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from accelc.boards.board import Board, load_board, parse_board
from accelc.compiler.chain import Part
from accelc.compiler.files import scratch_folder, write_text
from accelc.compiler.frontend.model import InputPort, OutputPort
from accelc.compiler.graph_file import load_graph, save_graph
from accelc.compiler.inputs.options import ImageOptions
from accelc.compiler.interface import Interface
from accelc.compiler.json_values import as_tuples
from accelc.compiler.listings import by_program, describe_schedule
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
HEAD = "head.onnx"
TAIL = "tail.onnx"
REPORT = "report.html"
FILES = (
    REPORT,
    VERILOG,
    INSTRUCTIONS,
    WEIGHTS,
    SCHEDULE,
    SCHEDULE_DATA,
    QUANTIZED_GRAPH,
    FLOAT_GRAPH,
    HEAD,
    TAIL,
)
DEPLOYMENT_FILE = re.compile(
    r"board\.bin|selftest\.bin|accelc\.pyz|vivado/\w+\.(tcl|v|xdc)|runtime/(\w+\.(c|h|dtsi)|Makefile)"
)
"""None of Vivado's results has such a name."""

CYCLE_LIMIT_FACTOR = 8
CYCLE_LIMIT_FLOOR = 200_000

DAMAGE = (OSError, ValueError, KeyError, TypeError, AttributeError, EOFError, zipfile.BadZipFile)


@dataclass(frozen=True, eq=False)
class BuiltPart(Part):
    program: Program
    number: int
    """From 1, in running order."""

    @property
    def cycle_limit(self) -> int:
        """For the core's watchdog."""
        return min(CYCLE_LIMIT_FACTOR * self.program.estimated_cycles + CYCLE_LIMIT_FLOOR, 2**32 - 1)


@dataclass(frozen=True, eq=False)
class Build:
    """`interface`, `graph` and `program` are those of the first part, which takes the model's inputs."""

    folder: Path
    board: Board
    """With the architecture that the build was compiled for."""
    parts: tuple[BuiltPart, ...]
    options: ImageOptions
    input_ranges: Mapping[str, tuple[float, float]]
    """By ONNX name: what calibration covered."""
    core_id: int | None = None
    """As stored. Unless it is the architecture's identifier, the programs have an older instruction set."""

    @property
    def interface(self) -> Interface:
        return self.parts[0].interface

    @property
    def graph(self) -> QuantizedGraph:
        return self.parts[0].graph

    @property
    def program(self) -> Program:
        return self.parts[0].program

    @property
    def estimated_cycles(self) -> int:
        return sum(part.program.estimated_cycles for part in self.parts)

    @property
    def verilog(self) -> Path:
        return self.folder / VERILOG

    def float_graphs(self) -> list[Graph]:
        try:
            return [load_graph(self.folder / numbered(FLOAT_GRAPH, part.number)) for part in self.parts]
        except DAMAGE as error:
            raise _damaged(self.folder, error) from error


def numbered(name: str, number: int) -> str:
    """A program's file: program.bin for the first, program.2.bin for the second."""
    stem, suffix = os.path.splitext(name)
    return name if number == 1 else f"{stem}.{number}{suffix}"


def _damaged(folder: Path, cause: object) -> InputError:
    return InputError(f"the build {folder} is damaged ({cause}): compile it again")


def _own_manifest(folder: Path) -> dict[str, Any] | None:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return None
    return manifest if isinstance(manifest, dict) and manifest.get("format") == FORMAT else None


def check_destination(folder: Path, names: Iterable[str] = FILES) -> list[str]:
    """Refuses a folder where a build would replace someone else's file. Returns the old build's files."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(f"{folder} is a file: name a folder for the build")
    manifest = _own_manifest(folder)
    listed = [] if manifest is None else list(map(str, manifest.get("files", ())))
    own = [MANIFEST] * (manifest is not None)
    own += [name for name in listed if re.sub(r"\.\d+(?=\.\w+$)", "", name) in FILES]
    own += filter(DEPLOYMENT_FILE.fullmatch, listed)
    for name in (MANIFEST, *names):
        path = folder / name
        if os.path.lexists(path.parent) and not path.parent.is_dir():
            path = path.parent
        elif not os.path.lexists(path) or (name in own and not path.is_dir()):
            continue
        raise InputError(f"{path} is not part of an accelc build: move it, or name another folder")
    return own


def _part_manifest(build: Build, part: BuiltPart) -> dict[str, Any]:
    interface, graph, program = part.interface, part.graph, part.program

    def tensor(port: InputPort | OutputPort) -> dict[str, Any]:
        return {
            "port": asdict(port),
            "shape": graph.shapes[port.tensor],
            "offset": program.tensor_offsets[port.tensor],
            "fraction_bits": graph.fraction_bits[port.tensor].tolist(),
        }

    return {
        "memory": {
            "bytes": program.memory_bytes,
            "program_bytes": len(program.instructions),
            "weights_offset": program.weights_offset,
            "weights_bytes": len(program.weights),
        },
        "inputs": [tensor(port) | {"range": build.input_ranges[port.name]} for port in interface.inputs],
        **({"handed_inputs": list(map(tensor, interface.handed))} if interface.handed else {}),
        "outputs": list(map(tensor, interface.outputs)),
        **({} if part is build.parts[-1] else {"kept": interface.output_names}),
    }


def _manifest(build: Build, report: Mapping[str, Any]) -> dict[str, Any]:
    first, *later = (_part_manifest(build, part) for part in build.parts)
    return {
        "accelc": version("accelc"),
        "board": build.board.name,
        "board_file": build.board.text,
        "architecture": asdict(build.board.architecture),
        "core_id": build.board.architecture.identifier,
        "image_options": build.options.given,
        **first,
        **({"later_programs": later} if later else {}),
        "model_outputs": build.parts[-1].interface.output_names,
        "report": report,
    }


def _part_contents(part: BuiltPart) -> dict[str, bytes]:
    program = part.program
    schedule = {name: value for name, value in vars(program).items() if not isinstance(value, bytes)}
    own = {
        INSTRUCTIONS: program.instructions,
        WEIGHTS: program.weights,
        SCHEDULE_DATA: json.dumps(schedule, default=asdict).encode(),
        HEAD: part.interface.head,
    }
    files = {numbered(name, part.number): content for name, content in own.items()} | {
        TAIL: part.interface.tail
    }
    return {name: content for name, content in files.items() if content is not None}


def write_build(
    build: Build,
    verilog: str,
    float_graphs: Sequence[Graph],
    report: Mapping[str, Any],
    page: str,
    deployment: Mapping[str, bytes],
) -> None:
    """Nothing in the folder changes until every file is written, and other people's files stay."""
    folder = build.folder
    schedule = by_program(describe_schedule(part.graph, part.program) for part in build.parts)
    contents = {VERILOG: verilog.encode(), SCHEDULE: schedule.encode(), REPORT: page.encode(), **deployment}
    graphs: dict[str, Graph] = {}
    for part, float_graph in zip(build.parts, float_graphs, strict=True):
        contents |= _part_contents(part)
        graphs[numbered(QUANTIZED_GRAPH, part.number)] = part.graph
        graphs[numbered(FLOAT_GRAPH, part.number)] = float_graph
    names = [*contents, *graphs]
    previous = check_destination(folder, names)
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "files": names}
    with scratch_folder(folder, folder if folder.exists() else folder.parent) as scratch:
        staged = scratch / "build"
        staged.mkdir()
        for name, content in contents.items():
            (staged / name).parent.mkdir(exist_ok=True)
            (staged / name).write_bytes(content)
        for name, graph in graphs.items():
            save_graph(graph, staged / name)
        (staged / MANIFEST).write_text(
            json.dumps(header | _manifest(build, report), indent=1), encoding="utf-8"
        )
        if not folder.exists():
            staged.rename(folder)
            return
        # If the process dies among these renames, the folder reads as unfinished, never as a mixture.
        write_text(folder / MANIFEST, json.dumps(header | {"files": names + previous, "unfinished": True}))
        for name in names:
            (folder / name).parent.mkdir(exist_ok=True)
            os.replace(staged / name, folder / name)
        for name in set(previous) - {MANIFEST, *names}:
            (folder / name).unlink(missing_ok=True)
        os.replace(staged / MANIFEST, folder / MANIFEST)


def _read_part(folder: Path, manifest: dict[str, Any], number: int, entry: dict[str, Any]) -> BuiltPart:
    def path(name: str) -> Path:
        return folder / numbered(name, number)

    def if_listed(file: Path) -> bytes | None:
        return file.read_bytes() if file.name in manifest["files"] else None

    schedule = as_tuples(json.loads(path(SCHEDULE_DATA).read_bytes()))
    schedule["layers"] = tuple(LayerSchedule(**layer) for layer in schedule["layers"])
    program = Program(path(INSTRUCTIONS).read_bytes(), path(WEIGHTS).read_bytes(), **schedule)
    sizes = entry["memory"]["program_bytes"], entry["memory"]["weights_bytes"]
    if (len(program.instructions), len(program.weights)) != sizes:
        raise ValueError(f"{path(INSTRUCTIONS).name} or {path(WEIGHTS).name} has the wrong size")
    graph = load_graph(path(QUANTIZED_GRAPH))
    if not isinstance(graph, QuantizedGraph):
        raise TypeError(f"{path(QUANTIZED_GRAPH).name} is not quantized")
    interface = Interface(
        tuple(InputPort(**tensor["port"]) for tensor in entry["inputs"]),
        tuple(OutputPort(**tensor["port"]) for tensor in entry["outputs"]),
        entry.get("kept", manifest["model_outputs"]),
        None if "kept" in entry else if_listed(folder / TAIL),
        if_listed(path(HEAD)),
        tuple(InputPort(**tensor["port"]) for tensor in entry.get("handed_inputs", ())),
    )
    return BuiltPart(interface, graph, program, number)


def _read(folder: Path, manifest: dict[str, Any]) -> Build:
    entries = enumerate([manifest, *manifest.get("later_programs", ())], 1)
    parts = tuple(_read_part(folder, manifest, number, entry) for number, entry in entries)
    name, architecture = manifest["board"], Architecture(**manifest["architecture"])
    # Older builds hold only the name of a shipped board.
    text = manifest.get("board_file")
    board = load_board(name, architecture) if text is None else parse_board(name, text, architecture)
    ranges = {entry["port"]["name"]: entry["range"] for entry in manifest["inputs"]}
    options = ImageOptions(**manifest["image_options"])
    return Build(folder, board, parts, options, ranges, manifest["core_id"])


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
        return _read(folder, as_tuples(manifest))
    except DAMAGE as error:
        raise _damaged(folder, error) from error

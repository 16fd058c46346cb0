"""The Yosys runs behind the resource model, and the file that keeps what they measured."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from accelc.boards.board import load_board
from accelc.boards.resources import Resources
from accelc.compiler.files import write_text
from accelc.hw.architecture import Architecture
from accelc.hw.rtl.array.engine import ArrayEngine
from accelc.hw.rtl.chassis import Chassis
from accelc.hw.rtl.core import Core
from accelc.hw.rtl.vector.engine import VectorEngine
from accelc.hw.verilog import TOP, convert
from accelc.sim.cache import digest
from accelc.sim.synthesis import synthesize
from accelc.sim.tools import find_yosys

MEASUREMENTS_FILE = Path(__file__).with_name("resource_runs.json")
FORMAT_VERSION = 1
CORE = "core"
COMPONENTS = {"chassis": Chassis, "array": ArrayEngine, "vector": VectorEngine}


class Run(NamedTuple):
    unit: str
    """One of COMPONENTS, or CORE."""
    architecture: Architecture
    held_out: bool = False
    """It checks the fit, and takes no part in it."""


@dataclass(frozen=True)
class Measurement:
    run: Run
    used: Resources
    source: str
    """A digest of the Verilog and of Yosys's version."""


def _architecture(
    array: tuple[int, int, str, int] = (16, 24, "pw", 512),
    vector: tuple[int, int, str] = (16, 8, "w"),
    chassis: tuple[int, int, int] = (8, 384, 4),
) -> Architecture:
    """Inputs, outputs, switches and depth; multipliers, lanes and switch; banks, KiB and ports."""
    return Architecture(
        array_inputs=array[0],
        array_outputs=array[1],
        paired_products="p" in array[2],
        dense_winograd="w" in array[2],
        accumulator_depth=array[3],
        depthwise_lanes=vector[0],
        vector_lanes=vector[1],
        depthwise_winograd="w" in vector[2],
        scratchpad_banks=chassis[0],
        scratchpad_kib=chassis[1],
        axi_ports=chassis[2],
    )


_ARRAYS = (
    (8, 8, "", 512),
    (8, 24, "w", 256),
    (8, 40, "", 512),
    (16, 8, "", 1024),
    (16, 8, "w", 128),
    (16, 24, "w", 512),
    (16, 8, "p", 128),
    (16, 8, "pw", 512),
    (16, 24, "p", 1024),
    (16, 48, "pw", 512),
)
_VECTORS = ((8, 4, ""), (8, 8, ""), (16, 4, ""), (16, 8, ""), (16, 4, "w"), (16, 8, "w"))
_CHASSIS = ((4, 32, 1), (4, 224, 4), (4, 992, 2), (8, 64, 2), (8, 384, 4), (8, 960, 1))
_CORES = (
    ((16, 24, "pw", 512), (16, 8, "w"), (8, 384, 4)),
    ((8, 8, "", 512), (8, 4, ""), (4, 32, 1)),
)
_HELD_OUT = (
    ((8, 8, "", 512), (8, 8, ""), (8, 64, 2)),
    ((16, 8, "p", 256), (8, 4, ""), (4, 112, 2)),
    ((8, 16, "w", 1024), (16, 8, ""), (8, 208, 1)),
    ((16, 16, "", 128), (16, 4, "w"), (4, 416, 4)),
    ((16, 16, "pw", 1024), (8, 8, ""), (8, 256, 2)),
    ((16, 64, "pw", 512), (16, 8, "w"), (8, 1024, 4)),
)
RUNS = (
    *(Run("array", _architecture(array=array)) for array in _ARRAYS),
    *(Run("vector", _architecture(vector=vector)) for vector in _VECTORS),
    *(Run("chassis", _architecture(chassis=chassis)) for chassis in _CHASSIS),
    *(Run(CORE, _architecture(*core)) for core in _CORES),
    *(Run(CORE, _architecture(*core), held_out=True) for core in _HELD_OUT),
)


def load_measurements() -> list[Measurement]:
    entries = json.loads(MEASUREMENTS_FILE.read_bytes())["runs"] if MEASUREMENTS_FILE.exists() else []
    return [
        Measurement(
            Run(entry["unit"], Architecture(**entry["architecture"]), entry["held_out"]),
            Resources(**entry["synthesized"]),
            entry["source"],
        )
        for entry in entries
    ]


def _save(measurements: Sequence[Measurement]) -> None:
    """A line for each run."""
    entries = (
        item.run._asdict()
        | {
            "architecture": asdict(item.run.architecture),
            "synthesized": asdict(item.used),
            "source": item.source,
        }
        for item in measurements
    )
    runs = ",\n".join(map(json.dumps, entries))
    write_text(MEASUREMENTS_FILE, f'{{"format_version": {FORMAT_VERSION}, "runs": [\n{runs}\n]}}\n')


def _measure(run: Run, earlier: Measurement | None) -> Measurement:
    verilog = convert((COMPONENTS | {CORE: Core})[run.unit](run.architecture), TOP)
    source = digest(verilog, find_yosys().version)
    if earlier and earlier.source == source:
        return earlier
    with TemporaryDirectory(prefix="accelc-") as scratch:
        (file := Path(scratch) / "design.v").write_text(verilog, encoding="utf-8")
        # The board gives only the budget, which is not looked at.
        return Measurement(run, synthesize(file, load_board("ax7z020")).used, source)


def measure(runs: Sequence[Run]) -> Iterator[Measurement]:
    """Synthesizes those whose Verilog has changed, and saves after each, so that it can be interrupted."""
    known = {measurement.run: measurement for measurement in load_measurements()}
    for run in runs:
        known[run] = _measure(run, known.get(run))
        _save([known[listed] for listed in RUNS if listed in known])
        yield known[run]

"""`accelc verify`: the RTL against golden, bit for bit."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from accelc.compiler.accuracy import LayerAccuracy, layer_accuracy
from accelc.compiler.build import Build, load_build
from accelc.compiler.files import write_text
from accelc.compiler.inputs.generated import generated_image
from accelc.compiler.inputs.options import ImageOptions
from accelc.compiler.inputs.preprocessing import from_planes
from accelc.compiler.inputs.samples import Sample, Samples, Source, open_samples
from accelc.compiler.listings import describe_layer_accuracy, table
from accelc.errors import InputError
from accelc.frames import run_frame, stored_tensors
from accelc.golden.model import evaluate
from accelc.hw.registers import Unit
from accelc.sim.frame import FrameResult
from accelc.sim.profile import Profile, perfetto_timeline, profile_frame

TIMELINE = "timeline.json"
GENERATED_SEED = 100
"""Of the input that is used when none is given. Calibration stops short of it."""


@dataclass
class Verification:
    build: Build
    backend: str
    frame: FrameResult = field(init=False)
    """The slowest."""
    frames: int = 0
    values_compared: int = 0
    mismatches: int = 0
    failures: tuple[str, ...] = ()
    """Where the first mismatch is."""
    saturations: int = 0
    """In golden."""
    layers: list[LayerAccuracy] = field(default_factory=list)
    profile: Profile | None = None
    """Of the slowest frame."""

    @property
    def cycles(self) -> int:
        return self.frame.cycles

    @property
    def latency_ms(self) -> float:
        return self.build.board.milliseconds(self.cycles)

    @property
    def timeline(self) -> Path:
        return self.build.folder / TIMELINE

    def as_json(self) -> dict[str, Any]:
        frame = self.frame
        return {
            "values_compared": self.values_compared,
            "mismatches": self.mismatches,
            "cycles": self.cycles,
            "latency_ms": self.latency_ms,
            "backend": self.backend,
            "frames": self.frames,
            "read_bytes": frame.read_bytes,
            "written_bytes": frame.written_bytes,
            "saturations": self.saturations,
            "units": {unit.name: {"busy": frame.busy[unit], "stalled": frame.stalled[unit]} for unit in Unit},
            **({"layers": [layer._asdict() for layer in self.layers]} if self.layers else {}),
            **({"profile": self.profile.as_json(), "timeline": str(self.timeline)} if self.profile else {}),
        }

    def describe(self) -> str:
        frame, board = self.frame, self.build.board
        units: list[list[str | float]] = [
            [unit.name, frame.busy[unit], 100 * frame.busy[unit] / self.cycles, frame.stalled[unit]]
            for unit in Unit
        ]
        memory = "" if self.backend == "rtl" else ", without the DDR model"
        lines = [
            table(["unit", "busy cycles", "busy %", "stalled cycles"], units),
            f"DDR: {frame.read_bytes:,} bytes read, {frame.written_bytes:,} written",
            f"Saturations: {self.saturations:,} in golden",
            f"RTL against golden: {self.mismatches:,} mismatches in {self.values_compared:,} values"
            + (f" of {self.frames} frames" if self.frames > 1 else ""),
            f"Latency, simulated{memory}: {self.latency_ms:.3f} ms "
            f"({self.cycles:,} cycles at {board.clock_mhz:g} MHz)",
        ]
        if self.profile:
            lines = [self.profile.describe(), f"Timeline for Perfetto: {self.timeline}", "", *lines]
        accuracy = [describe_layer_accuracy(self.build.graph, self.layers), ""] if self.layers else []
        return "\n".join(accuracy + lines)


def generated_input(build: Build) -> Samples:
    """Stretched over the range that calibration covered."""
    inputs = {}
    for place, port in enumerate(build.interface.inputs):
        low, high = build.input_ranges[port.name]
        inputs[port.name] = from_planes(
            port, low + (high - low) * generated_image(port.image_shape, GENERATED_SEED + 4 * place)
        )
    return Samples(1, lambda _: Sample("a generated input", inputs))


def _compare(result: Verification, sample: Sample, frame: FrameResult) -> None:
    build = result.build
    golden = evaluate(build.graph, build.interface.words(build.graph, sample))
    result.saturations += golden.saturations
    for name, found in stored_tensors(build, frame.memory).items():
        wrong = found != golden.tensors[name]
        result.values_compared += 0 if name in build.graph.inputs else found.size
        result.mismatches += (count := int(np.count_nonzero(wrong)))
        if count and not result.failures:
            channel, row, column = position = np.unravel_index(wrong.argmax(), wrong.shape)
            result.failures = (
                f"the RTL differs from golden on {sample.name}, first in the layer {name!r} ({count:,} of "
                f"{found.size:,} values) at channel {channel}, row {row}, column {column}: "
                f"{found[position]} instead of {golden.tensors[name][position]}",
            )
    program = build.program
    if not (
        frame.memory.startswith(program.instructions)
        and frame.memory.startswith(program.weights, program.weights_offset)
    ):
        result.mismatches += 1
        result.failures = result.failures or ("the frame overwrote its own program or weights",)


def verify(
    build: str | os.PathLike[str],
    inputs: Source | None = None,
    *,
    backend: str = "rtl",
    options: ImageOptions | None = None,
    against_float: bool = False,
    waveform: str | os.PathLike[str] | None = None,
    profile: bool = False,
) -> Verification:
    """Runs each input, or a generated one, on the RTL, and compares every tensor in DDR with golden.

    A mismatch is reported in the result; a fault or a timeout raises CheckFailed. `against_float` adds each
    layer's SQNR. `waveform` is a VCD file for the first frame. `profile` adds each layer's cycles, and writes
    a timeline into the build.
    """
    if profile and backend != "rtl":
        raise InputError("a profile needs the DDR model: use --backend rtl")
    loaded = load_build(build)
    interface = loaded.interface
    if inputs is None:
        samples = generated_input(loaded)
    else:
        samples = open_samples(inputs, interface.inputs, (options or ImageOptions()).over(loaded.options))
    # A bad input is better found before minutes of simulation than after.
    for sample in samples:
        interface.checked_words(loaded.graph, sample)
    result = Verification(loaded, backend)
    for sample in samples:
        dump = Path(waveform) if waveform and not result.frames else None
        frame = run_frame(
            loaded, interface.words(loaded.graph, sample), backend, waveform=dump, trace=profile
        )
        if not result.frames or frame.cycles > result.cycles:
            result.frame = frame
        result.frames += 1
        _compare(result, sample, frame)
    if trace := result.frame.trace:
        result.profile = profile_frame(loaded.program, trace, loaded.board, result.cycles)
        write_text(result.timeline, perfetto_timeline(loaded.program, trace, loaded.board))
    if against_float:
        result.layers = layer_accuracy(loaded.float_graph(), loaded.graph, interface, samples)
    return result

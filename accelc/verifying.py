"""`accelc verify`: the RTL against golden, bit for bit."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from accelc.compiler.accuracy import LayerAccuracy, layer_accuracy
from accelc.compiler.build import Build, BuiltPart, load_build, numbered
from accelc.compiler.chain import Computed, before_tail, on_golden, run_chain
from accelc.compiler.checker import check_program
from accelc.compiler.files import write_text
from accelc.compiler.inputs.generated import generated_image
from accelc.compiler.inputs.options import ImageOptions
from accelc.compiler.inputs.preprocessing import from_planes
from accelc.compiler.inputs.samples import Sample, Samples, Source, open_samples
from accelc.compiler.listings import describe_layer_accuracy, table
from accelc.errors import InputError
from accelc.frames import run_frame, stored_tensors
from accelc.golden.graph import Array
from accelc.hw.registers import Unit
from accelc.sim.frame import FrameResult
from accelc.sim.profile import Profile, join_profiles, perfetto_timeline, profile_frame

TIMELINE = "timeline.json"
GENERATED_SEED = 100
"""Of the input that is used when none is given. Calibration stops short of it."""


@dataclass
class Verification:
    build: Build
    backend: str
    runs: list[FrameResult] = field(default_factory=list)
    """Of each program, in the slowest frame."""
    frames: int = 0
    values_compared: int = 0
    mismatches: int = 0
    failures: tuple[str, ...] = ()
    """Where the first mismatch is."""
    saturations: int = 0
    """In golden."""
    layers: list[list[LayerAccuracy]] = field(default_factory=list)
    """For each program."""
    profile: Profile | None = None
    """Of the slowest frame."""

    @property
    def frame(self) -> FrameResult:
        """The slowest. Of several programs it has the summed counts, and no memory or trace."""
        runs = self.runs
        if len(runs) == 1:
            return runs[0]
        return FrameResult(
            memory=b"",
            cycles=self.cycles,
            busy={unit: sum(run.busy[unit] for run in runs) for unit in Unit},
            stalled={unit: sum(run.stalled[unit] for run in runs) for unit in Unit},
            saturations=sum(run.saturations for run in runs),
            read_bytes=sum(run.read_bytes for run in runs),
            written_bytes=sum(run.written_bytes for run in runs),
            trace=None,
        )

    @property
    def cycles(self) -> int:
        return sum(run.cycles for run in self.runs)

    @property
    def latency_ms(self) -> float:
        return self.build.board.milliseconds(self.cycles)

    @property
    def timeline(self) -> Path:
        return self.build.folder / TIMELINE

    def as_json(self) -> dict[str, Any]:
        frame, layers = self.frame, [layer._asdict() for own in self.layers for layer in own]
        return {
            "values_compared": self.values_compared,
            "mismatches": self.mismatches,
            "cycles": self.cycles,
            "latency_ms": self.latency_ms,
            "cycles_by_program": [run.cycles for run in self.runs],
            "backend": self.backend,
            "frames": self.frames,
            "read_bytes": frame.read_bytes,
            "written_bytes": frame.written_bytes,
            "saturations": self.saturations,
            "units": {unit.name: {"busy": frame.busy[unit], "stalled": frame.stalled[unit]} for unit in Unit},
            **({"layers": layers} if layers else {}),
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
        if len(self.runs) > 1 or self.build.interface.head:
            cycles = " + ".join(f"{run.cycles:,}" for run in self.runs)
            lines.append(f"That is the accelerator's time alone ({cycles} cycles), without the CPU's")
        if self.profile:
            lines = [self.profile.describe(), f"Timeline for Perfetto: {self.timeline}", "", *lines]
        accuracy = [describe_layer_accuracy(self.build.parts, self.layers), ""] if self.layers else []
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


def _compare(
    result: Verification, part: BuiltPart, sample: Sample, frame: FrameResult, golden: Mapping[str, Array]
) -> None:
    place = f" of program {part.number}" if len(result.build.parts) > 1 else ""
    for name, found in stored_tensors(part, frame.memory).items():
        wrong = found != golden[name]
        result.values_compared += 0 if name in part.graph.inputs else found.size
        result.mismatches += (count := int(np.count_nonzero(wrong)))
        if count and not result.failures:
            channel, row, column = position = np.unravel_index(wrong.argmax(), wrong.shape)
            result.failures = (
                f"the RTL differs from golden on {sample.name}, first in the layer {name!r}{place} "
                f"({count:,} of {found.size:,} values) at channel {channel}, row {row}, column {column}: "
                f"{found[position]} instead of {golden[name][position]}",
            )


def _verify_frame(result: Verification, sample: Sample, waveform: Path | None, trace: bool) -> None:
    """Each program gets golden's input, so that a mismatch in one does not show in the next."""
    runs: list[FrameResult] = []

    def on_both(part: BuiltPart, words: Mapping[str, Array]) -> Computed:
        dump = waveform.with_name(numbered(waveform.name, part.number)) if waveform and runs else waveform
        runs.append(run_frame(result.build, part, words, result.backend, waveform=dump, trace=trace))
        golden, saturations = on_golden(part, words)
        _compare(result, part, sample, runs[-1], golden)
        return golden, saturations

    result.saturations += run_chain(before_tail(result.build.parts), sample, on_both)[1]
    result.frames += 1
    if sum(run.cycles for run in runs) > result.cycles:
        result.runs = runs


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

    A mismatch is reported in the result; an unsafe program, a fault or a timeout raises CheckFailed.
    `against_float` adds each layer's SQNR. `waveform` is a VCD file for the first frame, numbered from the
    second program on. `profile` adds each layer's cycles, and writes a timeline into the build.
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
        interface.check_range(loaded.graph, sample)
    if loaded.core_id == loaded.board.architecture.identifier:
        for part in loaded.parts:
            check_program(part.program, part.graph, loaded.board.architecture)
    result = Verification(loaded, backend)
    for sample in samples:
        _verify_frame(result, sample, Path(waveform) if waveform and not result.frames else None, profile)
    pairs = zip(loaded.parts, result.runs, strict=True)
    if traced := [(part.program, run.trace, run.cycles) for part, run in pairs if run.trace]:
        result.profile = join_profiles(
            profile_frame(program, trace, loaded.board, cycles) for program, trace, cycles in traced
        )
        write_text(result.timeline, perfetto_timeline(traced, loaded.board))
    if against_float:
        result.layers = layer_accuracy(loaded.float_graphs(), loaded.parts, samples)
    return result

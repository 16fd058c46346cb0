"""`accelc run`: a build's outputs, and the boxes or classes that they stand for."""

import os
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm import tqdm

from accelc.compiler.chain import Computed, run_chain
from accelc.compiler.files import replacing, write_npz
from accelc.compiler.inputs.options import CHOICES, ImageOptions
from accelc.compiler.inputs.samples import Sample, Source, as_path, stream_samples
from accelc.compiler.text import printable
from accelc.errors import InputError
from accelc.golden.graph import Array
from accelc.models.decoders import class_name, class_scores, detect
from accelc.models.drawing import annotating
from accelc.on_board import BoardBuild

# accelc.pyz holds this module, with whatever it imports at the top. So the host's backends load later.
if TYPE_CHECKING:
    from accelc.compiler.build import Build, BuiltPart

BACKENDS = ("golden", "rtl", "cocotb")
"""Those of `run_sample`."""
RUN_BACKENDS = (*BACKENDS, "board")
CONFIDENCE = 0.25
TOP_CLASSES = 5
LINES_SHOWN = 40


@dataclass
class RunResult:
    backend: str
    frames: int = 0
    outputs: dict[str, Array] = field(default_factory=dict)
    """The model's own, joined on axis 0. Empty if a decoder read them and `keep_outputs` was false."""
    saturations: int = 0
    detections: list[dict[str, Any]] | None = None
    classes: list[dict[str, Any]] | None = None
    written: list[Path] = field(default_factory=list)
    cycles: int | None = None
    """On a board: the core's own count for the slowest input."""

    @property
    def warning(self) -> str | None:
        if not self.saturations:
            return None
        return (
            f"{self.saturations:,} values saturated, so the outputs may be off: these inputs go beyond what "
            "calibration saw. `accelc verify --float` shows where; compile with --calib and inputs like these"
        )

    def as_json(self) -> dict[str, Any]:
        facts = {name: value for name, value in vars(self).items() if value is not None}
        shapes = {name: values.shape for name, values in self.outputs.items()}
        return facts | {"outputs": shapes, "written": list(map(str, self.written))}

    def describe(self) -> str:
        if self.detections is not None:
            lines = [
                "{image}: {name} {score:.2f} at {:.0f}, {:.0f}, {:.0f}, {:.0f}".format(*box["box"], **box)
                for box in self.detections
            ]
            summary = f"{len(lines):,} detections"
        elif self.classes is not None:
            lines = [
                f"{found['image']}: "
                + ", ".join(f"{entry['name']} {entry['score']:.3f}" for entry in found["top"])
                for found in self.classes
            ]
            summary = "classified"
        else:
            lines = [f"{name}: {list(values.shape)}" for name, values in self.outputs.items()]
            summary = f"no decoder is set (--decoder {'|'.join(CHOICES['decoder'])}), so the outputs stay raw"
        if len(lines) > LINES_SHOWN:
            lines[LINES_SHOWN:] = [f"... and {len(lines) - LINES_SHOWN:,} more, which --json lists"]
        lines.append(f"{self.frames:,} input{'s' * (self.frames != 1)} on {self.backend}: {summary}")
        if self.cycles:
            lines.append(f"The slowest took {self.cycles:,} cycles of the core")
        if self.written:
            more = f" and {len(self.written) - 1:,} more" if len(self.written) > 1 else ""
            lines.append(f"Wrote {self.written[-1]}{more}")
        return "\n".join(map(printable, lines))


def run_sample(build: "Build", sample: Sample, backend: str = "golden") -> tuple[dict[str, Array], int]:
    """The model's outputs, and a count of saturations."""
    build.interface.check_range(build.graph, sample)
    if backend == "golden":
        return run_chain(build.parts, sample)

    from accelc.frames import run_frame, stored_tensors

    def on_core(part: "BuiltPart", words: Mapping[str, Array]) -> Computed:
        frame = run_frame(build, part, words, backend)
        return stored_tensors(part, frame.memory), frame.saturations

    return run_chain(build.parts, sample, on_core)


class _HostBuild:
    """The counterpart of BoardBuild."""

    cycles = None

    def __init__(self, folder: Path, backend: str) -> None:
        from accelc.compiler.build import load_build

        self.build, self.backend = load_build(folder), backend
        self.interface, self.options = self.build.interface, self.build.options

    def run(self, sample: Sample) -> tuple[dict[str, Array], int]:
        return run_sample(self.build, sample, self.backend)


def _classes(sample: Sample, outputs: dict[str, Array], options: ImageOptions) -> dict[str, Any]:
    scores = class_scores(outputs)
    best = np.argsort(-scores, kind="stable")[:TOP_CLASSES].tolist()
    top = [
        {"class": index, "name": class_name(index, options), "score": float(scores[index])} for index in best
    ]
    return {"image": sample.name, **top[0], "top": top}


def _joined(name: str, parts: list[Array]) -> Array:
    if len({part.shape[1:] for part in parts}) > 1:
        raise InputError(f"the output {name!r} changes shape from input to input: run them one at a time")
    return np.concatenate([np.atleast_1d(part) for part in parts]) if len(parts) > 1 else parts[0]


def run(
    build: str | os.PathLike[str],
    inputs: Source,
    *,
    backend: str = "golden",
    output: str | os.PathLike[str] | None = None,
    options: ImageOptions | None = None,
    confidence: float = CONFIDENCE,
    results: str | os.PathLike[str] | None = None,
    keep_outputs: bool = True,
    bitstream: str | os.PathLike[str] | None = None,
) -> RunResult:
    """Runs a build on arrays, an image, a folder or a video.

    `output` is an .npz for the model's outputs. `results` is a folder for pictures with their boxes drawn, or
    for the outputs if there is neither a decoder nor `output`. `bitstream` is for the board backend, instead
    of the build's own.
    """
    if backend not in RUN_BACKENDS:
        raise InputError(f"the backend {backend!r} is not available: choose from {', '.join(RUN_BACKENDS)}")
    if bitstream is not None and backend != "board":
        raise InputError(f"the {backend} backend loads no bitstream: give --backend board, or leave it out")
    folder, source = Path(build), as_path(inputs)
    loaded = BoardBuild(folder, bitstream) if backend == "board" else _HostBuild(folder, backend)
    options = (options or ImageOptions()).over(loaded.options)
    samples = stream_samples(inputs, loaded.interface.inputs, options)
    destination = None if output is None else Path(output)
    if destination is None and results is not None and options.decoder is None:
        destination = Path(results) / "outputs.npz"
    if source and destination and destination.exists() and destination.samefile(source):
        raise InputError(f"{destination} is the input: name another file for the outputs")

    result, kept, found = RunResult(backend), [], []
    with ExitStack() as stack:
        if isinstance(loaded, BoardBuild):
            stack.enter_context(closing(loaded))
        partial = stack.enter_context(replacing(destination)) if destination else None
        draw = (
            stack.enter_context(annotating(source, Path(results), result.written))
            if source and results
            else None
        )
        for sample in tqdm(samples, unit="input", leave=False, delay=2, disable=None):
            outputs, saturations = loaded.run(sample)
            result.frames, result.cycles = result.frames + 1, loaded.cycles
            result.saturations += saturations
            if keep_outputs or partial or options.decoder is None:
                kept.append(outputs)
            if options.decoder == "classes":
                found.append(_classes(sample, outputs, options))
            elif options.decoder is not None:
                boxes = detect(outputs, loaded.interface.inputs[0].image_shape, options, sample, confidence)
                found += [{"image": sample.name, **box} for box in boxes.records(options)]
                if draw and sample.picture is not None:
                    draw(sample, boxes.records(options))
        result.outputs = {
            name: _joined(name, [one[name] for one in kept]) for name in (kept[0] if kept else ())
        }
        if partial and destination:
            write_npz(partial, result.outputs)
            result.written.append(destination)
    if options.decoder == "classes":
        result.classes = found
    elif options.decoder is not None:
        result.detections = found
    return result

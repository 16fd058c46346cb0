"""The files that take a build to a board, and what of its model the board side cannot do."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from accelc import boards
from accelc.boards.generate.c_headers import format_header, registers_header
from accelc.boards.generate.vivado import missing_settings, vivado_files
from accelc.boards.image_format import CHOICES
from accelc.bundle import BUNDLE, bundle
from accelc.compiler.build import Build
from accelc.compiler.deployment.arena import View
from accelc.compiler.deployment.image import ImageWriter
from accelc.compiler.inputs.preprocessing import LETTERBOX_GREY, Preprocessor, normalize
from accelc.compiler.report import BoardLimits
from accelc.errors import InputError
from accelc.golden.graph import Array
from accelc.models import decoders
from accelc.on_board import missing_steps

RUNTIME = Path(boards.__path__[0]) / "runtime"
DECODING_CONSTANTS = ("NMS_OVERLAP", "MOST_BOXES", "MOST_CANDIDATES", "YOLOX_STRIDES", "LARGEST_EXPONENT")


@dataclass(frozen=True)
class Deployment:
    files: dict[str, bytes]
    """By path in the build."""
    limits: BoardLimits


def _refusal(attempt: Callable[[], object]) -> str:
    try:
        attempt()
    except InputError as error:
        return f"{error}, and compile again"
    return ""


def _picture_refusal(build: Build) -> str:
    """The C runtime takes no options, so it repeats what `run` would say without any."""
    ports, options = build.interface.inputs, build.options

    def attempt() -> None:
        normalize(np.zeros((Preprocessor(ports, options).shape.channels, 1, 1)), options)

    return missing_steps(options) or _refusal(attempt)


def _decoder_refusal(build: Build, outputs: Mapping[str, View]) -> str:
    options = build.options
    if options.decoder is None or not outputs:
        return "the build has no decoder: compile with --decoder"
    if options.decoder not in CHOICES["decoder"]:
        return f"the C runtime has no {options.decoder} decoder: read the model's outputs instead"
    zeros = {name: np.zeros(view.shape, view.dtype) for name, view in outputs.items()}
    if options.decoder == "classes":
        return _refusal(lambda: decoders.class_scores(zeros))
    return _refusal(lambda: decoders.candidates(zeros, build.interface.inputs[0].image_shape, options))


def runtime_files() -> dict[str, bytes]:
    constants = {name: getattr(decoders, name) for name in DECODING_CONSTANTS}
    generated = {
        "accelc_registers.h": registers_header(),
        "accelc_format.h": format_header(constants | {"LETTERBOX_GREY": LETTERBOX_GREY}),
    }
    files = {path.name: path.read_bytes() for path in sorted(RUNTIME.iterdir()) if path.is_file()}
    return files | {name: text.encode() for name, text in generated.items()}


def board_image(image: ImageWriter) -> dict[str, bytes]:
    return image.files(_picture_refusal(image.build), _decoder_refusal(image.build, image.outputs))


def deploy(build: Build, frames: Sequence[Mapping[str, Array]]) -> Deployment:
    """`frames` has each program's input and output words in one frame of golden."""
    image = ImageWriter(build, frames)
    files = board_image(image) | {BUNDLE: bundle()}
    for folder, own in {"vivado": vivado_files(build.board), "runtime": runtime_files()}.items():
        files |= {f"{folder}/{name}": content for name, content in own.items()}
    limits = BoardLimits(image.refused, missing_steps(build.options), missing_settings(build.board))
    return Deployment(files, limits)

"""`accelc train`, `accelc normalize` and `accelc prune`. Torch loads once the options are checked."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from accelc.boards.board import select_board
from accelc.compiler.inputs.options import ImageOptions, options_from_metadata
from accelc.errors import InputError
from accelc.models.ecsmv3_layout import ATTENTIONS
from accelc.models.export import check_parts, check_width, require_torch
from accelc.models.networks import NETWORKS
from accelc.models.shape_options import checked_shape
from accelc.models.training.data import TrainingData, load_training_data
from accelc.models.training.families import FAMILIES
from accelc.models.training.recipe import FINE_TUNING, Recipe, check_size

if TYPE_CHECKING:
    from accelc.models.training.detector import Detector
    from accelc.models.training.runs import Trained

PathLike = str | os.PathLike[str]

PRETRAINED = ("ecsmv3-yolo",)
"""The networks whose backbone can start from ImageNet weights."""


def _open(
    source: PathLike, data: PathLike, size: int | None, check: Callable[["Detector"], None]
) -> tuple["Detector", TrainingData, dict[str, Any]]:
    """An earlier model, the data at its size, and the options that tell this start from another.

    `check` may refuse the model before the data is read.
    """
    require_torch("training")
    from accelc.models.training.onnx_files import load_detector

    if size is not None:
        check_size("--size", size)
    detector = load_detector(Path(source))
    check(detector)
    images = load_training_data(Path(data), size or detector.size, _image_options(detector.name))
    digest = hashlib.sha256(Path(source).read_bytes()).hexdigest()
    return detector, images, {"from": digest, "size": images.train.size, "names": images.names}


def train(
    network: str,
    data: PathLike,
    output: PathLike = "runs/train",
    *,
    source: PathLike | None = None,
    size: int | None = None,
    width: float | None = None,
    attention: str | None = None,
    pretrained: bool | None = None,
    scale: str | None = None,
    heads: int | None = None,
    blocks: int | None = None,
    **recipe: Any,
) -> "Trained":
    """Trains in the folder `output`, or resumes there. `recipe` takes the fields of `Recipe`.

    `source` is a checkpoint or an exported model to fine-tune. `data` is a YAML file or, for a classifier, a
    folder whose train and val hold a folder for each class.
    """
    name = network.lower()
    if name not in FAMILIES:
        raise InputError(f"{network!r} cannot be trained: choose from {', '.join(FAMILIES)}")
    plan = _recipe(name, Recipe() if source is None else FINE_TUNING, recipe)
    shape = checked_shape(name, {"attention": attention, "scale": scale, "heads": heads, "blocks": blocks})
    if source is not None:
        refused = [*shape, *["width"] * (width is not None), *["no-pretrained"] * (pretrained is False)]
        if refused:
            raise InputError(f"--from keeps that model's layers: leave out --{', --'.join(refused)}")
        return _fine_tune(name, source, data, Path(output), size, plan)
    size, width = NETWORKS[name].size if size is None else size, 1.0 if width is None else width
    check_size("--size", size)
    check_parts(name, NETWORKS[name], (size, size))
    check_width(width)
    shape.setdefault("attention", ATTENTIONS[0])
    shape.update(width=width, pretrained=_starts_pretrained(name, pretrained, width, plan))
    images = load_training_data(Path(data), size, _image_options(name))
    require_torch("training")
    from accelc.models.training.runs import run_in
    from accelc.models.training.starting import new_detector

    options = {"command": "train", "network": name, "size": size, "names": images.names} | shape
    return run_in(Path(output), images, plan, options, lambda: (new_detector(name, images, **shape), {}))


def _image_options(name: str) -> ImageOptions:
    return options_from_metadata(NETWORKS[name].metadata)


def _classifies(name: str) -> bool:
    return _image_options(name).decoder == "classes"


def _recipe(name: str, defaults: Recipe, given: dict[str, Any]) -> Recipe:
    if not _classifies(name):
        return replace(defaults, **given)
    if refused := [option for option in ("start_size", "mosaic", "sparsity") if given.get(option)]:
        raise InputError(
            f"--{refused[0].replace('_', '-')} is for detectors, and {name} is none: leave it out"
        )
    return replace(defaults, **{"mosaic": 0, "sparsity": 0} | given)


def _starts_pretrained(name: str, asked: bool | None, width: float, plan: Recipe) -> bool:
    if asked and name not in PRETRAINED:
        raise InputError(f"{name} has no pretrained backbone: leave out --pretrained, or give --from")
    pretrained = name in PRETRAINED and asked is not False
    if pretrained and width != 1:
        raise InputError(
            "the pretrained backbone has a width of 1: leave out --width, or give --no-pretrained"
        )
    if plan.freeze and not pretrained:
        remedy = "leave out --no-pretrained" if name in PRETRAINED else "give --from"
        raise InputError(f"--freeze would keep random weights: leave it out, or {remedy}")
    return pretrained


def _fine_tune(
    name: str, source: PathLike, data: PathLike, output: Path, size: int | None, plan: Recipe
) -> "Trained":
    def check(earlier: "Detector") -> None:
        if earlier.name != name:
            raise InputError(f"{source} is a {earlier.name}, and not a {name}: train it under its own name")
        if "parts" in earlier.network.inputs and size not in (None, earlier.size):
            raise InputError(f"{source} has weights for {earlier.size} pixels: leave out --size")

    earlier, images, options = _open(source, data, size, check)
    from accelc.models.training.runs import run_in
    from accelc.models.training.starting import adapted

    return run_in(
        output, images, plan, {"command": "train"} | options, lambda: (adapted(earlier, images), {})
    )


def _open_own(
    checkpoint: PathLike, data: PathLike, size: int | None, command: str
) -> tuple["Detector", TrainingData, dict[str, Any]]:
    def check(model: "Detector") -> None:
        if command == "prune" and _classifies(model.name):
            raise InputError(
                f"{checkpoint} is a {model.name}, and prune takes detectors, whose BatchNorm scales rank the "
                "channels: train a smaller one with --width"
            )
        if command == "normalize" and not hasattr(model.family, "with_split_kernels"):
            raise InputError(f"{checkpoint} is a {model.name}, which has no 5x5 convolution: skip this step")

    detector, images, options = _open(checkpoint, data, size, check)
    if detector.names != images.names:
        raise InputError(
            f"{checkpoint} has the classes {list(detector.names)}, and {data} has {list(images.names)}: "
            "fine-tune it first, with `accelc train --from`"
        )
    return replace(detector, size=images.train.size), images, options | {"command": command}


def normalize(
    checkpoint: PathLike,
    data: PathLike,
    output: PathLike = "runs/normalize",
    *,
    size: int | None = None,
    **recipe: Any,
) -> "Trained":
    """Replaces each 5x5 convolution by two stacked 3x3, and fine-tunes."""
    plan = replace(FINE_TUNING, **recipe)
    detector, images, options = _open_own(checkpoint, data, size, "normalize")
    from accelc.models.training.normalizing import normalized
    from accelc.models.training.runs import run_in

    return run_in(Path(output), images, plan, options, lambda: normalized(detector, images.train))


def prune(
    checkpoint: PathLike,
    data: PathLike,
    output: PathLike = "runs/prune",
    *,
    threshold: float | None = None,
    ratio: float | None = None,
    target_ms: float | None = None,
    board: str = "ax7z020",
    arch: PathLike | None = None,
    size: int | None = None,
    **recipe: Any,
) -> "Trained":
    """Removes channels by one of `threshold`, `ratio` and `target_ms`, and fine-tunes."""
    plan, target = replace(replace(FINE_TUNING, sparsity=0), **recipe), select_board(board, arch)
    goals = {"threshold": threshold, "ratio": ratio, "target-ms": target_ms}
    given = {option: value for option, value in goals.items() if value is not None}
    if len(given) != 1:
        raise InputError("give exactly one of --threshold, --ratio and --target-ms")
    ((option, value),) = given.items()
    if not 0 < value < (1 if option == "ratio" else float("inf")):
        raise InputError(
            f"--{option} is {value}: give a number above 0{' and below 1' * (option == 'ratio')}"
        )
    detector, images, options = _open_own(checkpoint, data, size, "prune")
    from accelc.models.training import latency_pruning, pruning
    from accelc.models.training.runs import run_in

    def start() -> tuple["Detector", dict[str, Any]]:
        if option == "target-ms":
            return latency_pruning.prune_to_latency(detector, images.train, value, target)
        choose = pruning.below_threshold if option == "threshold" else pruning.smallest_share
        return pruning.pruned(detector, choose(detector, value), images.train)

    options |= {"board": repr(target) if target_ms else None} | goals
    return run_in(Path(output), images, plan, options, start)

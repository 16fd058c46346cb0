"""`accelc train`, `accelc normalize` and `accelc prune`. Torch loads once the options are checked."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from accelc.boards.board import select_board
from accelc.errors import InputError
from accelc.models.ecsmv3_layout import ATTENTIONS
from accelc.models.export import check_width, require_torch
from accelc.models.networks import NETWORKS
from accelc.models.training.data import TrainingData, load_training_data
from accelc.models.training.families import FAMILIES
from accelc.models.training.recipe import FINE_TUNING, Recipe, check_size

if TYPE_CHECKING:
    from accelc.models.training.detector import Detector
    from accelc.models.training.runs import Trained

PathLike = str | os.PathLike[str]


def _open(
    source: PathLike, data: PathLike, size: int | None
) -> tuple["Detector", TrainingData, dict[str, Any]]:
    """An earlier model, the data at its size, and the options that tell this start from another."""
    require_torch("training")
    from accelc.models.training.onnx_files import load_detector

    if size is not None:
        check_size("--size", size)
    detector = load_detector(Path(source))
    images = load_training_data(Path(data), size or detector.size)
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
    pretrained: bool = True,
    **recipe: Any,
) -> "Trained":
    """Trains in the folder `output`, or resumes there. `recipe` takes the fields of `Recipe`.

    `source` is a checkpoint or an exported model to fine-tune.
    """
    name, plan = network.lower(), replace(Recipe() if source is None else FINE_TUNING, **recipe)
    if name not in FAMILIES:
        raise InputError(f"{network!r} cannot be trained: choose from {', '.join(FAMILIES)}")
    if source is not None:
        if width is not None or attention is not None or not pretrained:
            raise InputError(
                "--from keeps that model's layers: leave out --width, --attention and --no-pretrained"
            )
        return _fine_tune(name, source, data, Path(output), size, plan)
    size = NETWORKS[name].size if size is None else size
    width, attention = 1.0 if width is None else width, (attention or ATTENTIONS[0]).lower()
    check_size("--size", size)
    check_width(width)
    if attention not in ATTENTIONS:
        raise InputError(f"--attention is {attention!r}: choose from {', '.join(ATTENTIONS)}")
    if pretrained and width != 1:
        raise InputError(
            "the pretrained backbone has a width of 1: leave out --width, or give --no-pretrained"
        )
    if plan.freeze and not pretrained:
        raise InputError("--freeze would keep random weights: leave it out, or leave out --no-pretrained")
    images = load_training_data(Path(data), size)
    require_torch("training")
    from accelc.models.training.runs import run_in
    from accelc.models.training.starting import new_detector

    shape: dict[str, Any] = {"width": width, "attention": attention, "pretrained": pretrained}
    options = {"command": "train", "network": name, "size": size, "names": images.names} | shape
    return run_in(Path(output), images, plan, options, lambda: (new_detector(name, images, **shape), {}))


def _fine_tune(
    name: str, source: PathLike, data: PathLike, output: Path, size: int | None, plan: Recipe
) -> "Trained":
    earlier, images, options = _open(source, data, size)
    if earlier.name != name:
        raise InputError(f"{source} is a {earlier.name}, and not a {name}: train it under its own name")
    from accelc.models.training.runs import run_in
    from accelc.models.training.starting import adapted

    return run_in(
        output, images, plan, {"command": "train"} | options, lambda: (adapted(earlier, images), {})
    )


def _open_own(
    checkpoint: PathLike, data: PathLike, size: int | None
) -> tuple["Detector", TrainingData, dict[str, Any]]:
    detector, images, options = _open(checkpoint, data, size)
    if detector.names != images.names:
        raise InputError(
            f"{checkpoint} has the classes {list(detector.names)}, and {data} has {list(images.names)}: "
            "fine-tune it first, with `accelc train --from`"
        )
    return replace(detector, size=images.train.size), images, options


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
    detector, images, options = _open_own(checkpoint, data, size)
    from accelc.models.training.normalizing import normalized
    from accelc.models.training.runs import run_in

    options["command"] = "normalize"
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
    detector, images, options = _open_own(checkpoint, data, size)
    from accelc.models.training import latency_pruning, pruning
    from accelc.models.training.runs import run_in

    def start() -> tuple["Detector", dict[str, Any]]:
        if option == "target-ms":
            return latency_pruning.prune_to_latency(detector, images.train, value, target)
        choose = pruning.below_threshold if option == "threshold" else pruning.smallest_share
        return pruning.pruned(detector, choose(detector, value), images.train)

    options |= {"command": "prune", "board": repr(target) if target_ms else None} | goals
    return run_in(Path(output), images, plan, options, start)

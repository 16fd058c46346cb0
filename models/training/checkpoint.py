"""Checkpoints: safetensors files that describe their own network, pruned shape included."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from accelc.compiler.files import replacing
from accelc.errors import InputError
from accelc.models.training.detector import Detector, family_of

FORMAT_VERSION = 1
KEY = "accelc.checkpoint"
WEIGHTS = "weights/"


class Checkpoint(NamedTuple):
    detector: Detector
    notes: dict[str, Any]
    """Plain data about the run that wrote it."""
    tensors: dict[str, Tensor]
    """Those beside the weights."""


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def within(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def describe(detector: Detector) -> dict[str, Any]:
    layout: Any = detector.module.layout
    return {
        "format": FORMAT_VERSION,
        "network": detector.name,
        "layout": asdict(layout),
        "size": detector.size,
        "names": detector.names,
        "anchors": detector.anchors,
    }


def described(description: Mapping[str, Any], origin: Path) -> Detector:
    """With its weights yet to be loaded."""
    if description["format"] != FORMAT_VERSION:
        raise InputError(
            f"{origin} has checkpoint format {description['format']}, and this accelc reads format "
            f"{FORMAT_VERSION}: use the accelc that wrote it"
        )
    name = description["network"]
    module = family_of(name).build(description["layout"]).eval()
    return Detector(
        name, module, description["size"], tuple(description["names"]), tuple(description["anchors"])
    )


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    tensors = prefixed(WEIGHTS, checkpoint.detector.module.state_dict()) | checkpoint.tensors
    metadata = {KEY: json.dumps(describe(checkpoint.detector) | {"notes": checkpoint.notes})}
    with replacing(path) as partial:
        partial.write_bytes(
            save({name: value.cpu().contiguous() for name, value in tensors.items()}, metadata)
        )


def load_checkpoint(path: Path) -> Checkpoint:
    if not path.is_file():
        raise InputError(f"there is no checkpoint {path}: give a .safetensors file that `accelc train` wrote")
    try:
        with safe_open(path, "pt") as file:
            description = json.loads(file.metadata()[KEY])
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        detector = described(description, path)
        detector.module.load_state_dict(within(WEIGHTS, tensors))
        others = {name: tensor for name, tensor in tensors.items() if not name.startswith(WEIGHTS)}
        return Checkpoint(detector, description["notes"], others)
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is damaged, or is no accelc checkpoint: give a file that `accelc train` wrote"
        ) from error

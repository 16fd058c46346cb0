"""What the trainer needs to know of KPA-ViT."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from accelc.models import kpa_vit
from accelc.models.kpa_vit import KpaVit, Layout
from accelc.models.training.batches import Targets

DECODER = "classes"
ANCHORS = 0
PACE = 0.4
"""Attention blocks with no path around their MLPs are unsteady at the detectors' rate."""


def build(layout: dict[str, Any]) -> KpaVit:
    return KpaVit(Layout(**layout))


def start(classes: int, width: float, attention: str, pretrained: bool, size: int, **shape: int) -> KpaVit:
    return kpa_vit.build(width, (size, size), classes=classes, **shape)


@torch.no_grad()
def with_classes(module: KpaVit, sources: Sequence[int | None]) -> KpaVit:
    changed, tensors = KpaVit(replace(module.layout, classes=len(sources))), module.state_dict()
    for name in ("classify.weight", "classify.bias"):
        rows = tensors[name]
        tensors[name] = torch.stack([rows.mean(0) if source is None else rows[source] for source in sources])
    changed.load_state_dict(tensors)
    return changed


def stages(module: KpaVit) -> list[nn.Module]:
    return [module.embedding, *module.encoders]


def pace(parameter: str) -> float:
    # All of a resizing kernel's taps move together, and each is small.
    return PACE / 100 if ".shrink." in parameter else PACE


def loss(outputs: Tensor, targets: Targets, anchors: Sequence[float], size: int) -> Tensor:
    """Equation 8."""
    return nn.functional.cross_entropy(outputs.float(), targets.classes)

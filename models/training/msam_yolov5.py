"""What the trainer needs to know of MSAM-YOLOv5."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from accelc.models import msam_yolov5
from accelc.models.msam_yolov5 import ANCHORS_PER_HEAD, Layout, MsamYolov5
from accelc.models.narrowing import narrowed_shapes
from accelc.models.training.anchor_heads import change_classes, start_predictors
from accelc.models.training.anchor_loss import anchor_loss as loss

__all__ = ["loss"]

DECODER = "yolov5"
ANCHORS = 3 * ANCHORS_PER_HEAD
PACE = 2.0
"""No part of it is pretrained."""


def build(layout: dict[str, Any]) -> MsamYolov5:
    return MsamYolov5(Layout(**layout))


def start(classes: int, width: float, attention: str, pretrained: bool, **shape: str) -> MsamYolov5:
    module = msam_yolov5.build(width, classes=classes, **shape)
    start_predictors(module.predictors, classes)
    return module


def with_classes(module: MsamYolov5, sources: Sequence[int | None]) -> MsamYolov5:
    change_classes(module.predictors, ANCHORS_PER_HEAD, sources)
    module.layout = replace(module.layout, classes=len(sources))
    changed = shaped_like(module, module.state_dict())
    changed.load_state_dict(module.state_dict())
    return changed


def shaped_like(module: MsamYolov5, tensors: Mapping[str, Tensor]) -> MsamYolov5:
    return MsamYolov5(replace(module.layout, shapes=narrowed_shapes(module, tensors)))


def stages(module: MsamYolov5) -> list[nn.Module]:
    return [module.stem, *module.stages]


def pace(parameter: str) -> float:
    return PACE

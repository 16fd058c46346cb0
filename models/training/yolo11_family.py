"""What the trainer needs to know of YOLO11n and of the two networks built on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from accelc.models.anchor_free import BINS, SIDES, predictors
from accelc.models.ga_yolo11 import GaYolo11
from accelc.models.narrowing import narrowed_shapes
from accelc.models.siri_yolo import SiriYolo
from accelc.models.training.anchor_free_loss import anchor_free_loss, inner_mpdiou_loss
from accelc.models.training.batches import Targets
from accelc.models.training.illumination_loss import illumination_loss
from accelc.models.yolo11 import Layout, Yolo11

CLASS_LOGIT = -5.0
BIN_SLOPE = -0.4
"""New boxes reach about two cells each way. Even bins would give 7.5, and overlap no small object."""


@dataclass(frozen=True)
class Yolo11Family:
    kind: type[Yolo11]

    DECODER = "ultralytics"
    ANCHORS = 0

    def build(self, layout: dict[str, Any]) -> Yolo11:
        return self.kind(Layout(**layout))

    @torch.no_grad()
    def start(self, classes: int, width: float, attention: str, pretrained: bool) -> Yolo11:
        module = self.kind(Layout(classes, width))
        for predictor in predictors(module.head.sides):
            predictor.bias.copy_(BIN_SLOPE * torch.arange(BINS).repeat(SIDES))
        for predictor in predictors(module.head.classes):
            predictor.bias.fill_(CLASS_LOGIT)
        return module

    @torch.no_grad()
    def with_classes(self, module: Yolo11, sources: Sequence[int | None]) -> Yolo11:
        new = [index for index, source in enumerate(sources) if source is None]
        for predictor in predictors(module.head.classes):
            for name, fresh in (("weight", 0), ("bias", CLASS_LOGIT)):
                rows = getattr(predictor, name)[[source or 0 for source in sources]]
                rows[new] = fresh
                setattr(predictor, name, nn.Parameter(rows))
        module.layout = replace(module.layout, classes=len(sources))
        changed = self.shaped_like(module, module.state_dict())
        changed.load_state_dict(module.state_dict())
        return changed

    def shaped_like(self, module: Yolo11, tensors: Mapping[str, Tensor]) -> Yolo11:
        return self.kind(replace(module.layout, narrowed=narrowed_shapes(module, tensors)))

    def stages(self, module: Yolo11) -> list[nn.Module]:
        return list(module.backbone.stages)

    def pace(self, parameter: str) -> float:
        return 1

    def loss(self, outputs: Any, targets: Targets, anchors: Sequence[float], size: int) -> Tensor:
        return anchor_free_loss(outputs, targets)


class SiriFamily(Yolo11Family):
    def loss(self, outputs: Any, targets: Targets, anchors: Sequence[float], size: int) -> Tensor:
        found, stages = outputs
        enhancement = illumination_loss(stages).sum() / len(found.classes)
        return anchor_free_loss(found, targets, inner_mpdiou_loss) + enhancement


YOLO11N, SIRI_YOLO, GA_YOLO11 = Yolo11Family(Yolo11), SiriFamily(SiriYolo), Yolo11Family(GaYolo11)

"""What the trainer needs to know of ECSMv3-YOLO."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from accelc.models.ecsmv3_layout import COARSE_PARTS, FINE_PARTS, Layout
from accelc.models.ecsmv3_yolo import ANCHORS_PER_HEAD, Ecsmv3Yolo
from accelc.models.training.anchor_heads import change_classes, start_predictors
from accelc.models.training.anchor_loss import anchor_loss as loss
from accelc.models.training.backbone import download_backbone, load_backbone

__all__ = ["loss"]

DECODER = "yolov5"
ANCHORS = 2 * ANCHORS_PER_HEAD


def build(layout: dict[str, Any]) -> Ecsmv3Yolo:
    return Ecsmv3Yolo(Layout.from_fields(layout))


def _predictors(module: Ecsmv3Yolo) -> list[Any]:
    return [module.head16[-1], module.head32[-1]]


@torch.no_grad()
def start(classes: int, width: float, attention: str, pretrained: bool) -> Ecsmv3Yolo:
    module = Ecsmv3Yolo(Layout(classes, attention=attention).widened(width))
    for name, weights in module.named_parameters():
        if name.endswith("depthwise.conv.weight") and not name.startswith("blocks"):
            # The neck is deep and has no shortcuts, so its filters start by passing the map on.
            weights.mul_(0.5)[:, :, 1, 1] += 0.5
    start_predictors(_predictors(module), classes)
    if pretrained:
        load_backbone(module, download_backbone())
    return module


@torch.no_grad()
def with_classes(module: Ecsmv3Yolo, sources: Sequence[int | None]) -> Ecsmv3Yolo:
    change_classes(_predictors(module), ANCHORS_PER_HEAD, sources)
    changed = Ecsmv3Yolo(replace(module.layout, classes=len(sources)))
    changed.load_state_dict(module.state_dict())
    return changed


def with_split_kernels(module: Ecsmv3Yolo) -> tuple[Ecsmv3Yolo, dict[str, str]]:
    split, tensors = Ecsmv3Yolo(replace(module.layout, split_kernels=True)), module.state_dict()
    large = [name for name, tensor in tensors.items() if tensor.shape[2:] == (5, 5)]
    split.load_state_dict({name: tensors[name] for name in tensors if name not in large}, strict=False)
    seconds = [name.removesuffix(".weight") for name in large]
    return split, {name: name.replace("depthwise", "first_half") for name in seconds}


def shaped_like(module: Ecsmv3Yolo, tensors: Mapping[str, Tensor]) -> Ecsmv3Yolo:
    def widths(part: str) -> tuple[int, ...]:
        """Of the dense convolutions that a BatchNorm follows."""
        layers = module.get_submodule(part).named_modules(prefix=part)
        dense = (name for name, layer in layers if name.endswith(".conv") and layer.groups == 1)
        return tuple(len(tensors[f"{name}.weight"]) for name in dense)

    blocks = []
    for index, block in enumerate(module.layout.blocks):
        own = widths(f"blocks.{index}")
        narrowed = replace(block, hidden=block.hidden and own[0], outputs=own[-1])
        shortcut, unpruned = bool(module.blocks[index].residual), block.unpruned_hidden or block.hidden
        blocks.append(replace(narrowed, shortcut=shortcut, unpruned_hidden=unpruned))
    neck: dict[str, Any] = {part: widths(part) for part in COARSE_PARTS + FINE_PARTS}
    return Ecsmv3Yolo(replace(module.layout, stem=widths("stem")[0], blocks=tuple(blocks), **neck))


def stages(module: Ecsmv3Yolo) -> list[nn.Module]:
    return [module.stem, *module.blocks]


def pace(parameter: str) -> float:
    # A small step of the transformer moves the whole map from under its boxes.
    return 0.005 if ".transform." in parameter else 1

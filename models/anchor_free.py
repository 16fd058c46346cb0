"""YOLO11's head. Each cell gives class logits, and a distribution of its distance to each side of a box."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, fx, nn

from accelc.models.layers import depthwise
from accelc.models.yolo_blocks import conv_silu

STRIDES = (8, 16, 32)
BINS = 16
"""Distances run from 0 to 15 cells."""
SIDES = 4
WIDEST_FOR_CLASSES = 100


class Predictions(NamedTuple):
    """The cells of all levels, finest first."""

    sides: Tensor
    """[batch, 4, BINS, cells]: logits of the distances to the left, top, right and bottom."""
    classes: Tensor
    """[batch, classes, cells]: logits."""
    centres: Tensor
    """[2, cells]: in pixels."""
    strides: Tensor
    """[cells]."""


def predictions(sides: Sequence[Tensor], classes: Sequence[Tensor]) -> Predictions:
    """From each level's maps."""
    cells = [np.indices(level.shape[2:])[::-1].reshape(2, -1) for level in classes]
    strides = np.repeat(STRIDES, [level.shape[1] for level in cells])
    grid = (np.hstack(cells) + 0.5) * strides, strides
    side_logits, class_logits = (
        torch.cat([level.flatten(2) for level in maps], 2).float() for maps in (sides, classes)
    )
    return Predictions(
        side_logits.unflatten(1, (SIDES, BINS)),
        class_logits,
        *(torch.from_numpy(values.astype(np.float32)).to(class_logits.device) for values in grid),
    )


def distances(sides: Tensor) -> Tensor:
    """The mean of each distribution, in cells. The bins are on the last axis but one."""
    bins = torch.arange(BINS, dtype=sides.dtype, device=sides.device)
    return (sides.softmax(-2) * bins[:, None]).sum(-2)


@fx.wrap
def decoded(sides: Sequence[Tensor], classes: Sequence[Tensor]) -> Tensor:
    """[batch, 4 + classes, cells]: centre x, centre y, width and height in pixels, and probabilities."""
    found = predictions(sides, classes)
    reach = distances(found.sides) * found.strides
    before, after = reach[:, :2], reach[:, 2:]
    return torch.cat([found.centres + (after - before) / 2, before + after, found.classes.sigmoid()], 1)


def _side_branch(inputs: int, hidden: int) -> nn.Sequential:
    return nn.Sequential(
        conv_silu(inputs, hidden, 3), conv_silu(hidden, hidden, 3), nn.Conv2d(hidden, SIDES * BINS, 1)
    )


def _class_branch(inputs: int, hidden: int, classes: int) -> nn.Sequential:
    return nn.Sequential(
        depthwise(inputs, nn.SiLU),
        conv_silu(inputs, hidden),
        depthwise(hidden, nn.SiLU),
        conv_silu(hidden, hidden),
        nn.Conv2d(hidden, classes, 1),
    )


def predictors(branches: nn.ModuleList) -> list[Any]:
    """The last convolution of each."""
    return [list(branch.children())[-1] for branch in branches]


class AnchorFreeHead(nn.Module):
    """Gives `Predictions` in training, and otherwise what the `ultralytics` decoder reads."""

    def __init__(self, inputs: Sequence[int], classes: int) -> None:
        super().__init__()
        hidden = max(inputs[0], min(classes, WIDEST_FOR_CLASSES))
        self.sides = nn.ModuleList(_side_branch(width, inputs[0]) for width in inputs)
        self.classes = nn.ModuleList(_class_branch(width, hidden, classes) for width in inputs)

    def forward(self, levels: Sequence[Tensor]) -> Predictions | tuple[Tensor]:
        sides, classes = (
            [branch(level) for branch, level in zip(branches, levels, strict=True)]
            for branches in (self.sides, self.classes)
        )
        return predictions(sides, classes) if self.training else (decoded(sides, classes),)

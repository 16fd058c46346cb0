"""SCINet's own losses (Ma et al. 2022), which need no bright reference image."""

from collections.abc import Sequence

import torch
from torch import Tensor

from accelc.models.scinet import LUMA, Stage

FIDELITY_WEIGHT = 1.5
EDGE_SIGMA = 0.1
BLUE_SCALE, RED_SCALE = 0.492, 0.877
NEIGHBOURS = ((0, 1), (1, -1), (1, 0), (1, 1))
"""Rows down and columns across. With their opposites, a pixel's eight neighbours."""


def fidelity(stage: Stage) -> Tensor:
    """For each image: the mean squared distance of the illumination from what the stage was given."""
    return (stage.illumination - stage.source).square().mean((1, 2, 3))


def _yuv(images: Tensor) -> Tensor:
    red, green, blue = images.unbind(1)
    grey = LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue
    return torch.stack([grey, BLUE_SCALE * (blue - grey), RED_SCALE * (red - grey)], 1)


def _steps(maps: Tensor, down: int, across: int) -> Tensor:
    """From each pixel to that neighbour, where it has one."""
    height, width = maps.shape[2:]
    left, right = max(0, -across), width - max(0, across)
    return maps[:, :, down:, left + across : right + across] - maps[:, :, : height - down, left:right]


def smoothness(stage: Stage) -> Tensor:
    """For each image: the illumination's steps to each neighbour, which count less across edges."""
    colours, total = _yuv(stage.source.detach()), stage.source.new_zeros(())
    for neighbour in NEIGHBOURS:
        weights = (_steps(colours, *neighbour).square().sum(1, keepdim=True) / (-2 * EDGE_SIGMA**2)).exp()
        total = total + (weights * _steps(stage.illumination, *neighbour).abs()).sum((1, 2, 3))
    return 2 * total / stage.illumination.shape[1:].numel()


def illumination_loss(stages: Sequence[Stage]) -> Tensor:
    """The sum over the stages, for each image."""
    return torch.stack([FIDELITY_WEIGHT * fidelity(stage) + smoothness(stage) for stage in stages]).sum(0)

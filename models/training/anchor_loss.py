"""The loss of anchor-based heads that the `yolov5` decoder reads."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, one_hot

from accelc.models.training.batches import Targets

REACH = 4
"""The decoder gives sides of up to this many times an anchor's."""
ANCHORS_PER_OBJECT = 3
BOX_WEIGHT, CLASS_WEIGHT = 3.0, 0.5
TINY = 1e-7


def plain_overlap(first: Tensor, second: Tensor) -> Tensor:
    """IoU of boxes whose last axis is left, top, right and bottom."""
    (low, high), (other_low, other_high) = first.split(2, -1), second.split(2, -1)
    shared = (high.minimum(other_high) - low.maximum(other_low)).clamp(0).prod(-1)
    return shared / ((high - low).prod(-1) + (other_high - other_low).prod(-1) - shared + TINY)


def complete_overlap(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and CIoU (Zheng et al. 2020) of rows of centre x, centre y, width and height."""
    (centres, sides), (other_centres, other_sides) = first.split(2, 1), second.split(2, 1)
    lows = centres - sides / 2, other_centres - other_sides / 2
    highs = centres + sides / 2, other_centres + other_sides / 2
    overlap = plain_overlap(*(torch.cat(corners, 1) for corners in zip(lows, highs, strict=True)))
    diagonal = (torch.maximum(*highs) - torch.minimum(*lows)).square().sum(1)
    distance = (centres - other_centres).square().sum(1) / (diagonal + TINY)
    aspect = (2 / math.pi * (torch.atan2(*(sides + TINY).T) - torch.atan2(*other_sides.T))) ** 2
    return overlap, overlap - distance - aspect * (aspect / (1 - overlap + aspect + TINY)).detach()


def _suited_anchors(sides: Tensor, anchors: Tensor) -> Tensor:
    """[objects, anchors]: the closest few within reach, and always the closest."""
    misfit = (sides[:, None] / anchors).log().abs()
    rank = misfit.sum(2).argsort(dim=1, stable=True).argsort(1)
    return (rank == 0) | ((rank < ANCHORS_PER_OBJECT) & (misfit.amax(2) < math.log(REACH)))


def _near_cells(centres: Tensor) -> Tensor:
    """[3, objects, 2]: each centre's cell, and the nearer neighbour across and down."""
    cells = centres.floor()
    steps = torch.where(centres - cells < 0.5, -1, 1)
    return (cells + steps * torch.tensor([[0, 0], [1, 0], [0, 1]], device=centres.device)[:, None]).long()


def decode(logits: Tensor, cells: Tensor, anchors: Tensor, stride: float) -> Tensor:
    shares = 2 * logits[:, :4].sigmoid()
    return torch.cat([(shares[:, :2] - 0.5 + cells) * stride, shares[:, 2:] ** 2 * anchors], 1)


def anchor_loss(heads: Sequence[Tensor], targets: Targets, anchors: Sequence[float], size: int) -> Tensor:
    """Box, objectness and class terms, for each assigned prediction. Objectness learns the box's IoU."""
    device = heads[0].device
    by_head = torch.tensor(anchors, device=device).view(len(heads), -1, 2)
    lows, highs = targets.boxes.split(2, 1)
    boxes = torch.cat([(lows + highs) / 2, highs - lows], 1)
    suited = _suited_anchors(boxes[:, 2:], by_head.flatten(0, 1)).unflatten(1, by_head.shape[:2])
    total, assigned = torch.zeros((), device=device), 0
    for level, head in enumerate(sorted(heads, key=lambda head: -head.shape[2])):
        logits = head.float().permute(0, 2, 3, 1).unflatten(3, (by_head.shape[1], -1))
        side = logits.shape[1]
        near = _near_cells(boxes[:, :2] * side / size)
        inside = ((near >= 0) & (near < side)).all(2)
        neighbour, objects, anchor = (inside[:, :, None] & suited[:, level]).nonzero().T
        cells = near[neighbour, objects]
        slots = ((targets.images[objects] * side + cells[:, 1]) * side + cells[:, 0]) * by_head.shape[
            1
        ] + anchor
        rows = logits.flatten(0, 3)
        chosen = rows[slots]
        found = decode(chosen, cells, by_head[level, anchor], size / side)
        overlap, complete = complete_overlap(found, boxes[objects])
        quality = rows.new_zeros(len(rows)).scatter_reduce(0, slots, overlap.detach(), "amax")
        classes = one_hot(targets.classes[objects], rows.shape[1] - 5).float()
        total = total + (
            BOX_WEIGHT * (1 - complete).sum()
            + binary_cross_entropy_with_logits(rows[:, 4], quality, reduction="sum")
            + CLASS_WEIGHT * binary_cross_entropy_with_logits(chosen[:, 5:], classes, reduction="sum")
        )
        assigned += len(slots)
    return total / max(assigned, len(heads[0]))

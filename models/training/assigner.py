"""The task-aligned assigner (Feng et al. 2021): cells learn the objects that they already predict best."""

from typing import NamedTuple

import torch
from torch import Tensor

from accelc.models.anchor_free import STRIDES
from accelc.models.training.anchor_loss import TINY, plain_overlap
from accelc.models.training.batches import Targets

CELLS_PER_OBJECT = 10
SCORE_POWER, OVERLAP_POWER = 0.5, 6


class Assignment(NamedTuple):
    """A row for each cell that has an object."""

    objects: Tensor
    cells: Tensor
    quality: Tensor
    """The score to learn: the cell's alignment, scaled so that an object's best is its best IoU."""


def _within(centres: Tensor, boxes: Tensor) -> Tensor:
    """[objects, cells]. A box counts as at least one cell wide and high, so that each has a candidate."""
    lows, highs = boxes[:, None].split(2, 2)
    return ((centres - (lows + highs) / 2).abs() <= (highs - lows).clamp(STRIDES[0]) / 2).all(2)


@torch.no_grad()
def assign(scores: Tensor, boxes: Tensor, centres: Tensor, targets: Targets) -> Assignment:
    """`scores` is [batch, classes, cells], `boxes` is [batch, cells, 4] of corners, `centres` [cells, 2]."""
    overlaps = plain_overlap(boxes[targets.images], targets.boxes[:, None]).double() + TINY
    alignment = (scores[targets.images, targets.classes] + TINY) ** SCORE_POWER * overlaps**OVERLAP_POWER
    alignment *= _within(centres, targets.boxes)
    best, chosen = alignment.topk(min(CELLS_PER_OBJECT, len(centres)))
    objects, ranks = (best > 0).nonzero().T
    cells = chosen[objects, ranks]

    # A cell that several objects chose goes to the one that it overlaps most.
    order = overlaps[objects, cells].argsort(descending=True, stable=True)
    objects, cells = objects[order], cells[order]
    slots, places = targets.images[objects] * len(centres) + cells, torch.arange(len(order)).to(order)
    firsts = slots.new_zeros(len(boxes) * len(centres)).scatter_reduce(
        0, slots, places, "amin", include_self=False
    )
    objects, cells = (column[firsts[slots] == places] for column in (objects, cells))

    def best_of_object(values: Tensor) -> Tensor:
        return values.new_zeros(len(overlaps)).scatter_reduce(0, objects, values, "amax")[objects]

    own = alignment[objects, cells]
    quality = own / best_of_object(own) * best_of_object(overlaps[objects, cells])
    return Assignment(objects, cells, quality.float())

"""The loss of YOLO11's head: an IoU term, the distribution focal loss, and cross-entropy on the classes."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from accelc.models.anchor_free import BINS, Predictions, distances
from accelc.models.training.anchor_loss import TINY, complete_overlap, plain_overlap
from accelc.models.training.assigner import assign
from accelc.models.training.batches import Targets

BOX_WEIGHT, CLASS_WEIGHT, DISTRIBUTION_WEIGHT = 7.5, 0.5, 1.5

BoxLoss = Callable[[Tensor, Tensor], Tensor]
"""For each row of predicted corners and of true ones."""


def ciou_loss(found: Tensor, truth: Tensor) -> Tensor:
    centred = (
        torch.cat([(box[:, :2] + box[:, 2:]) / 2, box[:, 2:] - box[:, :2]], 1) for box in (found, truth)
    )
    return 1 - complete_overlap(*centred)[1]


def inner_mpdiou_loss(found: Tensor, truth: Tensor) -> Tensor:
    """SIRI-YOLO's equations 6 and 7: the corners' squared distances, over the true box's squared diagonal."""
    diagonal = (truth[:, 2:] - truth[:, :2]).square().sum(1)
    return 1 - plain_overlap(found, truth) + (found - truth).square().sum(1) / (diagonal + TINY)


def distribution_focal_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Cross-entropy with the two bins around each true distance (Li et al. 2020). Bins are the last axis."""
    bins = torch.arange(BINS, device=logits.device)
    shares = (1 - (truth.clamp(0, BINS - 1)[..., None] - bins).abs()).clamp(0)
    return -(shares * logits.log_softmax(-1)).sum(-1)


def anchor_free_loss(found: Predictions, targets: Targets, box_loss: BoxLoss = ciou_loss) -> Tensor:
    centres, outwards = (
        found.centres.T.repeat(1, 2),
        found.strides[:, None] * found.strides.new_tensor([-1, -1, 1, 1]),
    )
    boxes = centres + distances(found.sides.detach()).mT * outwards
    objects, cells, quality = assign(found.classes.sigmoid(), boxes, found.centres.T, targets)
    images, truth = targets.images[objects], targets.boxes[objects]

    scores = torch.zeros_like(found.classes)
    scores[images, targets.classes[objects], cells] = quality
    logits, centres, outwards = found.sides[images, :, :, cells], centres[cells], outwards[cells]
    overlap = box_loss(centres + distances(logits.mT) * outwards, truth)
    distribution = distribution_focal_loss(logits, (truth - centres) / outwards).mean(1)
    total = (quality * (BOX_WEIGHT * overlap + DISTRIBUTION_WEIGHT * distribution)).sum()
    total += CLASS_WEIGHT * binary_cross_entropy_with_logits(found.classes, scores, reduction="sum")
    return total / quality.sum().clamp(1)

"""The last convolutions of an anchor-based detector."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import nn

from accelc.models.decoders import BOX_FIELDS

OBJECT_PRIOR = 0.005


@torch.no_grad()
def start_predictors(predictors: Iterable[Any], classes: int) -> None:
    for predictor in predictors:
        predictor.weight.mul_(0.1)
        biases = predictor.bias.zero_().view(-1, BOX_FIELDS + classes)
        biases[:, 4], biases[:, BOX_FIELDS:] = math.log(OBJECT_PRIOR), -math.log(classes)


@torch.no_grad()
def change_classes(predictors: Iterable[Any], anchors: int, sources: Sequence[int | None]) -> None:
    """`anchors` is for each predictor. `sources` gives, for each new class, the old one that it continues."""
    fields = [*range(BOX_FIELDS), *(BOX_FIELDS + (source or 0) for source in sources)]
    new = [BOX_FIELDS + index for index, source in enumerate(sources) if source is None]
    for predictor in predictors:
        for name in ("weight", "bias"):
            rows = getattr(predictor, name).unflatten(0, (anchors, -1))[:, fields]
            rows[:, new] = 0
            setattr(predictor, name, nn.Parameter(rows.flatten(0, 1)))
